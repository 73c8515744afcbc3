"""Methods that check, repair, compact and measure what is stored."""

from collections.abc import Awaitable
from functools import partial

from gateway.access import READ, WRITE
from gateway.monitoring.import_status import ImportStatus
from gateway.monitoring.watch_status import WatchStatus
from gateway.rpc.table import Call, Limit, NoParams, OfSession, method
from gateway.runners.choice import agents_for
from gateway.sessions.compact import Compacted, compact
from gateway.sessions.named_attachments import NamedAttachments
from gateway.sessions.redaction.marks import unfinished_redactions
from gateway.sessions.repair.operation import Repaired, repair
from gateway.sessions.verify import Verified, verify, with_attachments
from gateway.version import VERSION
from persistence.schema.shapes import Shape


class Status(Shape):
    version: str
    sessions: int
    live: int
    pending: int
    pending_rows: int
    model: str | None
    unfinished_redactions: list[str | None]
    watch: WatchStatus | None
    agents: list[str]
    transcript_import: ImportStatus | None
    scope: str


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
    attachments: int
    attachment_bytes: int


class CompactParams(OfSession):
    upgrade: bool = False


class StatsParams(Shape):
    limit: Limit = 10


@method("gateway.status", needs=READ, read_only=True)
async def status(call: Call, params: NoParams) -> Status:
    """The version, the model, and counts of sessions: all, those with an actor, and those whose indexes are behind.

    These are `sessions`, `live` and `pending`. `pendingRows` counts those whose row in the list may not be exact yet.
    `unfinishedRedactions` has the session id of each redaction that began and has not ended, or null for one of all.
    `watch` is the progress of `serve --watch`. It is null without that flag, and for a user's token.
    `agents` has the names that the caller may give `session.prompt`.
    `transcriptImport` is the progress of `transcript.import`. It is null for a caller who may not use that method.
    `scope` is the highest that the caller's token has, or `operator` for the shared token.
    """
    gateway, index, prefix = call.gateway, call.gateway.index, call.caller.scope
    model = gateway.settings.model.name if gateway.settings.model else None
    counts = await index.count(prefix), gateway.actors.count(prefix), index.pending(prefix)
    pending_rows, unfinished = index.pending(prefix, listings=True), await unfinished_redactions(gateway.store, prefix)
    watch = gateway.watch_status if call.caller.owner is None else None  # It names the operator's files.
    agents = [agent.name for agent in agents_for(gateway.settings, prefix)]
    importing = transcripts.status if (transcripts := gateway.transcripts_for(call.caller)) else None
    access = str(call.caller.access)
    return Status(VERSION, *counts, pending_rows, model, unfinished, watch, agents, importing, access)


@method("session.verify", needs=READ, queued=True, read_only=True)
def verify_session(call: Call, params: OfSession) -> Awaitable[Verified]:
    """Read a whole log, checking every checksum and event, and that it was not cut short. It writes nothing.

    `badAttachments` has the first 1,000 of its attachments that are missing, or whose bytes have changed. They are no
    `problem` of the log. Uploading the same bytes again heals one.
    """
    log = call.post(params.session_id, partial(verify, named=(named := NamedAttachments())))
    return with_attachments(log, named, call.gateway.store.blobs, call.caller.scope)


@method("session.repair", needs=WRITE, queued=True)
def repair_session(call: Call, params: OfSession) -> Awaitable[Repaired]:
    """Keep a damaged log aside, and make a new one of all that can be saved. A sound log is left alone.

    Bad stretches are filled from the index, or else from what still decodes. `lost` describes each one.
    """
    return call.post(params.session_id, partial(repair, call.caller.owner))


@method("session.compact", needs=WRITE, queued=True)
def compact_session(call: Call, params: CompactParams) -> Awaitable[Compacted]:
    """Repack an idle log into large frames now. Its events, and cursors into it, stay the same.

    With `upgrade`, a log of format version 1 is first stored again in the present format, which stores each thing once.
    Its events stay the same, but its cursors and subscriptions end.
    """
    return call.post(params.session_id, partial(compact, upgrade=params.upgrade))


@method("gateway.reindex", needs=WRITE)
async def reindex(call: Call, params: NoParams) -> Status:
    """Make the list, history and search indexes again from the logs. It is done when `pending` is 0.

    The shared token does this for every user's sessions, and a user's token for their own.
    """
    await call.gateway.index.rebuild(call.caller.scope)
    return await status(call, params)


@method("gateway.stats", needs=READ, read_only=True)
async def stats(call: Call, params: StatsParams) -> Stats:
    """Bytes on disk, and the largest sessions. A session's `bytes` leaves out attachments, which sessions share."""
    index, scope = call.gateway.index, call.caller.scope
    usage, largest = await call.gateway.store.usage(scope, params.limit), []
    for name, size in usage.largest:
        if listing := await index.listing(name):
            largest.append(SessionSize(listing.id, listing.title, size))
    sizes = usage.log_bytes, await index.size(scope), usage.trash_bytes, usage.aside_bytes
    return Stats(usage.sessions, *sizes, largest, *await call.gateway.store.blobs.usage(scope))
