"""The system messages and the newest whole turns of a context, within a number of tokens."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from persistence.schema.attachments import digest_in_link
from persistence.schema.messages import File, Message, decode_message, flatten
from persistence.schema.shapes import Shape
from persistence.spool import Spool
from projections.context_rows import context_bodies
from projections.history import rows_of
from projections.index import TooLarge, View
from projections.token_estimate import Estimate, NewestFirstCounter


class Omitted(Shape):
    last_message_id: str
    count: int | None  # of the history's messages that the answer lacks
    system_messages: bool  # whether any was left out


class _System(NamedTuple):
    body: bytes
    tokens: int


class NewestTurns:
    """Picks the newest turns that fit. They are read newest first, so they wait in a spool to be given oldest first."""

    def __init__(self, max_tokens: int, estimate: Estimate, spool: Spool) -> None:
        self.tokens = 0
        self.omitted: Omitted | None = None
        self.uploads: set[str] = set()  # the digests of the uploaded files that it came across
        self._max_tokens, self._estimate, self._spool = max_tokens, estimate, spool
        self._system: dict[str, _System] = {}
        self._ids: list[str] = []  # of the messages in the spool, newest first
        self._ends: list[int] = []
        self._kept_count = 0  # how many of them are in turns that are kept

    async def read(self, view: View) -> None:
        has_all_system = await self._read_system(view)
        await self._read_turns(view)
        if last := next((id for id in self._ids[self._kept_count :] if id not in self._system), None):
            given, count = list({*self._system, *self._ids[: self._kept_count]}), view.listing.message_count
            if rows_of(view).context_seq >= 0:  # A summary is not in the history.
                given = list(await rows_of(view).places(given, view.seq))
            self.omitted = Omitted(last, None if count is None else count - len(given), not has_all_system)

    def bodies(self) -> Iterator[bytes]:
        in_turns = set(self._ids[: self._kept_count])
        yield from (one.body for id, one in self._system.items() if id not in in_turns)
        for start, end in reversed(list(pairwise([0, *self._ends[: self._kept_count]]))):
            yield self._spool.read(start, end)

    async def _read_system(self, view: View) -> bool:
        """Returns whether all fit. If not, it keeps the first, and those that leave the turns half of the tokens."""
        tokens = 0
        async with context_bodies(view, only_system=True) as bodies:
            async for body in bodies:
                message = decode_message(body)
                self._system[message.id] = _System(body, size := self._tokens_of(message))
                if (tokens := tokens + size) > self._max_tokens and len(self._system) > 1:
                    break
            else:
                return True
        totals = accumulate(one.tokens for one in self._system.values())
        fitting = sum(total <= self._max_tokens // 2 for total in totals)
        self._system = dict(list(self._system.items())[: max(fitting, 1)])
        return False

    async def _read_turns(self, view: View) -> None:
        """The newest is kept however long it is. What comes before the first prompt counts as a turn."""
        tokens, counter = sum(one.tokens for one in self._system.values()), NewestFirstCounter(self._tokens_of)
        async with context_bodies(view, newest_first=True) as bodies:
            async for body in bodies:
                message = decode_message(body)
                self._ids.append(message.id)
                if message.id not in self._system:
                    tokens += counter.add(message)
                    if self._kept_count and tokens > self._max_tokens:
                        return
                self._hold(body, view.most_bytes)
                if message.is_prompt:
                    self._kept_count, self.tokens = len(self._ids), tokens
        self._kept_count, self.tokens = len(self._ids), tokens

    def _tokens_of(self, message: Message) -> int:
        urls = (block.url for block in flatten(message.content) if isinstance(block, File))
        self.uploads.update(filter(None, map(digest_in_link, urls)))
        return self._estimate.of(message)

    def _hold(self, body: bytes, most: float) -> None:
        self._spool.write(body)
        self._ends.append(len(self._spool))
        self._spool.check_room()
        if len(self._spool) > most:
            raise TooLarge(len(self._spool))
