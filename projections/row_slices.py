"""Reading a part of a history that may be of any length, a slice at a time."""

from collections.abc import AsyncIterator, Sequence

from persistence.schema.messages import Message, decode_message
from projections.history_rows import SLICE_BYTES, MessageRow, RowReader
from projections.paging import count_fitting

_SLICE_ROWS = 2000


async def rows_from(rows: RowReader, seq: int, place: int) -> list[MessageRow]:
    """The history as it was at `seq`, from a place to its end."""
    found = await rows.range(seq, place, _SLICE_ROWS, older=False)
    while found and not len(found) % _SLICE_ROWS:
        if not (more := await rows.range(seq, found[-1].place + 1, _SLICE_ROWS, older=False)):
            break
        found += more
    return found


async def ids_of(rows: RowReader, some: Sequence[MessageRow]) -> list[str]:
    slices = (some[start : start + _SLICE_ROWS] for start in range(0, len(some), _SLICE_ROWS))
    return [id for one in slices for id in await rows.message_ids([row.id for row in one])]


async def messages_of(rows: RowReader, some: Sequence[MessageRow]) -> AsyncIterator[Message]:
    start = 0
    while ahead := some[start : start + _SLICE_ROWS]:
        count = count_fitting((row.size for row in ahead), _SLICE_ROWS, SLICE_BYTES)
        for body in await rows.bodies([row.id for row in ahead[:count]]):
            yield decode_message(body)
        start += count
