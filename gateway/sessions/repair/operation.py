"""`session.repair`: the steps of a repair, and its report."""

from gateway.sessions.remembered import RememberedHistory
from gateway.sessions.repair.recovery import Loss, Recovery
from gateway.sessions.repair.turns import with_whole_turns
from gateway.sessions.summary import OneSession
from gateway.sessions.verify import verify
from gateway.sessions.writer import Writer
from persistence.errors import Unsupported
from persistence.schema.gaps import total
from persistence.schema.header import Header, new_header
from persistence.schema.shapes import now_ms
from persistence.store import Log
from projections.listing import Listing


class Repaired(OneSession):
    repaired: bool
    kept_events: int
    lost: list[Loss]
    original: str | None  # a path within the data folder, or a place in the database
    lost_messages: int | None = 0  # null if that cannot be told for some stretch


async def repair(owner: str | None, writer: Writer) -> Repaired:
    checked = await verify(writer)
    if not checked.problem:
        return Repaired(await writer.summary(), False, checked.events, [], None)
    if checked.problem.kind == Unsupported.kind:
        raise Unsupported(checked.problem.cause)
    state = writer.readable()
    log, end = state.log, state.log.end
    session_id = state.header.id if state.header.identity else writer.session_id  # A hashed name does not hold the id.
    remembered = await RememberedHistory.find(writer.index, log)
    header = await _header(log, session_id, remembered.listing if remembered else None)
    original, recovery = await log.keep_original(), Recovery(log, header, remembered)
    async with writer.stage(header.for_new_log(id=session_id, owner=owner), with_whole_turns(recovery)) as staged:
        await writer.publish(staged, replacing=end)
    lost_messages = total(loss.messages for loss in recovery.lost)
    return Repaired(await writer.summary(), True, recovery.kept, recovery.lost, original, lost_messages)


async def _header(log: Log, session_id: str, listed: Listing | None) -> Header:
    """This reads the whole log, so that Unsupported is raised, before any change, if a later release wrote to it."""
    header, first_time = None, None
    async for stretch in log.salvage():
        header = header or stretch.header
        first_time = stretch.events[0].time if first_time is None and stretch.events else first_time
    if header:
        return header
    if listed:
        return new_header(session_id, listed.created_at, listed.cwd, listed.parent)
    return new_header(session_id, now_ms() if first_time is None else first_time)
