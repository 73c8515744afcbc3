"""JSON-RPC's own errors, and the reply that any error becomes."""

import logging
from typing import Any

from persistence.errors import SessionError
from persistence.schema.events import encode

logger = logging.getLogger(__name__)


class ParseError(SessionError):
    kind, code = "parse_error", -32700


class InvalidRequest(SessionError):
    kind, code = "invalid_request", -32600


def error_reply(id: Any, error: Exception) -> bytes:
    if not isinstance(error, SessionError):
        logger.error("A call failed", exc_info=error)
        error = SessionError(f"internal error ({type(error).__name__}); the gateway's log has the details")
    # A cause may quote a file name that is not valid Unicode.
    message = str(error)[:2000].encode(errors="replace").decode()
    return encode(
        {"jsonrpc": "2.0", "id": id, "error": {"code": error.code, "message": message, "data": {"kind": error.kind}}}
    )
