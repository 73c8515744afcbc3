"""An exception for each kind of error."""

from typing import Any


class GatewayError(Exception):
    """The base of them all, and what a kind unknown to this release is raised as."""

    kind = "error"


class ParseError(GatewayError):
    """The request was not JSON."""

    kind = "parse_error"


class InvalidRequest(GatewayError):
    """The call was malformed."""

    kind = "invalid_request"


class MethodNotFound(GatewayError):
    """This gateway has no such method."""

    kind = "method_not_found"


class InvalidParams(GatewayError):
    """A value is wrong or too large. Nothing was written."""

    kind = "invalid_params"


class InternalError(GatewayError):
    """A bug in the gateway. Its stderr has the details."""

    kind = "internal"


class NotFound(GatewayError):
    """The session, message or attachment does not exist."""

    kind = "not_found"


class Conflict(GatewayError):
    """A guard failed, an id is taken, or a cursor does not fit this log."""

    kind = "conflict"


class TurnOpen(GatewayError):
    """The call needs an idle session."""

    kind = "turn_open"


class TurnClosed(GatewayError):
    """The turn is over: stop producing output."""

    kind = "turn_closed"


class Damaged(GatewayError):
    """The log cannot be read to its end, or an attachment does not match its hash."""

    kind = "damaged"


class Unsupported(GatewayError):
    """The log needs a newer gateway."""

    kind = "unsupported"


class StorageError(GatewayError):
    """The gateway's disk failed or is full."""

    kind = "storage"


class Overloaded(GatewayError):
    """The gateway is too busy, or is stopping."""

    kind = "overloaded"


class Forbidden(GatewayError):
    """The token is good, but its scope does not allow this."""

    kind = "forbidden"


class Unauthorized(GatewayError):
    """The gateway refused the token or the host name."""

    kind = "unauthorized"


class Unreachable(GatewayError):
    """No gateway answered."""

    kind = "unreachable"


class OutcomeUnknown(Unreachable):
    """A write was sent but not answered, so it may or may not have taken effect."""

    kind = "outcome_unknown"


class Closed(GatewayError):
    """The client was closed."""

    kind = "closed"


TEMPORARY_ERRORS = (Unreachable, StorageError, Overloaded)
_BY_KIND = {error.kind: error for error in GatewayError.__subclasses__()}


def error_of(kind: str, message: str) -> GatewayError:
    error = _BY_KIND.get(kind, GatewayError)(message)
    error.kind = kind
    return error


def result_of(reply: dict[str, Any]) -> Any:
    if error := reply.get("error"):
        raise error_of(error.get("data", {}).get("kind", "internal"), error["message"])
    return reply["result"]
