"""Searching and listing sessions."""

import time
from collections.abc import Callable
from typing import Any

from gateway.cli.filters import stored_cwd, without_unused
from gateway.cli.highlights import hit_count
from gateway.cli.mcp.partial_hits import partial_hits
from gateway.cli.mcp.terms import has_no_word, is_quoted, split_terms
from gateway.cli.mcp.text import (
    MOST_BYTES,
    NOTICE,
    byte_count,
    exact,
    facts,
    fitting,
    label,
    quote,
    session_line,
    summary_line,
)
from gateway.cli.output import count, local_time, one_line
from gateway.remote import Remote
from gateway.session_ids import resolve_id
from projections.search.patterns import Mode

_ROOM = MOST_BYTES - 1200  # The rest is for the notice, a cursor and remarks.
_PAGING_SECONDS = 2
_SNIPPET_BYTES = 700


async def list_sessions(gateway: Remote, limit: int, cursor: str | None, filters: dict[str, Any]) -> str:
    params = without_unused(filters | {"cwd": await stored_cwd(gateway, filters["cwd"]), "hideBlank": True})
    page, lines = await _fitting_page(gateway, "session.list", params, limit, cursor, summary_line)
    return _answer(["\n".join(lines)] if lines else [], page, "No sessions.")


async def search(gateway: Remote, params: dict[str, Any], limit: int, cursor: str | None) -> str:
    terms = split_terms(params["query"])
    params = without_unused(params | {"cwd": await stored_cwd(gateway, params["cwd"])})
    if params.get("sessionId"):
        params["sessionId"] = await resolve_id(gateway, params["sessionId"])
    params |= {"query": " ".join(terms), "match": _match_for(terms), "group": not params.get("sessionId")}
    page, entries = await _fitting_page(gateway, "session.search", params, limit, cursor, _hit)
    if len(terms) > 1 and len(entries) < limit and not (cursor or page["nextCursor"]):
        heading = f"No {'other ' if entries else ''}message holds all of the words. These hold some:"
        found = (await partial_hits(gateway, params, terms, page["items"]))[: limit - len(entries)]
        others = [_hit(one.hit, f"has {label(', '.join(one.terms))}") for one in found]
        if others := _fitting_entries(others, _ROOM - byte_count(*entries, heading) - len(entries)):
            entries += [heading, *others]
    advice = ["To see a hit in its conversation, call read with its session_id, any message_id, and the query as find."]
    return _answer(
        entries and entries + advice, page, "No matches. Try a part of a word, other words or fewer filters."
    )


def _match_for(terms: list[str]) -> Mode:
    """One term is looked for as it is, even inside a word. Of several, a message must hold all, in any order."""
    if all(map(is_quoted, terms)):
        return "words"
    is_code = any(map(has_no_word, terms))  # Matching by words would pass over the operator in `x >>= 1`.
    return "substring" if len(terms) == 1 or is_code else "prefix"


async def _fitting_page(
    gateway: Remote, method: str, params: dict[str, Any], limit: int, cursor: str | None, show: Callable[[Any], str]
) -> tuple[Any, list[str]]:
    """A page that is too long is asked for again with fewer items, so that its cursor skips nothing."""
    give_up = time.monotonic() + _PAGING_SECONDS
    while True:
        page = await gateway.call(method, limit=limit, cursor=cursor, **params)
        entries = list(map(show, page["items"]))
        if (fit := max(1, len(_fitting_entries(entries, _ROOM)))) < len(entries):
            limit = fit
        elif not entries and page["nextCursor"] and time.monotonic() < give_up:
            cursor = page["nextCursor"]  # The search used up its budget before it found anything.
        else:
            return page, entries


def _fitting_entries(entries: list[str], room: int) -> list[str]:
    taken = []
    for entry in entries:
        if (room := room - byte_count(entry, "")) < 0:
            break
        taken.append(entry)
    return taken


def _hit(hit: Any, holds: str | None = None) -> str:
    hits = hit_count(hit["count"]) if hit.get("count") else None
    where = facts(
        hit["messageId"] and f"message_id {exact(hit['messageId'])}", f"in {hit['in']}", local_time(hit["time"])
    )
    snippet = fitting(one_line(hit["snippet"]), _SNIPPET_BYTES, quote)
    return "\n".join([session_line(hit, holds or hits), where, quote(snippet)])


def _answer(entries: list[str], page: Any, nothing: str) -> str:
    parts = [NOTICE, *entries] if entries else ["Nothing yet." if page["nextCursor"] else nothing]
    if page["nextCursor"]:
        parts.append(f"For more, repeat the call with cursor={exact(page['nextCursor'])}.")
    if page["pending"]:
        parts.append(
            f"This may be incomplete, with {count(page['pending'], 'session')} still to index. Ask again soon."
        )
    return "\n\n".join(parts)
