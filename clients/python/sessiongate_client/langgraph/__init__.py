"""A checkpointer for LangGraph, kept in a gateway. `_layout.py` says how a thread is stored."""

from ._saver import GatewaySaver

__all__ = ["GatewaySaver"]
