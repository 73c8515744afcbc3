"""Methods that check, repair, compact and measure what is stored."""

import heapq
import os
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path

from gateway.rpc.session_methods import OneSession, Status, status, summary_of
from gateway.rpc.table import Call, Limit, NoParams, OfSession, method
from gateway.sessions.actor import Actor
from gateway.sessions.rewrites import write_repair
from persistence.errors import Unreadable
from persistence.folder import Folder
from persistence.reader import LogReader
from persistence.repack import repack
from persistence.salvage import Loss
from persistence.shapes import Shape
from projections.units.turn import TURN


class Problem(Shape):
    kind: str
    cause: str


class Verified(Shape):
    events: int
    bytes: int
    torn_bytes: int
    problem: Problem | None


class Repaired(OneSession):
    repaired: bool
    kept_events: int
    lost: list[Loss]
    original: str | None  # within the data folder


class Compacted(Shape):
    bytes_before: int
    bytes_after: int
    skipped: str | None


class SessionSize(Shape):
    session_id: str
    title: str | None
    bytes: int


class Stats(Shape):
    sessions: int
    log_bytes: int
    cache_bytes: int
    trash_bytes: int
    aside_bytes: int
    largest: list[SessionSize]


class StatsParams(Shape):
    limit: Limit = 10


@method("session.verify", queued=True)
def verify(call: Call, params: OfSession) -> Awaitable[Verified]:
    """Read a whole log from disk, checking every checksum and event. It writes nothing."""

    async def task(actor: Actor) -> Verified:
        return await _verify(call, actor)

    return call.gateway.live.post(params.session_id, task)


@method("session.repair", queued=True)
def repair(call: Call, params: OfSession) -> Awaitable[Repaired]:
    """Keep a damaged log aside, and make a new one of every good commit in it. A sound log is left alone."""

    async def task(actor: Actor) -> Repaired:
        checked = await _verify(call, actor)
        listing = actor.require().listing
        if not checked.problem:
            return Repaired(summary_of(actor), False, checked.events, [], None)
        if listing.fault and listing.fault.newer:
            raise listing.fault.error()
        store = call.gateway.store
        store.release(actor.name)
        try:
            salvage, original = await store.perform(write_repair, actor.name, listing.id, actor.services.clock())
        finally:
            await actor.reload()
        return Repaired(summary_of(actor), True, salvage.kept, salvage.lost, f"{original.parent.name}/{original.name}")

    return call.gateway.live.post(params.session_id, task)


@method("session.compact", queued=True)
def compact(call: Call, params: OfSession) -> Awaitable[Compacted]:
    """Repack an idle log into large frames. Its events, and cursors into it, stay the same."""
    gateway = call.gateway

    async def task(actor: Actor) -> Compacted:
        ledger, entry = actor.writable(), actor.require()
        before = entry.size
        if TURN.of(ledger.states).open:
            return Compacted(before, before, "a turn is open")
        if gateway.feeds.is_followed(entry):
            return Compacted(before, before, "a client is following it")
        gateway.store.release(actor.name)
        replaced = True  # Also after a failure, which may have come once the file was in place.
        try:
            replaced = await gateway.store.perform(repack, actor.name, ledger.end.offset)
        finally:
            if replaced:
                await actor.reload()
        return Compacted(before, actor.require().size, None if replaced else "it is compact already")

    return gateway.live.post(params.session_id, task)


@method("gateway.reindex")
async def reindex(call: Call, params: NoParams) -> Status:
    """Throw the cache away and start rebuilding it from the logs. It is done when `pending` is 0."""
    call.gateway.indexer.reindex()
    return await status(call, params)


@method("gateway.stats")
async def stats(call: Call, params: StatsParams) -> Stats:
    """Bytes on disk, and the largest sessions."""
    gateway = call.gateway
    folders = [gateway.settings.data / name for name in ("cache", "trash", "aside")]
    cache, trash, aside = await gateway.store.call(lambda: [_bytes_in(folder) for folder in folders])
    largest = heapq.nlargest(params.limit, gateway.catalog, key=lambda entry: entry.size)
    sizes = [SessionSize(entry.listing.id, entry.listing.title, entry.size) for entry in largest]
    return Stats(len(gateway.catalog), sum(entry.size for entry in gateway.catalog), cache, trash, aside, sizes)


async def _verify(call: Call, actor: Actor) -> Verified:
    entry = actor.require()
    checked = await call.gateway.store.perform(_read_through, actor.name)
    # The cache may have vouched for bytes that have since rotted, or a passing fault may have cleared.
    if bool(checked.problem) != bool(entry.listing.fault):
        await actor.reload()
    return checked


def _read_through(folder: Folder, name: str) -> Verified:
    events, offset = 0, 0
    with LogReader(folder.path(name)) as log:
        try:
            for batch in log.batches():
                events, offset = events + len(batch.events), batch.end.offset if batch.end else offset
        except Unreadable as error:
            return Verified(events, log.stamp.size, 0, Problem(error.kind, str(error)))
        return Verified(events, log.stamp.size, log.stamp.size - offset, None)


def _bytes_in(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError), os.scandir(folder) as files:
        for file in files:
            with suppress(FileNotFoundError):
                total += file.stat().st_size
    return total
