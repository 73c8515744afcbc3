"""Checking a whole log against its checksums, the schema, and what the index knows of it, and its attachments."""

from collections.abc import Awaitable
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from gateway.sessions.named_attachments import NamedAttachments
from gateway.sessions.remembered import find_cut
from gateway.sessions.writer import Writer
from persistence.blobs import BlobStore, check_blob
from persistence.errors import Damaged, StorageError, Unreadable
from persistence.schema.attachments import link_to
from persistence.schema.shapes import Shape
from persistence.store import START

_MOST_BAD_ATTACHMENTS = 1000


class Problem(Shape):
    kind: str
    cause: str


class BadAttachment(Shape):
    url: str
    kind: Literal["missing", "damaged"]


class Verified(Shape):
    events: int
    bytes: int
    torn_bytes: int
    problem: Problem | None
    bad_attachments: list[BadAttachment]


async def verify(writer: Writer, named: NamedAttachments | None = None) -> Verified:
    """Check the log alone. The attachments that it names are added to `named`."""
    state = writer.readable()
    (file,) = await writer.store.locate([writer.name])
    events, end, problem = 0, START, None
    try:
        async for batch in state.log.read(to_end_of_file=True):
            events, end = events + len(batch.events), batch.end or end
            if named:
                named.add(batch.events)
    except Unreadable as error:
        problem = Problem(error.kind, str(error))
    # The index may have been made from bytes that have since decayed or been cut off, or a fault may have cleared.
    if (problem and problem.cause) != (state.fault and state.fault.cause) or (not problem and end.seq < state.seq):
        writer.index.recheck(state.log, from_scratch=True)
        writer.unload()
        await writer.load()
    # A cache that is locked must not keep logs from being checked.
    with suppress(StorageError):
        if not problem and (cut := await find_cut(writer.index, writer.readable().log, end.seq)):
            problem = Problem(cut.kind, str(cut))
    torn = file.size - end.offset if file and not problem else 0
    return Verified(events, file.size if file else state.log.size, torn, problem, [])


async def with_attachments(log: Awaitable[Verified], named: NamedAttachments, blobs: BlobStore, scope: str) -> Verified:
    """This runs outside the session's actor, so that writes need not wait while large attachments are read."""
    verified, bad = await log, list[BadAttachment]()
    for digest in sorted(named.digests):
        if isinstance(fault := await check_blob(blobs, scope, digest), Damaged):
            bad.append(BadAttachment(link_to(digest), "damaged"))
        elif fault and digest in named.needed:
            bad.append(BadAttachment(link_to(digest), "missing"))
    return replace(verified, bad_attachments=bad[:_MOST_BAD_ATTACHMENTS])
