"""Methods that take a text out of sessions for good, and that let a client look for one in the trash."""

from typing import Literal

from msgspec import UNSET, Raw, UnsetType

from gateway.access import READ, WRITE
from gateway.core import Gateway
from gateway.rpc.table import Call, Limit, OfSession, Reading, Seq, method
from gateway.sessions.event_pages import read_events
from gateway.sessions.redaction.operation import Redactions
from gateway.sessions.redaction.report import Redacted
from persistence.errors import Conflict, NotFound
from persistence.names import name_of
from persistence.schema.shapes import Natural, Shape, Time
from persistence.store import START, Position
from projections.history import Damage
from projections.paging import make_cursor, read_cursor

# No index knows the way into a deleted log, so a cursor holds its identity, the last seq given, and a Position.
_Cursor = tuple[Literal["trash.events"], str, Seq, tuple[Natural, Seq, Natural]]


class SessionRedactParams(OfSession):
    text: str


class RedactParams(Shape):
    text: str


class TrashedEventsParams(Reading, kw_only=True):
    deleted_at: Time
    limit: Limit = 1000
    cursor: str | None = None


class TrashedEvents(Shape):
    events: list[Raw]
    has_more: bool
    next_cursor: str | None
    damage: Damage | UnsetType = UNSET


def _redactions(gateway: Gateway) -> Redactions:
    return Redactions(gateway.store, gateway.index, gateway.actors, gateway.budget.redactions)


@method("session.redact", needs=WRITE)
async def redact_session(call: Call, params: SessionRedactParams) -> Redacted:
    """Put `[redacted]` in place of a text in a session and its forks, and in their copies in the trash.

    Seqs and versions stay, and followers get `session.closed`. `items` has each log that was rewritten, and `left` each
    place where the text may still be. The text must have at least 4 bytes, and at most 8,192 characters.
    """
    return await _redactions(call.gateway).of_session(call.caller.scope, params.session_id, params.text)


@method("gateway.redact", needs=WRITE)
async def redact_all(call: Call, params: RedactParams) -> Redacted:
    """Do what `session.redact` does for all of the caller's sessions, and remove unused uploads that hold the text."""
    return await _redactions(call.gateway).of_all(call.caller.scope, params.text)


@method("trash.events", needs=READ, read_only=True, errors=[Conflict])
async def trashed_events(call: Call, params: TrashedEventsParams) -> TrashedEvents:
    """What `session.events` gives, for a session in the trash. A cursor from before a redaction is a `conflict`."""
    gateway, scope = call.gateway, call.caller.scope
    async with gateway.budget.log_reads.slot(scope, params.session_id):
        if not (log := await gateway.store.trash.find(name_of(params.session_id, scope), params.deleted_at)):
            raise NotFound(f"no session {params.session_id!r} was moved to the trash at {params.deleted_at}")
        identity = (await log.header()).identity
        _, of_log, after, near = read_cursor(params.cursor, _Cursor) if params.cursor else ("", identity, -1, START)
        if of_log != identity:
            raise Conflict("the log has been rewritten since this cursor was given; start again")
        attachments = call.attachments(log, params.attachments)
        page = await read_events(gateway.index, log, attachments, after, params.limit, Position(*near))
    cursor = make_cursor("trash.events", identity, after + len(page.lines), page.near) if page.has_more else None
    return TrashedEvents(
        list(map(Raw, page.lines)), page.has_more, cursor, Damage.of(page.fault) if page.fault else UNSET
    )
