"""Checking a whole log against its checksums and the schema."""

from gateway.sessions.writer import Writer
from persistence.errors import Unreadable
from persistence.schema.shapes import Shape
from persistence.store import START


class Problem(Shape):
    kind: str
    cause: str


class Verified(Shape):
    events: int
    bytes: int
    torn_bytes: int
    problem: Problem | None


async def verify(writer: Writer) -> Verified:
    state = writer.readable()
    (file,) = await writer.store.locate([writer.name])
    events, end, problem = 0, START, None
    try:
        async for batch in state.log.read(to_end_of_file=True):
            events, end = events + len(batch.events), batch.end or end
    except Unreadable as error:
        problem = Problem(error.kind, str(error))
    # The index may have been made from bytes that have since decayed, or a temporary fault may have cleared.
    if (problem is None) != (state.fault is None):
        writer.index.recheck(state.log, from_scratch=True)
        writer.unload()
        await writer.load()
    torn = file.size - end.offset if file and not problem else 0
    return Verified(events, file.size if file else state.log.size, torn, problem)
