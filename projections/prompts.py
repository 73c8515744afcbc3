"""Listing the prompts of a history, as an outline of it."""

from typing import Literal

from msgspec import UNSET

from persistence.schema.messages import File, Message, decode_message
from persistence.schema.shapes import Natural, Shape
from persistence.store import Log
from projections.branches import PREVIEW_LENGTH
from projections.folds.labels import first_words
from projections.history import Views, check_source, count_allowed, rows_of, seq_to_show
from projections.index import View
from projections.paging import make_cursor, read_cursor

_Cursor = tuple[Literal["prompts"], bool, str, str, Natural, Natural]  # oldest first, name, identity, seq, place


class Prompt(Shape):
    message_id: str
    preview: str
    time: int | None


class Prompts(Shape):
    items: list[Prompt]
    next_cursor: str | None


async def list_prompts(
    index: Views, log: Log, limit: int, cursor: str | None, as_of: int | None, *, oldest: bool
) -> Prompts:
    source = start = None
    if cursor is not None:
        _, oldest, name, identity, as_of, start = read_cursor(cursor, _Cursor)
        source = name, identity

    async def read(view: View) -> Prompts:
        rows = rows_of(view)
        if source:
            check_source(log, view, source)
        seq = seq_to_show(view, as_of)
        found = await rows.prompts(seq, start, limit + 1, older=not oldest)
        count = count_allowed(view, [row.size for row in found], limit)
        bodies = await rows.bodies([row.id for row in found[:count]])
        items = [_described(decode_message(body), row.time) for row, body in zip(found, bodies, strict=False)]
        if count == len(found):
            return Prompts(items, None)
        return Prompts(items, make_cursor("prompts", oldest, log.name, view.listing.identity, seq, found[count].place))

    return await index.read(log, read)


def _described(message: Message, written_at: int | None) -> Prompt:
    names = ", ".join(block.name for block in message.content if isinstance(block, File) and block.name)
    preview = first_words(message, PREVIEW_LENGTH) or names[:PREVIEW_LENGTH]
    return Prompt(message.id, preview, written_at if message.time is UNSET else message.time)
