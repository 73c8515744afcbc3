"""`sessiongate show`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import click
import msgspec
from click.core import ParameterSource

from gateway.cli.connect import connect
from gateway.cli.messages import print_approval, print_gap, print_hit, print_message
from gateway.cli.options import Target, client_options, limit_options
from gateway.cli.output import echo, local_time, note, one_line, title_of
from gateway.cli.requests import LARGEST_PAGE, history_page, page_at
from gateway.cli.terminal import plain_json
from gateway.remote import Remote
from gateway.session_ids import resolve_id
from persistence.errors import Damaged, InvalidParams
from persistence.schema.messages import Message, ToolCall, ToolResult

_AROUND_A_HIT = 5  # messages in all, unless --limit says otherwise
_RUNNING_WITHIN = 200  # Running calls are looked for among this many of the newest messages.
_ReadPage = Callable[..., Awaitable[Any]]


@click.command("show")
@click.argument("session_id", metavar="ID")
@click.option(
    "--at", metavar="MESSAGE", help=f"Open at this message, as `search` names it, and print {_AROUND_A_HIT} in all."
)
@click.option("--mark", metavar="TEXT", default="", help="With --at, mark the lines of that message that hold this.")
@limit_options(20, "messages")
@client_options
async def show_command(
    target: Target, as_json: bool, session_id: str, at: str | None, mark: str, limit: int | None
) -> None:
    """Print a session's newest messages, those around a hit, or all.

    Of a damaged session it prints what precedes the damage, and exits with 1.
    """
    if mark and at is None:
        raise click.UsageError("--mark needs --at MESSAGE")
    if at and limit and click.get_current_context().get_parameter_source("limit") is ParameterSource.DEFAULT:
        limit = _AROUND_A_HIT
    async with connect(target) as gateway:
        session_id = await resolve_id(gateway, session_id)
        peeked = await gateway.call("session.peek", sessionId=session_id)
        session = peeked["session"]
        approvals = peeked.get("approvals", []) if session["running"] else []  # An earlier release has none.
        of_session = {"sessionId": session_id}
        if not as_json:  # The text only names each attachment, so their bytes need not be read.
            of_session["attachments"] = "links"
        read_page = partial(history_page, gateway, **of_session)
        first = await _starting_page(gateway, of_session, at, limit)
        is_window = at is not None and limit is not None  # Every other way of showing goes on to the newest message.
        items = _items_from(read_page, first, to_end=not is_window)
        if as_json:
            await _print_json(session, first, items)
        else:
            _print_title(session)
            running = await _running_calls(read_page, first["seq"], approvals) if session["running"] else {}
            async for item in items:
                print_gap(item.get("gapBefore"))
                if (message := item["message"])["id"] == at:
                    print_hit(message, running.get(message["id"], ()), mark)
                else:
                    print_message(message, running.get(message["id"], ()))
            print_gap(first.get("gapAtEnd"))
            for approval in approvals:
                print_approval(approval)
            _note_the_rest(first, has_later=is_window and bool(first["newerCursor"]))
    if damage := first.get("damage"):
        hint = " `sessiongate repair` salvages what follows." if damage.get("kind") != "unsupported" else ""
        raise Damaged(f"the log cannot be read past this point: {damage['cause']}.{hint}")


def _print_title(session: Any) -> None:
    echo((title_of(session), "bold"))
    facts = [session["sessionId"], local_time(session["updatedAt"]), *map(session.get, ("cwd", "tool", "model"))]
    echo((one_line("  ".join(filter(None, facts))), "dim"))


def _note_the_rest(first: Any, has_later: bool) -> None:
    sides = [side for side, exists in (("earlier", first["olderCursor"]), ("later", has_later)) if exists]
    if first.get("onlyInContext"):
        note("\nThat message is only in the model's context, so this is from there. Without --at you get the history.")
    elif sides:
        note(f"\nThere are {' and '.join(sides)} messages: add --all, or a larger --limit.")


async def _starting_page(gateway: Remote, of_session: dict[str, str], at: str | None, limit: int | None) -> Any:
    """The oldest page to print."""
    if at is not None:
        reach = (limit // 2, (limit - 1) // 2) if limit else None
        around = await page_at(gateway, at, reach, **of_session)  # With --all, this only finds where the message is.
        if limit or around.get("onlyInContext"):
            return around
    return await _page_back(partial(history_page, gateway, **of_session), limit)


async def _page_back(read_page: _ReadPage, limit: int | None) -> Any:
    """The page that begins `limit` messages before the end, or the oldest, with the newest one's `gapAtEnd`.

    The pages in between are not kept, so that only one is in memory at a time.
    """
    page = await read_page(limit=min(LARGEST_PAGE, limit or LARGEST_PAGE))
    seen, gap = len(page["items"]), page.get("gapAtEnd")
    if limit is None and page["olderCursor"]:
        with suppress(InvalidParams):  # A gateway of an earlier release has no `oldest`, so the loop walks there.
            page = await read_page(limit=LARGEST_PAGE, oldest=True, asOfSeq=page["seq"])
    while page["olderCursor"] and seen != limit:
        wanted = LARGEST_PAGE if limit is None else min(LARGEST_PAGE, limit - seen)
        page = await read_page(limit=wanted, cursor=page["olderCursor"])
        seen += len(page["items"])
    return page | {"gapAtEnd": gap} if gap else page


async def _items_from(read_page: _ReadPage, page: Any, to_end: bool) -> AsyncIterator[Any]:
    while True:
        for item in page["items"]:
            yield item
        if not (to_end and page["newerCursor"]):
            return
        page = await read_page(limit=LARGEST_PAGE, cursor=page["newerCursor"])


async def _running_calls(read_page: _ReadPage, seq: int, approvals: list[Any]) -> dict[str, list[str]]:
    """The ids of the tool calls since the last prompt that have no result and wait for no approval, by message id."""
    running, answered = dict[str, list[str]](), {approval["callId"] for approval in approvals}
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
    keys = "status", "seq", "damage", "gapAtEnd", "olderCursor", "onlyInContext"
    fields = {key: first[key] for key in keys if key in first}
    print(plain_json({"session": session, **fields}).removesuffix("}"), end=', "items": [')
    comma = ""
    async for item in items:
        print(comma, plain_json(item), sep="\n", end="")
        comma = ","
    print("\n]}", flush=True)
