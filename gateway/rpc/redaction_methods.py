"""Methods that take a text out of sessions for good."""

from gateway.rpc.table import Call, OfSession, method
from gateway.sessions.redaction.report import Redacted
from persistence.schema.shapes import Shape


class SessionRedactParams(OfSession):
    text: str


class RedactParams(Shape):
    text: str


@method("session.redact")
async def redact_session(call: Call, params: SessionRedactParams) -> Redacted:
    """Put `[redacted]` in place of a text in a session and its forks, and in their copies in the trash.

    Seqs and versions stay, and followers get `session.closed`. `items` has each log that was rewritten, and `left` each
    place where the text may still be. The text must have at least 4 bytes, and at most 16,384 characters.
    """
    return await call.gateway.redactions.of_session(call.caller.scope, params.session_id, params.text)


@method("gateway.redact")
async def redact_all(call: Call, params: RedactParams) -> Redacted:
    """Do what `session.redact` does for all of the caller's sessions, and remove unused uploads that hold the text."""
    return await call.gateway.redactions.of_all(call.caller.scope, params.text)
