"""Storing a log's events again in fewer, larger frames, which compress far better than one frame for each chunk."""

from collections.abc import Callable

from gateway.sessions.writer import Writer
from persistence.schema.shapes import Shape
from persistence.store import Log
from persistence.streams import commits_of
from projections.folds.turn import TURN

# A compacted log has to be indexed again, so it is kept only if it is at most this fraction of the old size.
_WORTHWHILE = 0.95


class Compacted(Shape):
    bytes_before: int
    bytes_after: int
    skipped: str | None
    already_compact: bool = False


async def compact(is_followed: Callable[[Log], bool], writer: Writer) -> Compacted:
    """The header stays the same, and so cursors into the session still work."""
    state = writer.writable()
    before = state.log.size
    if TURN.of(state.states).open:
        return Compacted(before, before, "a turn is open")
    if is_followed(state.log):
        return Compacted(before, before, "a client is following it")
    if writer.store.why_not_compact:
        return Compacted(before, before, writer.store.why_not_compact)
    async with writer.stage(state.header, commits_of(state.batches()), compact=True) as staged:
        if staged.size > state.end.offset * _WORTHWHILE:
            return Compacted(before, before, "it is compact already", already_compact=True)
        await writer.publish(staged, replacing=state.end)
    return Compacted(before, staged.size, None)
