"""The errors that a caller can be given: one class for each `kind` of the API."""

from typing import ClassVar


class SessionError(Exception):
    """A refusal or failure whose message names the cause."""

    kind: ClassVar[str] = "internal"
    code: ClassVar[int] = -32603


class MethodNotFound(SessionError):
    kind, code = "method_not_found", -32601


class InvalidParams(SessionError):
    kind, code = "invalid_params", -32602


class NotFound(SessionError):
    kind, code = "not_found", -32001


class Gone(NotFound):
    """The log was deleted or replaced while it was being read."""


class Conflict(SessionError):
    kind, code = "conflict", -32002


class TurnOpen(SessionError):
    kind, code = "turn_open", -32003


class TurnClosed(SessionError):
    kind, code = "turn_closed", -32004


class Unreadable(SessionError):
    """A log cannot be read past some point."""


class Damaged(Unreadable):
    kind, code = "damaged", -32005


class Unsupported(Unreadable):
    """The log was written by a newer release. Nothing is wrong with it."""

    kind, code = "unsupported", -32006


class NewerFormat(Unsupported):
    """The log's header has a later format version, so that none of its events can be read."""


class StorageError(SessionError):
    kind, code = "storage", -32007


class Overloaded(SessionError):
    kind, code = "overloaded", -32008


class Forbidden(SessionError):
    kind, code = "forbidden", -32009


_SENT = InvalidParams, NotFound, Conflict, TurnOpen, TurnClosed, Damaged, Unsupported, StorageError, Overloaded
BY_KIND: dict[str, type[SessionError]] = {error.kind: error for error in (MethodNotFound, *_SENT, Forbidden)}
