"""The sessions that this replica is holding just now, kept up with what other replicas do to them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from itertools import count, groupby, islice
from weakref import WeakValueDictionary

from gateway.sessions.services import Services
from persistence.errors import SessionError
from persistence.log import Position
from persistence.schema.events import decode_event
from projections.catalog import Entry
from projections.listing import Listing
from projections.postgres.replicas import CHANNEL, Replicas
from projections.postgres.sessions import Head, Sessions

_POLL_SECONDS = 1.0  # So a lost notification costs this long.
_NOTIFY_SECONDS = 0.005
_SIDS_A_NOTICE = 350  # A payload must stay under 8,000 bytes.
_RELAY_BYTES = 256 * 1024
_TIDY_EVERY = 300

logger = logging.getLogger(__name__)


class Row(Entry):
    """The entry of a log in the database."""

    __slots__ = ("seq", "sid")

    def __init__(self, head: Head) -> None:
        super().__init__(head.name, head.listing, None, head.size)
        self.sid, self.seq, self.end = head.sid, head.seq, Position(head.size, head.seq, 0)


class Entries:
    def __init__(self, sessions: Sessions, services: Services) -> None:
        self._sessions, self._services = sessions, services
        self._replicas = Replicas(sessions.db, services.policy.runner)
        self._held: WeakValueDictionary[int, Row] = WeakValueDictionary()
        self._dead: set[str] = set()
        services.policy.dead = self._dead
        self._written: set[int] = set()  # by us, and not yet told to the others
        self._heard: set[int] = set()
        self._to_tell, self._to_look = asyncio.Event(), asyncio.Event()
        self._beats = count(1)
        self._sign = services.policy.runner

    def hold(self, head: Head) -> Row:
        entry = self._held.get(head.sid)
        if entry is None:
            entry = self._held[head.sid] = Row(head)
        self.advance(entry, head)
        return entry

    def advance(self, entry: Row, head: Head | None) -> None:
        """Note where a log now stands, or that it is gone. Older news than what is known is passed over."""
        if entry.gone or (head and head.seq <= entry.seq):
            return
        if head:
            entry.seq, entry.size, entry.listing = head.seq, head.size, head.listing
            entry.end = Position(head.size, head.seq, 0)
        else:
            entry.gone = True
            del self._held[entry.sid]
        self._services.changed(entry)

    def tell(self, sid: int) -> None:
        self._written.add(sid)
        self._to_tell.set()

    async def refresh(self, entries: Iterable[Row]) -> None:
        held = {entry.sid: entry for entry in entries}
        known = {sid: entry.seq for sid, entry in held.items()}
        moved = await self._sessions.moved(known) if known else {}
        # Read once here, what every subscriber would otherwise read for itself.
        if followed := {
            sid: known[sid] for sid, head in moved.items() if head and held[sid] in self._services.followed
        }:
            for sid, frames in groupby(await self._sessions.frames(followed, _RELAY_BYTES), lambda frame: frame.sid):
                with suppress(SessionError):  # A subscriber that reads the log itself will be told why.
                    lines = b"".join(frame.text() for frame in frames)
                    events = [decode_event(line) for line in lines[:-1].split(b"\n")]
                    self._services.committed(held[sid], Position(0, events[-1].seq, 0), events, lines)
        for sid, head in moved.items():
            self.advance(held[sid], head)

    async def join(self) -> list[Callable[[], Awaitable[None]]]:
        """Become known to the others. Returns the steps to `repeat` from then on."""
        await self._replicas.list_changes(())
        self._dead |= await self._replicas.beat()
        return [self._listen, self._notify, self._look, self._poll]

    async def leave(self) -> None:
        with suppress(SessionError, TimeoutError):
            await asyncio.wait_for(self._replicas.leave(), 2)

    async def repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        failing = False
        while True:
            try:
                await step()
                failing = False
            except SessionError as error:
                if not failing and step == self._poll:
                    logger.warning("Lost touch with the other replicas, and will keep trying: %s", error)
                failing = True
                await asyncio.sleep(_POLL_SECONDS / 2)

    async def _listen(self) -> None:
        def hear(payload: str) -> None:
            sign, *sids = payload.split(" ")
            if sign != self._sign:
                self._heard.update(int(sid) for sid in sids if sid.isdecimal())
                self._to_look.set()

        await self._sessions.db.listen(CHANNEL, hear)

    async def _notify(self) -> None:
        await self._to_tell.wait()
        self._to_tell.clear()
        sids, self._written = iter(self._written), set()
        while some := list(islice(sids, _SIDS_A_NOTICE)):
            await self._replicas.notify(" ".join([self._sign, *map(str, some)]))
        await asyncio.sleep(_NOTIFY_SECONDS)

    async def _look(self) -> None:
        await self._to_look.wait()
        self._to_look.clear()
        heard, self._heard = self._heard, set()
        await self.refresh([entry for sid in heard if (entry := self._held.get(sid))])
        if self._services.watched or 0 in heard:
            for name, session_id, head in await self._replicas.list_changes(self._services.watched):
                changed = self.hold(head) if head else Entry(name, Listing(session_id), None, 0)
                changed.gone = head is None
                self._services.changed(changed)

    async def _poll(self) -> None:
        await asyncio.sleep(_POLL_SECONDS)
        self._heard |= {0, *self._held}  # No log has the sid 0. It asks for the list's changes.
        self._to_look.set()
        dead = await self._replicas.beat()
        self._dead.clear()
        self._dead |= dead
        if dead:
            for head in await self._replicas.orphans(dead):
                self._services.changed(self.hold(head))
        if next(self._beats) % _TIDY_EVERY == 0:
            await self._replicas.tidy(dead)
