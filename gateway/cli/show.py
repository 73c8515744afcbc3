"""`sessiongate show`."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import click

from gateway.cli.connect import Target, connect
from gateway.cli.listing import title_of
from gateway.cli.options import LARGEST_PAGE, json_option, paging, ready_page, runs
from gateway.cli.output import json_text, note, one_line, say, when
from gateway.remote import Remote
from persistence.errors import Damaged

_ROLE_STYLES = {"user": "bold green", "assistant": "bold blue"}


@click.command("show")
@click.argument("session_id", metavar="ID")
@paging(20, "of the newest messages")
@json_option
@runs
async def show_command(target: Target, as_json: bool, session_id: str, limit: int | None) -> None:
    """Print a session's newest messages, or all.

    Of a damaged session it prints what precedes the damage, and exits with 1.
    """
    async with connect(target, create=False) as gateway:
        session = (await gateway.call("session.peek", sessionId=session_id))["session"]
        first = await _first_page(gateway, session_id, limit)
        items = _onward(gateway, session_id, first)
        if as_json:
            await _print_json(session, first, items)
        else:
            say((title_of(session), "bold"))
            facts = (session["sessionId"], when(session["updatedAt"]), session["cwd"])
            say((one_line("  ".join(filter(None, facts))), "dim"))
            async for item in items:
                _print_message(item["message"])
            if first["olderCursor"]:
                note("\nThere are earlier messages: add --all, or a larger --limit.")
    if damage := first.get("damage"):
        hint = " `sessiongate repair` salvages what follows." if session["damaged"] else ""
        raise Damaged(f"the log cannot be read past this point: {damage['cause']}.{hint}")


async def _first_page(gateway: Remote, session_id: str, limit: int | None) -> Any:
    """The oldest page to print. Those passed on the way back are read again, so that only one is ever held."""
    cursor, seen = None, 0
    while True:
        wanted = LARGEST_PAGE if limit is None else min(LARGEST_PAGE, limit - seen)
        page = await ready_page(gateway, sessionId=session_id, limit=wanted, cursor=cursor)
        seen += len(page["items"])
        if not (cursor := page["olderCursor"]) or seen == limit:
            return page


async def _onward(gateway: Remote, session_id: str, page: Any) -> AsyncIterator[Any]:
    while True:
        for item in page["items"]:
            yield item
        if not page["newerCursor"]:
            return
        page = await ready_page(gateway, sessionId=session_id, limit=LARGEST_PAGE, cursor=page["newerCursor"])


async def _print_json(session: Any, first: Any, items: AsyncIterator[Any]) -> None:
    head = {
        "session": session,
        **{key: first[key] for key in ("status", "seq", "damage", "olderCursor") if key in first},
    }
    print(json_text(head).removesuffix("}"), end=', "items": [')
    comma = ""
    async for item in items:
        print(comma, json_text(item), sep="\n", end="")
        comma = ","
    print("\n]}", flush=True)


def _print_message(message: Any) -> None:
    kind = message.get("source", {}).get("kind")
    facts = (
        when(message["time"]) if "time" in message else None,
        kind if message["role"] == "user" and kind != "user" else None,
        "interrupted" if message.get("interrupted") else None,
    )
    heading = (message["role"], _ROLE_STYLES.get(message["role"], "bold yellow"))
    say("\n", heading, (one_line("".join(f"  {fact}" for fact in facts if fact)), "dim"))
    for text, style in _paragraphs(message["content"]):
        # Indented, so that no stored line can pass for a heading.
        say(("  " + text.replace("\r\n", "\n").rstrip("\n").replace("\n", "\n  "), style))


def _paragraphs(blocks: list[Any]) -> Iterator[tuple[str, str]]:
    for block in blocks:
        match block["type"]:
            case "text":
                yield block["text"], ""
            case "reasoning":
                yield f"[reasoning] {block['text']}", "dim italic"
            case "tool-call":
                yield f"[call {block['name']}] {block['arguments']}", "yellow"
            case "tool-result":
                if block.get("isError"):
                    yield f"[error {block['code']}]" if "code" in block else "[error]", "red"
                yield from _paragraphs(block["content"])
            case "image":
                url = block["url"]
                yield f"[image] {url.partition(',')[0] if url.startswith('data:') else url}", "dim"
            case _:
                yield f"[{block['type']}] {json_text(block.get('value'))}", "dim"
