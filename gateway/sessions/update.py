"""Setting a session's title and other labels."""

from functools import partial

from msgspec.structs import replace

from gateway.sessions.commit import Commit
from gateway.sessions.labels import read_meta
from gateway.sessions.state import SessionState
from gateway.sessions.summary import OneSession
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.errors import Overloaded
from persistence.schema.events import SessionUpdate
from persistence.schema.shapes import Object, merged
from projections.folds.labels import LABELS, LargeMeta

_ATTEMPTS = 100


async def update(data: SessionUpdate, meta_changes: Object, writer: Writer) -> OneSession:
    if meta_changes:
        await _merge_meta(data, meta_changes, writer)
    else:
        await writer.commit(Write(lambda commit: None if data == SessionUpdate() else commit.add(data)))
    return OneSession(await writer.summary())


async def _merge_meta(data: SessionUpdate, changes: Object, writer: Writer) -> None:
    """The event holds the whole merged `meta`, so readers take it as any other update.

    A commit does no I/O, so a large `meta`, which is only in the log, is read first.
    """

    def merge(state: SessionState, large: LargeMeta | None, read: Object, commit: Commit) -> bool:
        labels = LABELS.of(commit.states)
        if labels.large_meta and (writer.state is not state or labels.large_meta != large):
            return False  # Another replica has set or redacted it since it was read.
        commit.add(replace(data, meta=merged(read if labels.large_meta else labels.meta or {}, changes)))
        return True

    for _ in range(_ATTEMPTS):
        listing = (state := writer.writable()).listing
        read = await read_meta(listing, state.log, writer.index)
        if await writer.commit(Write(partial(merge, state, listing.large_meta, read))):
            return
    raise Overloaded(f"other replicas keep writing to session {writer.session_id!r} first; try again shortly")
