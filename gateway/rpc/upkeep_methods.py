"""Methods that check, repair, compact and measure what is stored."""

from collections.abc import Awaitable
from functools import partial

from msgspec.structs import asdict

from gateway.backends.base import Usage
from gateway.rpc.session_methods import OneSession, Status, status, summary_of
from gateway.rpc.table import Call, Limit, NoParams, OfSession, method
from gateway.sessions.actor import Actor
from gateway.sessions.rewrites import write_repair
from persistence.errors import Unreadable
from persistence.folder import Folder
from persistence.reader import LogReader
from persistence.salvage import Loss
from persistence.schema.shapes import Shape
from projections.folds.turn import TURN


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


class Stats(Usage):
    largest: list[SessionSize]


class StatsParams(Shape):
    limit: Limit = 10


@method("session.verify", queued=True, read_only=True)
def verify(call: Call, params: OfSession) -> Awaitable[Verified]:
    """Read a whole log from disk, checking every checksum and event. It writes nothing."""
    return call.post(params.session_id, _verify)


@method("session.repair", queued=True)
def repair(call: Call, params: OfSession) -> Awaitable[Repaired]:
    """Keep a damaged log aside, and make a new one of every good commit in it. A sound log is left alone."""

    async def task(actor: Actor) -> Repaired:
        checked = await _verify(actor)
        listing = actor.require().listing
        if not checked.problem:
            return Repaired(summary_of(actor), False, checked.events, [], None)
        if listing.fault and listing.fault.newer:
            raise listing.fault.error()
        work = partial(write_repair, listing.id, call.caller.owner, actor.services.clock())
        salvage, original = await actor.backend.rewrite(actor.name, actor.readable(), work)
        await actor.attach()
        return Repaired(summary_of(actor), True, salvage.kept, salvage.lost, f"{original.parent.name}/{original.name}")

    return call.post(params.session_id, task)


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
        skipped = await gateway.backend.compact(ledger)
        await actor.attach()
        return Compacted(before, actor.require().size, skipped)

    return call.post(params.session_id, task)


@method("gateway.reindex")
async def reindex(call: Call, params: NoParams) -> Status:
    """Throw the cache away and start rebuilding it from the logs. It is done when `pending` is 0."""
    await call.gateway.backend.reindex(call.caller.scope)
    return await status(call, params)


@method("gateway.stats", read_only=True)
async def stats(call: Call, params: StatsParams) -> Stats:
    """Bytes on disk, and the largest sessions."""
    usage, largest = await call.gateway.backend.usage(call.caller.scope, params.limit)
    return Stats(**asdict(usage), largest=[SessionSize(listing.id, listing.title, size) for listing, size in largest])


async def _verify(actor: Actor) -> Verified:
    work = partial(_read_through, actor.name)
    checked = await actor.backend.inspect(actor.readable(), work, lambda found: found.problem is None)
    await actor.attach()
    return checked


def _read_through(name: str, folder: Folder) -> Verified:
    events, offset = 0, 0
    with LogReader(folder.path(name)) as log:
        try:
            for batch in log.batches():
                events, offset = events + len(batch.events), batch.end.offset if batch.end else offset
        except Unreadable as error:
            return Verified(events, log.stamp.size, 0, Problem(error.kind, str(error)))
        return Verified(events, log.stamp.size, log.stamp.size - offset, None)
