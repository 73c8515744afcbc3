"""sessiongate: a JSON-RPC gateway that keeps AI agents' conversations.

The names here are for running a gateway with projections of your own. All else in the server's packages is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Event", "Gateway", "Settings", "Unit", "listen"]

if TYPE_CHECKING:
    from gateway.core import Gateway
    from gateway.settings import Settings
    from gateway.transport.server import listen
    from persistence.schema.events import Event
    from projections.registry import Unit
else:
    _HOMES = {
        "Event": "persistence.schema.events",
        "Gateway": "gateway.core",
        "Settings": "gateway.settings",
        "Unit": "projections.registry",
        "listen": "gateway.transport.server",
    }

    # Imported on first use, because every command and the Markdown worker load this package and most need no server.
    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
