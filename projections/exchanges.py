"""Finding the last prompt of a history, and the reply that a retry is to replace."""

from itertools import dropwhile
from typing import NamedTuple

from projections.history_rows import MessageRow, RowReader
from projections.index import View
from projections.row_slices import ids_of, messages_of, rows_from

_FEWEST_ROWS, _MOST_ROWS = 8, 2000  # in one step back


class Exchange(NamedTuple):
    """A prompt, and the reply to it. Context that was injected between the two belongs to the prompt."""

    prompt_id: str
    prompt: list[MessageRow]
    reply: list[MessageRow]


async def last_exchange(rows: RowReader, seq: int) -> Exchange | None:
    """Of the history as it was at `seq`. None if that has no prompt."""
    passed, through, count = list[tuple[MessageRow, str]](), None, _FEWEST_ROWS
    while older := await rows.range(seq, through, count, older=True):
        messages = messages_of(rows, older)
        for row in older:
            message = await anext(messages)
            passed.append((row, message.role))
            if message.is_prompt:
                passed.reverse()
                reply = [row for row, _ in dropwhile(lambda one: one[1] in ("user", "system"), passed)]
                return Exchange(message.id, [row for row, _ in passed[: len(passed) - len(reply)]], reply)
        through, count = older[-1].place - 1, min(4 * count, _MOST_ROWS)
    return None


async def old_reply_ids(view: View) -> set[str]:
    """The messages that the open turn is to replace, if it is a retry. They are in the history, but not for a model."""
    turn, rows = view.listing.open_turn, view.rows
    if not (turn and turn.old_reply and rows and (ends := await rows.places(turn.old_reply, view.seq))):
        return set()
    found, last = await rows_from(rows, view.seq, min(ends.values())), max(ends.values())
    return set(await ids_of(rows, [row for row in found if row.place <= last]))
