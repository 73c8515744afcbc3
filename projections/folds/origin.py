"""Which tool a session came from, and how it is related to its parent."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from persistence.schema.events import Event, LegacyImport, SessionUpdate, TurnStart
from persistence.schema.header import Header
from persistence.schema.shapes import Id
from projections.registry import Unit

ORIGIN_EVENT = "x-origin"

Relation = Literal["fork", "subagent"]


class Declared(msgspec.Struct, frozen=True, rename="camel"):
    """The data of an `x-origin` event. It names its session, because a fork copies the event."""

    session_id: Id
    tool: Id | None = None
    relation: Relation | None = None
    parent_session_id: Id | UnsetType | None = UNSET


class Origin(msgspec.Struct, frozen=True, array_like=True):
    began_at: int | None = None  # the time of the first event that this unit saw
    source_tool: str | None = None
    declared_tool: str | None = None
    declared: Declared | None = None

    @property
    def tool(self) -> str | None:
        return self.declared_tool or self.source_tool

    def parent_and_relation(self, header: Header) -> tuple[str | None, Relation | None]:
        parent, declared = header.parent_session, self.declared
        if declared and declared.session_id == header.id:
            return parent if declared.parent_session_id is UNSET else declared.parent_session_id, declared.relation
        # A fork's events are copies, and so are older than its header. That also finds the forks of earlier releases.
        is_copy = self.began_at is not None and self.began_at < header.created_at
        return parent, "fork" if parent and is_copy else None


def _fold(state: Origin, event: Event) -> Origin:
    if state.began_at is None:
        state = replace(state, began_at=event.time)
    try:
        if event.type == LegacyImport.TYPE:
            return replace(state, source_tool=msgspec.convert(event.data.source.get("tool"), Id))
        if event.type == ORIGIN_EVENT:
            declared = msgspec.convert(event.data, Declared)
            if declared.parent_session_id != declared.session_id:
                return replace(state, declared_tool=declared.tool or state.declared_tool, declared=declared)
    except msgspec.ValidationError:  # Any application can write these events, with any data.
        pass
    return state


ORIGIN_TYPES = {TurnStart.TYPE, SessionUpdate.TYPE, LegacyImport.TYPE, ORIGIN_EVENT}
ORIGIN = Unit("sessionOrigin", 1, Origin(), _fold, Origin, ORIGIN_TYPES, None)
