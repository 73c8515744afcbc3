"""Reading runs of a history that may be of any length, a slice at a time."""

from collections.abc import AsyncIterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

from persistence.schema.messages import Message, decode_message
from projections.history_rows import SLICE_BYTES, MessageRow, RowReader
from projections.index import View
from projections.paging import count_fitting

_SLICE_ROWS = 2000
_FIRST_LOOK_BACK = 8


class Exchange(NamedTuple):
    """A prompt, and the reply to it. Context that was injected between the two belongs to the prompt."""

    prompt_id: str
    prompt: list[MessageRow]
    reply: list[MessageRow]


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


async def last_exchange(rows: RowReader, seq: int, through: int | None = None) -> Exchange | None:
    """Of the history as it was at `seq`, or of its part up to a place. None if that has no prompt."""
    passed, count = list[tuple[MessageRow, str]](), _FIRST_LOOK_BACK
    while older := await rows.range(seq, through, count, older=True):
        messages = messages_of(rows, older)
        for row in older:
            message = await anext(messages)
            passed.append((row, message.role))
            if message.is_prompt:
                passed.reverse()
                reply = [row for row, _ in dropwhile(lambda one: one[1] in ("user", "system"), passed)]
                return Exchange(message.id, [row for row, _ in passed[: len(passed) - len(reply)]], reply)
        through, count = older[-1].place - 1, min(4 * count, _SLICE_ROWS)
    return None


async def old_reply_ids(view: View) -> set[str]:
    """The messages that the open turn is to replace, if it is a retry. They are in the history, but not for a model."""
    turn, rows = view.listing.open_turn, view.rows
    if not (turn and turn.old_reply and rows and (ends := await rows.places(turn.old_reply, view.seq))):
        return set()
    found, last = await rows_from(rows, view.seq, min(ends.values())), max(ends.values())
    return set(await ids_of(rows, [row for row in found if row.place <= last]))
