"""Making a session."""

from collections.abc import Callable

from msgspec import UNSET

from gateway.sessions.commit import Commit
from gateway.sessions.labels import check_labels
from gateway.sessions.summary import OneSession
from gateway.sessions.writer import Writer
from persistence.errors import Conflict
from persistence.schema.events import SessionUpdate
from persistence.schema.header import Header, new_header
from persistence.schema.messages import new_id
from persistence.schema.shapes import Id, Object, Shape, Time, Title, now_ms
from projections.workspaces import workspace_of


class NewSession(Shape, kw_only=True):
    session_id: Id | None = None
    cwd: str | None = None
    title: Title | None = None
    meta: Object | None = None
    created_at: Time | None = None
    parent_session_id: Id | None = None

    def header(self, owner: str | None) -> Header:
        check_labels(SessionUpdate(cwd=self.cwd))
        created_at = now_ms() if self.created_at is None else self.created_at
        return new_header(self.session_id or new_id(), created_at, self.cwd, self.parent_session_id, owner)

    def add_labels(self, commit: Commit) -> None:
        if self.title or self.meta:
            commit.add(SessionUpdate(title=self.title or UNSET, meta=self.meta or UNSET))


async def create(new: NewSession, header: Header, writer: Writer) -> OneSession:
    await create_or_match(header, writer, new.add_labels)
    return OneSession(await writer.summary())


async def create_or_match(header: Header, writer: Writer, decide: Callable[[Commit], None]) -> bool:
    """True if the session is new, in which case `decide` has made its first commit."""
    if writer.state is None and await writer.create(header, decide):
        return True
    state = writer.writable()
    workspaces = [workspace_of(cwd) for cwd in (state.header.cwd, state.listing.cwd) if cwd is not None]
    if header.cwd is not None and workspace_of(header.cwd) not in workspaces:
        raise Conflict(f"session {header.id!r} already exists, with the cwd {state.listing.cwd!r}")
    await state.log.sync()  # This may be a retry of a create that was not made durable.
    return False
