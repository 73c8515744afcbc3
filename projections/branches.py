"""Listing a session's branches: what each retraction or replacement took out of its history."""

from typing import Literal

from persistence.schema.messages import Message, Role, ToolCall, decode_message
from persistence.schema.shapes import MAX_INT, Natural, Shape
from persistence.store import Log
from projections.folds.labels import first_words
from projections.history import Views, check_source, count_allowed, rows_of
from projections.history_rows import BranchRow, RowReader
from projections.index import View
from projections.paging import make_cursor, read_cursor

PREVIEW_LENGTH = 200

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


async def _described(rows: RowReader, seq: int, branches: list[BranchRow]) -> list[Branch]:
    named = [row for one in branches for row in (one.first_row, one.last_row, one.after_row) if row is not None]
    ids = dict(zip(named, await rows.message_ids(named), strict=True))
    places = await rows.places(list(set(ids.values())), seq)

    async def is_restored(branch: BranchRow, first_body: bytes) -> bool:
        """Whether it is back in the history. An edited prompt may keep its id, so the first body is compared too."""
        if not {ids[branch.first_row], ids[branch.last_row]} <= places.keys():
            return False
        (row,) = await rows.range(seq, places[ids[branch.first_row]], 1, older=False)
        return row.size == branch.first_size and await rows.bodies([row.id]) == [first_body]

    described = []
    for one, body in zip(branches, await rows.bodies([one.first_row for one in branches]), strict=True):
        first = decode_message(body)
        described.append(
            Branch(
                seq=one.seq - 1,
                time=one.time,
                reason=None if one.reason is None else one.reason.decode(),
                after_message_id=None if one.after_row is None else ids[one.after_row],
                first_message_id=first.id,
                role=first.role,
                preview=_preview(first),
                count=one.length,
                restored=await is_restored(one, body),
            )
        )
    return described


def _preview(message: Message) -> str:
    """The start of its text, or else the names of the tools that it calls."""
    tools = ", ".join(block.name for block in message.content if isinstance(block, ToolCall))
    return first_words(message, PREVIEW_LENGTH) or tools[:PREVIEW_LENGTH]
