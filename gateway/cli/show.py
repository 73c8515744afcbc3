"""`sessiongate show`."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from functools import partial
from typing import Any

import click
import msgspec

from gateway.cli.connect import connect
from gateway.cli.options import Target, client_options, limit_options
from gateway.cli.output import echo, local_time, note, one_line, title_of
from gateway.cli.requests import LARGEST_PAGE, history_page
from gateway.cli.terminal import plain_json
from gateway.formats.gaps import describe_gap
from persistence.errors import Damaged
from persistence.schema.gaps import Gap
from persistence.schema.messages import Message, ToolCall, ToolResult

_ROLE_STYLES = {"user": "bold green", "assistant": "bold blue"}
_RUNNING_WITHIN = 200  # Running calls are looked for among this many of the newest messages.
_ReadPage = Callable[..., Awaitable[Any]]


@click.command("show")
@click.argument("session_id", metavar="ID")
@limit_options(20, "of the newest messages")
@client_options
async def show_command(target: Target, as_json: bool, session_id: str, limit: int | None) -> None:
    """Print a session's newest messages, or all.

    Of a damaged session it prints what precedes the damage, and exits with 1.
    """
    async with connect(target) as gateway:
        session = (await gateway.call("session.peek", sessionId=session_id))["session"]
        read_page = partial(history_page, gateway, sessionId=session_id)
        if not as_json:  # The text only names each attachment, so their bytes need not be read.
            read_page = partial(read_page, attachments="links")
        first = await _first_page(read_page, limit)
        items = _items_from(read_page, first)
        if as_json:
            await _print_json(session, first, items)
        else:
            echo((title_of(session), "bold"))
            facts = [
                session["sessionId"],
                local_time(session["updatedAt"]),
                *map(session.get, ("cwd", "tool", "model")),
            ]
            echo((one_line("  ".join(filter(None, facts))), "dim"))
            running = await _running_calls(read_page, first["seq"]) if session["running"] else {}
            async for item in items:
                _print_gap(item.get("gapBefore"))
                _print_message(item["message"], running.get(item["message"]["id"], ()))
            _print_gap(first.get("gapAtEnd"))
            if first["olderCursor"]:
                note("\nThere are earlier messages: add --all, or a larger --limit.")
    if damage := first.get("damage"):
        hint = " `sessiongate repair` salvages what follows." if damage.get("kind") != "unsupported" else ""
        raise Damaged(f"the log cannot be read past this point: {damage['cause']}.{hint}")


async def _first_page(read_page: _ReadPage, limit: int | None) -> Any:
    """The oldest page to print, with the newest one's `gapAtEnd`. Newer pages are read again, to hold one at a time."""
    cursor, seen, gap = None, 0, None
    while True:
        wanted = LARGEST_PAGE if limit is None else min(LARGEST_PAGE, limit - seen)
        page = await read_page(limit=wanted, cursor=cursor)
        seen += len(page["items"])
        gap = gap or page.get("gapAtEnd")
        if not (cursor := page["olderCursor"]) or seen == limit:
            return page | {"gapAtEnd": gap} if gap else page


async def _items_from(read_page: _ReadPage, page: Any) -> AsyncIterator[Any]:
    while True:
        for item in page["items"]:
            yield item
        if not page["newerCursor"]:
            return
        page = await read_page(limit=LARGEST_PAGE, cursor=page["newerCursor"])


async def _running_calls(read_page: _ReadPage, seq: int) -> dict[str, list[str]]:
    """The ids of the tool calls since the last prompt that have no result, by the id of their message."""
    running, answered = dict[str, list[str]](), set[str]()
    for item in reversed((await read_page(limit=_RUNNING_WITHIN, asOfSeq=seq))["items"]):
        message = msgspec.convert(item["message"], Message)
        if message.is_prompt:
            break
        answered.update(block.call_id for block in message.content if isinstance(block, ToolResult))
        calls = [block.id for block in message.content if isinstance(block, ToolCall)]
        running[message.id] = [id for id in calls if id not in answered]
        answered.update(calls)  # Some models use one id again and again, and only the latest call can still run.
    return running


async def _print_json(session: Any, first: Any, items: AsyncIterator[Any]) -> None:
    fields = {key: first[key] for key in ("status", "seq", "damage", "gapAtEnd", "olderCursor") if key in first}
    print(plain_json({"session": session, **fields}).removesuffix("}"), end=', "items": [')
    comma = ""
    async for item in items:
        print(comma, plain_json(item), sep="\n", end="")
        comma = ","
    print("\n]}", flush=True)


def _print_gap(gap: Any) -> None:
    if gap:
        echo("\n", (describe_gap(msgspec.convert(gap, Gap)), "bold red"))


def _print_message(message: Any, running: Collection[str]) -> None:
    kind = message.get("source", {}).get("kind")
    facts = (
        local_time(message["time"]) if "time" in message else None,
        kind if message["role"] == "user" and kind != "user" else None,
        "interrupted" if message.get("interrupted") else None,
    )
    heading = (message["role"], _ROLE_STYLES.get(message["role"], "bold yellow"))
    echo("\n", heading, (one_line("".join(f"  {fact}" for fact in facts if fact)), "dim"))
    for text, style in _paragraphs(message["content"], running):
        # The text is indented, so that no stored line can be mistaken for a heading.
        echo(("  " + text.replace("\r\n", "\n").rstrip("\n").replace("\n", "\n  "), style))


def _paragraphs(blocks: list[Any], running: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    for block in blocks:
        match block["type"]:
            case "text":
                yield block["text"], ""
            case "reasoning":
                yield f"[reasoning] {block['text']}", "dim italic"
            case "tool-call":
                yield f"[call {block['name']}] {block['arguments']}", "yellow"
                if isinstance(subagent := block.get("meta", {}).get("subagentSessionId"), str):
                    yield one_line(f"[subagent] {subagent}"), "cyan"
                if block["id"] in running:
                    yield "[running]", "bold yellow"
            case "tool-result":
                if block.get("isError"):
                    yield f"[error {block['code']}]" if "code" in block else "[error]", "red"
                yield from _paragraphs(block["content"])
            case "image":
                yield f"[image] {_without_bytes(block['url'])}", "dim"
            case "file":
                facts = filter(None, (block.get("name"), block["mediaType"], _without_bytes(block["url"])))
                yield one_line(f"[file] {'  '.join(facts)}"), "dim"
            case _:
                yield f"[{block['type']}] {plain_json(block.get('value'))}", "dim"


def _without_bytes(url: str) -> str:
    return url.partition(",")[0] if url.startswith("data:") else url
