"""Live updates. Each subscriber is a task that pulls at its own pace, so none can slow a writer."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.backends.base import Backend
from gateway.sessions.services import Services
from gateway.sessions.summary import Summary, summarise_live
from persistence.errors import NotFound, SessionError
from persistence.log import Position
from persistence.schema.events import Event, encode
from projections.catalog import Entry

Send = Callable[[bytes], Awaitable[None]]

_RECENT_BYTES = 256 * 1024
_EVENTS_AT_ONCE = 1000


class _Recent(NamedTuple):
    first_seq: int
    end: Position
    note: bytes


class _Feed:
    """The last few commits of a followed session, each encoded once for all its subscribers."""

    def __init__(self) -> None:
        self.recent: deque[_Recent] = deque()
        self.size = 0
        self.wakers: set[asyncio.Event] = set()

    def starting_at(self, seq: int) -> _Recent | None:
        for recent in reversed(self.recent):
            if recent.first_seq <= seq:
                return recent if recent.first_seq == seq else None
        return None

    def wake(self) -> None:
        for waker in self.wakers:
            waker.set()


class Feeds:
    def __init__(self, backend: Backend, services: Services) -> None:
        self._backend, self._services = backend, services
        self._feeds: dict[Entry, _Feed] = {}
        self._watchers: dict[
            str, dict[asyncio.Event, dict[str, str]]
        ] = {}  # by scope; each has its changes: name -> id
        self._shown: dict[str, Summary] = {}
        services.followed, services.watched = self._feeds.keys(), self._watchers.keys()

    def committed(self, entry: Entry, end: Position, events: list[Event], lines: bytes) -> None:
        if events and (feed := self._feeds.get(entry)):
            known = feed.recent and feed.recent[-1].end.seq >= events[0].seq  # We may hear twice of one commit.
            if len(lines) <= _RECENT_BYTES and not known:
                note = _committed(entry, lines[:-1].replace(b"\n", b","))
                feed.recent.append(_Recent(events[0].seq, end, note))
                feed.size += len(note)
                while feed.size > _RECENT_BYTES:
                    feed.size -= len(feed.recent.popleft().note)
            feed.wake()

    def changed(self, entry: Entry) -> None:
        if feed := self._feeds.get(entry):
            feed.wake()
        if entry.scope not in self._watchers:
            return
        # Most commits, such as chunks, change nothing that the list shows.
        shown = self._shown.pop(entry.name, None)
        if entry.live and not entry.gone:
            summary = self._shown[entry.name] = summarise_live(entry.listing, self._services)
            if len(self._shown) > 4096:
                del self._shown[next(iter(self._shown))]
            if summary == shown:
                return
        for waker, changed in self._watchers[entry.scope].items():
            changed[entry.name] = entry.listing.id
            waker.set()

    def is_followed(self, entry: Entry) -> bool:
        return entry in self._feeds

    async def follow(self, entry: Entry, after: int, send: Send) -> None:
        """Send every event after `after`, once and in order, until cancelled or the log can give no more."""
        feed = self._feeds.setdefault(entry, _Feed())
        waker = asyncio.Event()
        feed.wakers.add(waker)
        near: Position | None = None
        try:
            while not entry.gone:
                waker.clear()
                if recent := feed.starting_at(after + 1):
                    after, near = recent.end.seq, recent.end
                    await send(recent.note)
                elif entry.end and after >= entry.end.seq and not entry.listing.fault:
                    await waker.wait()
                else:
                    page = await self._backend.read_events(entry, after, _EVENTS_AT_ONCE, near, _RECENT_BYTES)
                    after, near = after + len(page.lines), page.near
                    if page.lines:
                        await send(_committed(entry, b",".join(page.lines)))
                    if page.fault:
                        raise page.fault.error()
                    if not page.more:
                        await waker.wait()
            raise NotFound(f"the log of session {entry.listing.id!r} was deleted or replaced")
        except SessionError as error:
            await send(
                _note("session.closed", {"sessionId": entry.listing.id, "kind": error.kind, "message": str(error)})
            )
        finally:
            feed.wakers.discard(waker)
            if not feed.wakers:
                del self._feeds[entry]

    def watch_list(self, scope: str) -> tuple[Callable[[Send], Awaitable[None]], Callable[[], object]]:
        """Start noting changes now. Returns the loop that sends them, and the function that stops the noting."""
        waker, changed = asyncio.Event(), dict[str, str]()
        watchers = self._watchers.setdefault(scope, {})
        watchers[waker] = changed
        self._shown.clear()

        async def tell(send: Send) -> None:
            while True:
                await waker.wait()
                waker.clear()
                while changed:
                    name = next(iter(changed))
                    session_id = changed.pop(name)
                    if entry := await self._backend.find(name):
                        await send(_note("list.changed", {"session": await self._backend.summary(entry)}))
                    else:
                        await send(_note("list.removed", {"sessionId": session_id}))

        def stop() -> None:
            del watchers[waker]
            if not watchers:
                del self._watchers[scope]

        return tell, stop


def _note(method: str, params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def _committed(entry: Entry, events: bytes) -> bytes:
    head = b'{"jsonrpc":"2.0","method":"session.committed","params":{"sessionId":%b,"events":[%b]}}'
    return head % (encode(entry.listing.id), events)
