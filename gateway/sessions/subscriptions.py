"""Live updates. Each subscriber is a task that pulls at its own pace, so none can slow a writer."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from gateway.sessions.cold_list import ColdList
from gateway.sessions.event_pages import read_events
from gateway.sessions.retry import retry
from gateway.sessions.summary import Summary, summarise
from gateway.sessions.turn_policy import TurnPolicy
from persistence.errors import NotFound, SessionError
from persistence.names import scope_of_name
from persistence.schema.events import encode
from persistence.store import Log, NewBatch, Position
from projections.index import SessionIndex
from projections.listing import Listing

Send = Callable[[bytes], Awaitable[None]]
Feed = Callable[[Send], Awaitable[None]]  # It sends notifications until it is cancelled.

_RECENT_BYTES = 256 * 1024
_EVENTS_AT_ONCE = 1000
_SUMMARIES_KEPT = 4096
_RETRY_SECONDS = 60


class _Update(NamedTuple):
    notification: bytes
    last_seq: int
    near: Position


class _Followed:
    """A followed session's latest notifications, each encoded once for all its subscribers."""

    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.recent: dict[int, _Update] = {}  # by the seq that each one follows, oldest first
        self.wakers: set[asyncio.Event] = set()
        self.reading = asyncio.Lock()
        self._size = 0

    def encode(self, events: bytes, last_seq: int, near: Position) -> _Update:
        frame = b'{"jsonrpc":"2.0","method":"session.committed","params":{"sessionId":%b,"events":[%b]}}'
        return _Update(frame % (encode(self.session_id), events), last_seq, near)

    def keep(self, after: int, update: _Update) -> None:
        if after not in self.recent:
            self.recent[after] = update
            self._size += len(update.notification)
        while self._size > _RECENT_BYTES:
            self._size -= len(self.recent.pop(next(iter(self.recent))).notification)


class SessionSubscriptions:
    def __init__(self, index: SessionIndex) -> None:
        self._index = index
        self._followed: dict[Log, _Followed] = {}

    def is_followed(self, log: Log) -> bool:
        return log in self._followed

    def on_commit(self, log: Log, batch: NewBatch, end: Position) -> None:
        if (followed := self._followed.get(log)) and len(batch.lines) <= _RECENT_BYTES:
            followed.keep(batch.events[0].seq - 1, followed.encode(batch.lines[:-1].replace(b"\n", b","), end.seq, end))

    def on_change(self, log: Log, listing: Listing) -> None:
        if followed := self._followed.get(log):
            for waker in followed.wakers:
                waker.set()

    async def follow(self, log: Log, session_id: str, after: int, send: Send) -> None:
        """Send every event after `after`, once and in order, until cancelled or the log can give no more."""
        followed, waker = self._followed.setdefault(log, _Followed(session_id)), asyncio.Event()
        followed.wakers.add(waker)
        near: Position | None = None
        seq_at_start = log.seq
        try:
            while not log.gone:
                waker.clear()
                update = followed.recent.get(after)
                if not update and (log.seq is None or after < log.seq):
                    # An event that was written just now is very likely readable, so a failure is worth waiting out.
                    patience = _RETRY_SECONDS if seq_at_start is not None and after >= seq_at_start else 0
                    update = await retry(partial(self._read, log, followed, after, near), patience)
                if update:
                    after, near = update.last_seq, update.near
                    await send(update.notification)
                else:
                    await waker.wait()
            raise NotFound(f"the log of session {session_id!r} was deleted or replaced")
        except SessionError as error:
            await send(_notification("session.closed", sessionId=session_id, kind=error.kind, message=str(error)))
        finally:
            followed.wakers.discard(waker)
            if not followed.wakers:
                del self._followed[log]

    async def _read(self, log: Log, followed: _Followed, after: int, near: Position | None) -> _Update | None:
        """For a subscriber that has fallen behind, or for events that another replica wrote."""
        async with followed.reading:  # Subscribers that wait for the same events then share one read.
            if after in followed.recent:
                return followed.recent[after]
            page = await read_events(self._index, log, after, _EVENTS_AT_ONCE, near, _RECENT_BYTES)
        if page.fault and not page.lines:
            raise page.fault.error()
        if not page.lines:
            return None
        update = followed.encode(b",".join(page.lines), after + len(page.lines), page.near)
        if not page.has_more:
            followed.keep(after, update)
        return update


class ListSubscriptions:
    def __init__(self, index: SessionIndex, cold_list: ColdList, policy: TurnPolicy) -> None:
        self._watchers, self._list, self._policy = index.watchers, cold_list, policy
        # Each scope's subscribers, each with the name and id of every session that it has yet to be told of.
        self._subscribers: dict[str, dict[asyncio.Event, dict[str, str]]] = {}
        self._last_summaries: dict[str, Summary] = {}

    def subscribe(self, scope: str) -> tuple[Feed, Callable[[], object]]:
        """Start noting changes now. Returns the loop that sends them, and the function that stops the noting."""
        waker, changed = asyncio.Event(), dict[str, str]()
        subscribers = self._subscribers.setdefault(scope, {})
        subscribers[waker] = changed
        self._watchers.of_scope[scope] = self._on_change
        self._last_summaries.clear()

        async def send_changes(send: Send) -> None:
            while await waker.wait():
                waker.clear()
                while changed:
                    session_id = changed.pop(name := next(iter(changed)))
                    if summary := await retry(partial(self._list.summary, name)):
                        await send(_notification("list.changed", session=summary))
                    else:
                        await send(_notification("list.removed", sessionId=session_id))

        def stop() -> None:
            del subscribers[waker]
            if not subscribers:
                del self._subscribers[scope], self._watchers.of_scope[scope]

        return send_changes, stop

    def _on_change(self, name: str, session_id: str, listing: Listing | None) -> None:
        # Most commits, such as chunks, change nothing that the list shows.
        last = self._last_summaries.pop(name, None)
        if listing and listing.blank is not None:
            summary = self._last_summaries[name] = summarise(listing, self._policy)
            if len(self._last_summaries) > _SUMMARIES_KEPT:
                del self._last_summaries[next(iter(self._last_summaries))]
            if summary == last:
                return
        for waker, changed in self._subscribers[scope_of_name(name)].items():
            changed[name] = session_id
            waker.set()


def _notification(method: str, **params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})
