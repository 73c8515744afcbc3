"""Live updates. Each subscriber is a task that pulls at its own pace, so none can slow a writer."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from gateway.sessions.attachments import FORMS, Attachments, Form
from gateway.sessions.budget import Budget
from gateway.sessions.cold_list import ColdList
from gateway.sessions.event_pages import read_events
from gateway.sessions.outages import through_outages
from gateway.sessions.summary import Summary, summarise
from gateway.sessions.turn_policy import TurnPolicy
from persistence.blobs import BlobStore
from persistence.errors import NotFound, SessionError
from persistence.names import scope_of_name
from persistence.schema.attachments import may_hold_detached
from persistence.schema.events import encode
from persistence.spool import Spooled, Spools
from persistence.store import Log, NewBatch, Position
from projections.folds.labels import LargeMeta
from projections.index import SessionIndex
from projections.listing import Listing

Send = Callable[[Spooled], Awaitable[None]]
Feed = Callable[[Send], Awaitable[None]]  # It sends notifications until it is cancelled.

_RECENT_BYTES = 256 * 1024
_RECENT_BYTES_IN_ALL = 16 * 2**20
_EVENTS_AT_ONCE = 1000
_SUMMARIES_KEPT = 4096
_RETRY_SECONDS = 60


@dataclass
class _Update:
    notification: Spooled
    last_seq: int
    near: Position


class _Followed:
    """A followed session's notifications, each encoded once for all its subscribers and found by the seq before it."""

    def __init__(self, session_id: str, scope: str, spools: Spools) -> None:
        self.session_id, self.scope, self._spools = session_id, scope, spools
        self.updates: WeakValueDictionary[int, _Update] = WeakValueDictionary()  # those that are recent or being sent
        self.wakers: set[asyncio.Event] = set()
        self.recent_bytes = 0
        self._recent: deque[_Update] = deque()

    def add(self, after: int, events: list[bytes], last_seq: int, near: Position) -> _Update:
        frame = b'{"jsonrpc":"2.0","method":"session.committed","params":{"sessionId":%b,"events":[%b]}}'
        notification = self._spools.hold(self.scope, frame % (encode(self.session_id), b",".join(events)))
        update = self.updates[after] = _Update(notification, last_seq, near)
        return update

    def keep(self, update: _Update) -> None:
        self._recent.append(update)
        self.recent_bytes += len(update.notification)
        self.trim(_RECENT_BYTES)

    def trim(self, most: int) -> None:
        while self.recent_bytes > most:
            self.recent_bytes -= len(self._recent.popleft().notification)


class SessionSubscriptions:
    def __init__(self, index: SessionIndex, blobs: BlobStore, budget: Budget) -> None:
        self._index, self._blobs, self._budget = index, blobs, budget
        self._followed: dict[tuple[Log, Form], _Followed] = {}
        self._newly_kept = 0

    def on_commit(self, log: Log, batch: NewBatch, end: Position) -> None:
        """A commit that is large, or has attachments, is left for its subscribers to read from the log."""
        for followed in self._in_each_form(log):
            if len(batch.lines) <= _RECENT_BYTES and not may_hold_detached(batch.lines):
                events = batch.lines[:-1].replace(b"\n", b",")
                self._keep(followed, followed.add(batch.events[0].seq - 1, [events], end.seq, end))

    def on_change(self, log: Log, listing: Listing) -> None:
        for followed in self._in_each_form(log):
            for waker in followed.wakers:
                waker.set()

    async def follow(self, log: Log, session_id: str, after: int, form: Form, send: Send) -> None:
        """Send every event after `after`, once and in order, until cancelled or the log can give no more."""
        followed = self._followed.setdefault((log, form), _Followed(session_id, log.scope, self._budget.spools))
        attachments = Attachments(self._blobs, log, form)
        followed.wakers.add(waker := asyncio.Event())
        near: Position | None = None
        seq_at_start = log.seq
        try:
            while not log.gone:
                waker.clear()
                update = followed.updates.get(after)
                if not update and (log.seq is None or after < log.seq):
                    # An event that was written just now is very likely readable, so a failure is worth waiting out.
                    patience = _RETRY_SECONDS if seq_at_start is not None and after >= seq_at_start else 0
                    update = await through_outages(partial(self._read, attachments, followed, after, near), patience)
                if update:
                    after, near = update.last_seq, update.near
                    await send(update.notification)
                else:
                    await waker.wait()
            raise NotFound(f"the log of session {session_id!r} was deleted or replaced")
        except SessionError as error:
            await send(notification("session.closed", sessionId=session_id, kind=error.kind, message=str(error)))
        finally:
            followed.wakers.discard(waker)
            if not followed.wakers:
                del self._followed[log, form]

    def _in_each_form(self, log: Log) -> list[_Followed]:
        if not self._followed:
            return []
        return [followed for form in FORMS if (followed := self._followed.get((log, form)))]

    async def _read(
        self, attachments: Attachments, followed: _Followed, after: int, near: Position | None
    ) -> _Update | None:
        """For a subscriber that has fallen behind, or for events that another replica wrote."""
        # The lane takes one read of a session at a time, so subscribers that wait for the same events share it.
        async with self._budget.log_reads.slot(followed.scope, followed.session_id):
            if update := followed.updates.get(after):
                return update
            page = await read_events(
                self._index, attachments.log, attachments, after, _EVENTS_AT_ONCE, near, _RECENT_BYTES
            )
        if page.fault and not page.lines:
            raise page.fault.error()
        if not page.lines:
            return None
        update = followed.add(after, page.lines, after + len(page.lines), page.near)
        if not page.has_more:
            self._keep(followed, update)
        return update

    def _keep(self, followed: _Followed, update: _Update) -> None:
        """Now and then, every session is cut down to an equal share, or very many of them could fill the memory."""
        self._newly_kept += len(update.notification)
        if self._newly_kept > _RECENT_BYTES_IN_ALL:
            self._newly_kept = 0
            for other in self._followed.values():
                other.trim(_RECENT_BYTES_IN_ALL // len(self._followed))
        followed.keep(update)


class _Seen(NamedTuple):
    row: tuple[Summary, LargeMeta | None]
    history: tuple[str, int]  # the log's identity, and the seq at which its history last changed


class ListSubscriptions:
    def __init__(
        self,
        index: SessionIndex,
        cold_list: ColdList,
        policy: TurnPolicy,
        spools: Spools,
        on_searchable_change: Callable[[str], None],
    ) -> None:
        """`on_searchable_change` is given each followed scope in which a search may now find something else."""
        self._on_searchable_change = on_searchable_change
        self._watchers, self._list, self._policy, self._spools = index.watchers, cold_list, policy, spools
        # Each scope's subscribers, each with the name and id of every session that it has yet to be told of.
        self._subscribers: dict[str, dict[asyncio.Event, dict[str, str]]] = {}
        self._last_seen: dict[str, _Seen] = {}

    def subscribe(self, scope: str) -> tuple[Feed, Callable[[], object]]:
        """Start noting changes now. Returns the loop that sends them, and the function that stops the noting."""
        waker, changed = asyncio.Event(), dict[str, str]()
        subscribers = self._subscribers.setdefault(scope, {})
        subscribers[waker] = changed
        self._watchers.of_scope[scope] = self._on_change
        self._last_seen.clear()

        async def send_changes(send: Send) -> None:
            while await waker.wait():
                waker.clear()
                while changed:
                    session_id = changed.pop(name := next(iter(changed)))
                    if summary := await through_outages(partial(self._list.summary, name)):
                        await send(self._spools.hold(scope, notification("list.changed", session=summary)))
                    else:
                        await send(notification("list.removed", sessionId=session_id))

        def stop() -> None:
            del subscribers[waker]
            if not subscribers:
                del self._subscribers[scope], self._watchers.of_scope[scope]

        return send_changes, stop

    def _on_change(self, name: str, session_id: str, listing: Listing | None) -> None:
        scope, last, seen = scope_of_name(name), self._last_seen.pop(name, None), None
        if listing and listing.blank is not None:
            row = summarise(listing, self._policy), listing.large_meta
            seen = self._last_seen[name] = _Seen(row, (listing.identity, listing.history_seq))
            if len(self._last_seen) > _SUMMARIES_KEPT:
                del self._last_seen[next(iter(self._last_seen))]
        # Most commits, such as chunks, change neither the list nor the history.
        if not seen or seen != last:
            self._on_searchable_change(scope)
        if seen and last and seen.row == last.row:
            return
        for waker, changed in self._subscribers[scope].items():
            changed[name] = session_id
            waker.set()


def notification(method: str, **params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})
