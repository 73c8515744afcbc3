"""Subagents that no session leads to. A list that leaves out subagents would otherwise hide their conversations."""

from typing import Literal

from gateway.sessions.cold_list import ColdList, SessionList
from gateway.sessions.labels import unbounded_size
from persistence.names import name_of
from persistence.schema.shapes import Time
from projections.filters import ARCHIVED, SUBAGENTS
from projections.index import SessionIndex
from projections.paging import count_fitting, make_cursor, read_cursor

_LOOKED_AT = 500  # subagents in one call

_Cursor = tuple[Literal["orphans"], Time, str]


async def list_orphans(
    index: SessionIndex, cold_list: ColdList, scope: str, limit: int, cursor: str | None
) -> SessionList:
    after = None if cursor is None else read_cursor(cursor, _Cursor)[1:]
    found = await index.list(scope, {SUBAGENTS: True, ARCHIVED: False}, after, _LOOKED_AT + 1)
    subagents = found[:_LOOKED_AT]
    parents = await index.not_blank({name_of(one.parent, scope) for one in subagents if one.parent})
    orphans = [one for one in subagents if not (one.parent and name_of(one.parent, scope) in parents)]
    taken = orphans[: count_fitting(map(unbounded_size, orphans), limit)]
    last = taken[-1] if len(taken) < len(orphans) else subagents[-1] if len(subagents) < len(found) else None
    more = make_cursor("orphans", *last.order) if last else None
    summaries = [await cold_list.summary(name_of(one.id, scope)) for one in taken]
    return SessionList(list(filter(None, summaries)), more, index.pending(scope))
