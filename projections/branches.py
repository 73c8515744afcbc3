"""Listing a session's branches: what each retraction or replacement took out of its history."""

from typing import Literal

from persistence.schema.messages import Message, Role, ToolCall, decode_message, texts
from persistence.schema.shapes import MAX_INT, Natural, Shape
from persistence.store import Log
from projections.folds.retry import UNFINISHED_RETRY
from projections.history import Views, check_source, count_allowed, rows_of
from projections.history_rows import BranchRow, RowReader
from projections.index import View
from projections.paging import make_cursor, read_cursor
from projections.stretches import Exchange, last_exchange

_PREVIEW_LENGTH = 200

_Cursor = tuple[Literal["branches"], str, str, Natural]  # name, identity, seq of the last event given


class Branch(Shape):
    seq: int  # the last at which it was in the history
    time: int  # when it was taken out
    reason: str | None
    after_message_id: str | None  # None if the history began with it
    first_message_id: str
    role: Role  # of its first message, as is the preview
    preview: str
    count: int
    restored: bool


class Branches(Shape):
    items: list[Branch]
    next_cursor: str | None


async def list_branches(index: Views, log: Log, limit: int, cursor: str | None) -> Branches:
    async def read(view: View) -> Branches:
        rows, before = rows_of(view), MAX_INT
        if cursor is not None:
            _, name, identity, before = read_cursor(cursor, _Cursor)
            check_source(log, view, (name, identity))
        found = await rows.branches(before, limit + 1)
        taken = found[: count_allowed(view, [row.first_size for row in found], limit)]
        more = make_cursor("branches", log.name, view.listing.identity, taken[-1].seq) if taken != found else None
        return Branches(await _described(rows, view.seq, taken), more)

    return await index.read(log, read)


async def retried_exchange(rows: RowReader, branch: BranchRow) -> Exchange | None:
    """For the output of an unfinished retry: its prompt, and the old reply that stood between the two."""
    if branch.reason != UNFINISHED_RETRY.encode():
        return None
    return await last_exchange(rows, branch.seq - 1, branch.first_place - 1)


async def _described(rows: RowReader, seq: int, branches: list[BranchRow]) -> list[Branch]:
    for at, branch in enumerate(branches):
        if exchange := await retried_exchange(rows, branch):
            branches[at] = branch._replace(after_row=exchange.prompt[-1].id)
    named = [row for one in branches for row in (one.first_row, one.last_row, one.after_row) if row is not None]
    ids = dict(zip(named, await rows.message_ids(named), strict=True))
    places = await rows.places(list(set(ids.values())), seq)

    async def is_restored(branch: BranchRow, first_body: bytes) -> bool:
        """An edited prompt may have kept its id, so that alone proves nothing."""
        if not {ids[branch.first_row], ids[branch.last_row]} <= places.keys():
            return False
        (row,) = await rows.range(seq, places[ids[branch.first_row]], 1, older=False)
        return row.size == branch.first_size and await rows.bodies([row.id]) == [first_body]

    described = []
    for one, body in zip(branches, await rows.bodies([one.first_row for one in branches]), strict=True):
        first, after = decode_message(body), None if one.after_row is None else ids[one.after_row]
        reason, restored = None if one.reason is None else one.reason.decode(), await is_restored(one, body)
        described.append(
            Branch(one.seq - 1, one.time, reason, after, first.id, first.role, _preview(first), one.length, restored)
        )
    return described


def _preview(message: Message) -> str:
    """The start of its text, or else the names of the tools that it calls."""
    tools = ", ".join(block.name for block in message.content if isinstance(block, ToolCall))
    text = next((text for text in texts(message.content) if text and not text.isspace()), tools)
    return " ".join(text.lstrip()[: _PREVIEW_LENGTH * 10].split())[:_PREVIEW_LENGTH].rstrip()
