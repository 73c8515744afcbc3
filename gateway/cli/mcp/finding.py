"""Searching and listing sessions."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from gateway.cli.filters import with_stored_cwd
from gateway.cli.mcp.text import (
    MOST_BYTES,
    NOTICE,
    exact,
    facts,
    fitting,
    label,
    quote,
    session_line,
    size,
    summary_line,
)
from gateway.cli.output import count, local_time, one_line
from gateway.remote import Remote
from gateway.session_ids import resolve_id

_ROOM = MOST_BYTES - 1200  # The rest is for the notice, a cursor and remarks.
_PAGING_SECONDS = 2
_SNIPPET_BYTES = 700
_TERM = re.compile(r'"[^"]+"|\S+')
_MOST_TERMS = 10
_HITS_OF_A_TERM = 50


async def list_sessions(gateway: Remote, limit: int, cursor: str | None, filters: dict[str, Any]) -> str:
    params = await with_stored_cwd(gateway, filters) | {"hideBlank": True}
    page, lines = await _fitting_page(gateway, "session.list", params, limit, cursor, summary_line)
    return _answer(["\n".join(lines)] if lines else [], page, "No sessions.")


async def search(gateway: Remote, params: dict[str, Any], limit: int, cursor: str | None) -> str:
    """One term is looked for as it is, even inside a word. Of several, a message must hold all, in any order."""
    params, terms = await with_stored_cwd(gateway, params), _TERM.findall(params["query"])
    if params.get("sessionId"):
        params["sessionId"] = await resolve_id(gateway, params["sessionId"])
    match = "words" if all(term[0] == '"' for term in terms) else "substring" if len(terms) == 1 else "prefix"
    params |= {"match": match, "group": not params.get("sessionId")}
    page, entries = await _fitting_page(gateway, "session.search", params, limit, cursor, _hit)
    if len(terms) > 1 and len(entries) < limit and not (cursor or page["nextCursor"]):
        # Models search as they would on the web, with more words than any one message holds.
        heading = f"No {'other ' if entries else ''}message holds all of the words. These hold some:"
        others = (await _partial_hits(gateway, params, terms, page["items"]))[: limit - len(entries)]
        if others := _fitting_entries(others, _ROOM - size(*entries, heading) - len(entries)):
            entries += [heading, *others]
    advice = ["To see a hit in its conversation, call read with its session_id and message_id, and the query as find."]
    return _answer(
        entries and entries + advice, page, "No matches. Try a part of a word, other words or fewer filters."
    )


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
        if (room := room - size(entry, "")) < 0:
            break
        taken.append(entry)
    return taken


async def _partial_hits(gateway: Remote, params: dict[str, Any], terms: list[str], shown: list[Any]) -> list[str]:
    """Search for each term alone. What has the most and the rarest terms comes first, with its rarest term's hit."""

    def place(hit: Any) -> Any:
        return hit["sessionId"] if params["group"] else hit["messageId"]

    bare = dict.fromkeys(term.strip("\"'`,;:.?!") for term in terms)
    telling = [term for term in bare if len(term) > 2 or not term.isascii()]
    hits: dict[str, list[Any]] = {}
    for term in sorted(telling, key=len, reverse=True)[:_MOST_TERMS]:
        alone = params | {"query": term, "match": "substring", "limit": _HITS_OF_A_TERM}
        hits[term] = (await gateway.call("session.search", **alone))["items"]
    found, scores = defaultdict[Any, dict[str, Any]](dict), defaultdict[Any, float](float)
    for term in sorted(hits, key=lambda term: len(hits[term])):
        for hit in hits[term]:
            found[place(hit)][term] = hit
            scores[place(hit)] += math.log(1 + _HITS_OF_A_TERM / len(hits[term]))
    for hit in shown:
        scores.pop(place(hit), None)
    best = [found[where] for where in sorted(scores, key=scores.__getitem__, reverse=True)]
    return [_hit(next(iter(by_term.values())), f"has {label(', '.join(by_term))}") for by_term in best]


def _hit(hit: Any, holds: str | None = None) -> str:
    matching = count(hit["count"], "matching message") if hit.get("count") else None
    where = facts(
        hit["messageId"] and f"message_id {exact(hit['messageId'])}", f"in {hit['in']}", local_time(hit["time"])
    )
    snippet = fitting(one_line(hit["snippet"]), _SNIPPET_BYTES, quote)
    return "\n".join([session_line(hit, holds or matching), where, quote(snippet)])


def _answer(entries: list[str], page: Any, nothing: str) -> str:
    parts = [NOTICE, *entries] if entries else ["Nothing yet." if page["nextCursor"] else nothing]
    if page["nextCursor"]:
        parts.append(f"For more, repeat the call with cursor={exact(page['nextCursor'])}.")
    if page["pending"]:
        parts.append(
            f"This may be incomplete, with {count(page['pending'], 'session')} still to index. Ask again soon."
        )
    return "\n\n".join(parts)
