"""The folders that sessions belong to."""

from typing import Literal

from persistence.schema.shapes import Shape, Time
from projections.index import SessionIndex
from projections.paging import count_fitting, make_cursor, read_cursor
from projections.workspaces import usual_spelling

_Cursor = tuple[Literal["workspaces"], Time, str]


class Workspace(Shape):
    cwd: str
    count: int
    updated_at: int


class WorkspaceList(Shape):
    items: list[Workspace]
    next_cursor: str | None


async def list_workspaces(
    index: SessionIndex, scope: str, archived: bool, limit: int, cursor: str | None
) -> WorkspaceList:
    after = None if cursor is None else read_cursor(cursor, _Cursor)[1:]
    found = await index.workspaces(scope, archived, after, limit + 1)
    items = [Workspace(usual_spelling(latest.cwd or ""), count, latest.updated_at) for latest, count in found]
    taken = count_fitting((len(item.cwd) for item in items), limit)
    more = make_cursor("workspaces", *found[taken - 1][0].order) if taken < len(found) else None
    return WorkspaceList(items[:taken], more)
