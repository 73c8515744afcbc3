"""Setting a session's title and other labels."""

from functools import partial

from msgspec.structs import replace

from gateway.sessions.commit import Commit
from gateway.sessions.labels import read_meta
from gateway.sessions.read_first import MustRead, commit_after_reading
from gateway.sessions.state import SessionState
from gateway.sessions.summary import OneSession
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.schema.events import SessionUpdate
from persistence.schema.shapes import Object, merged
from projections.folds.labels import LABELS, LargeMeta


async def update(data: SessionUpdate, meta_changes: Object, writer: Writer) -> OneSession:
    if meta_changes:
        await _merge_meta(data, meta_changes, writer)
    else:
        await writer.commit(Write(lambda commit: None if data == SessionUpdate() else commit.add(data)))
    return OneSession(await writer.summary())


async def _merge_meta(data: SessionUpdate, changes: Object, writer: Writer) -> None:
    """The event holds the whole merged `meta`, so readers take it as any other update."""

    async def read(state: SessionState) -> Write:
        listing = state.listing  # A large `meta` is only in the log.
        return Write(partial(merge, listing.large_meta, await read_meta(listing, state.log, writer.index)))

    def merge(large: LargeMeta | None, old: Object, commit: Commit) -> None:
        labels = LABELS.of(commit.states)
        if labels.large_meta and labels.large_meta != large:
            raise MustRead
        commit.add(replace(data, meta=merged(old if labels.large_meta else labels.meta or {}, changes)))

    await commit_after_reading(read, writer)
