"""Marks: the failed turns and the compactions that came right after a message, as far as they are still true of it."""

from collections.abc import AsyncGenerator, Mapping

from projections.history_rows import MessageRow, RowReader, head_of
from projections.index import TooLarge, View
from projections.mark_rows import CompactionMark, Mark, TurnEndMark

__all__ = ["CompactionMark", "Mark", "MarkReader", "TurnEndMark"]

_IDS_AT_ONCE = 200  # A page that is full stops asking, so it never holds many more marks than it gives.
# These keep the cost of a mark within bounds. Beyond them, it is taken to be true.
_MOST_VERSIONS, _MOST_INJECTED = 100, 20


class MarkReader:
    """Reads the marks of one page, of the history as it was at `seq`."""

    def __init__(self, view: View, seq: int, bodies: Mapping[MessageRow, bytes]) -> None:
        assert view.rows
        self._rows: RowReader = view.rows
        self._most_bytes, self._seq, self._page = view.most_bytes, seq, bodies

    async def read(self) -> AsyncGenerator[list[Mark], None]:
        """Those of each row in turn, oldest first."""
        page = list(self._page)
        for start in range(0, len(page), _IDS_AT_ONCE):
            some = page[start : start + _IDS_AT_ONCE]
            ids = await self._rows.message_ids([row.id for row in some])
            stored = await self._rows.marks(ids, self._seq)
            for id, row in zip(ids, some, strict=True):
                yield await self._still_true(id, row, stored[id]) if id in stored else []

    async def _still_true(self, id: str, row: MessageRow, stored: list[Mark]) -> list[Mark]:
        marks = [mark for mark in stored if await self._is_same_message(id, row, mark.seq)]
        marks.sort(key=lambda mark: mark.seq)
        ends = [mark for mark in marks if isinstance(mark, TurnEndMark)]
        if ends and not head_of(self._page[row]).is_reply:
            # These turns left a prompt unanswered, and each attempt to answer it takes the place of the one before.
            outdated = ends if await self._was_tried_again(row) else ends[:-1]
            return [mark for mark in marks if mark not in outdated]
        return marks

    async def _is_same_message(self, id: str, row: MessageRow, marked_at: int) -> bool:
        """An id that left the history may come back with its message, as in a restore, or be used for a new one."""
        if row.seq < marked_at:
            return True
        count = min(row.version, _MOST_VERSIONS)
        versions = await self._rows.versions(id, row.version - count, count)
        versions = versions[max(0, sum(one.seq < marked_at for one in versions) - 1) :]
        moves = [at for at in range(1, len(versions)) if versions[at].place != versions[at - 1].place]
        returns = [at for at in moves if not await self._rows.places([id], versions[at].seq - 1)]
        if not returns:
            return True
        back = versions[returns[-1]]
        for left in {one.id: one for one in versions[: returns[0]] if one.size == back.size}.values():
            if await self._body(left) == await self._body(back):
                return True
        return False

    async def _was_tried_again(self, row: MessageRow) -> bool:
        """Whether a reply, or a later turn's end, comes before the next prompt. Injected context may lie between."""
        for following in await self._rows.range(self._seq, row.place + 1, _MOST_INJECTED, older=False):
            head = head_of(await self._body(following))
            if head.is_prompt or head.is_reply:
                return head.is_reply
            marks = (await self._rows.marks([head.id], self._seq)).get(head.id, ())
            if any(isinstance(mark, TurnEndMark) for mark in marks):
                return True
        return False

    async def _body(self, row: MessageRow) -> bytes:
        if row in self._page:
            return self._page[row]
        if row.size > self._most_bytes:
            raise TooLarge(row.size)
        return (await self._rows.bodies([row.id]))[0]
