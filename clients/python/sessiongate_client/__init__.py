"""The asyncio client of sessiongate. The shapes of messages, events and results are in `sessiongate_client.types`."""

from ._client import Client
from ._errors import (
    Closed,
    Conflict,
    Damaged,
    Forbidden,
    GatewayError,
    InternalError,
    InvalidParams,
    InvalidRequest,
    MethodNotFound,
    NotFound,
    OutcomeUnknown,
    Overloaded,
    ParseError,
    StorageError,
    TurnClosed,
    TurnOpen,
    Unauthorized,
    Unreachable,
    Unsupported,
)
from ._turn import Turn

__all__ = [
    "Client",
    "Closed",
    "Conflict",
    "Damaged",
    "Forbidden",
    "GatewayError",
    "InternalError",
    "InvalidParams",
    "InvalidRequest",
    "MethodNotFound",
    "NotFound",
    "OutcomeUnknown",
    "Overloaded",
    "ParseError",
    "StorageError",
    "Turn",
    "TurnClosed",
    "TurnOpen",
    "Unauthorized",
    "Unreachable",
    "Unsupported",
]
