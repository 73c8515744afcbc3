"""Deciding what each log needs. There is no record of progress: the target itself shows what is left to do."""

import hashlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress

import msgspec

from gateway.migration.blobs import BlobCopier
from gateway.migration.ends import End
from gateway.sessions.named_attachments import NamedAttachments
from persistence.errors import Conflict, Damaged, SessionError, StorageError, Unreadable
from persistence.names import id_of, scope_of_name
from persistence.schema.events import encode
from persistence.schema.header import Header
from persistence.schema.lines import encode_stored
from persistence.store import START, Batch, Log, NewBatch, Position
from persistence.streams import commits_of, events_of, in_batches
from projections.folds import BUILT_IN
from projections.folds.history_counts import WholeLog
from projections.listing import listing_from_states


class Problem(msgspec.Struct, rename="camel"):
    session_id: str
    owner: str | None
    deleted_at: int | None
    kind: str
    cause: str


class Outcome(msgspec.Struct, rename="camel"):
    copied: int = 0
    updated: int = 0
    skipped: int = 0
    receipts: int = 0
    problems: list[Problem] = []
    attachments: int = 0
    bad_attachments: list[Problem] = []  # Their sessions were copied without them.


async def has_owner(source: End, scope: str) -> bool:
    return bool(await source.store.logs(scope) or await _digests(source, scope) or await _receipts(source, scope))


async def migrate(source: End, target: End, scope: str | None, show_progress: Callable[[float], None]) -> Outcome:
    """Copy what the owner with this scope has, or with None what everyone has."""
    # Receipts are listed first, or an import made meanwhile could have its receipt copied without its session.
    receipts = await _receipts(source, scope) - await _receipts(target, scope)
    logs, outcome = await source.store.logs(scope), Outcome(receipts=len(receipts))
    in_source = {(log.name, log.deleted_at) for log in logs}
    in_target = {(log.name, log.deleted_at): log for log in await target.store.logs(scope)}
    only_in_target: dict[str, list[Log]] = {}
    for key in in_target.keys() - in_source:
        only_in_target.setdefault(key[0], []).append(in_target[key])
    copier = BlobCopier(None if "blobs" in source.lacks else source.store.blobs, target.store.blobs)
    for mark in () if "redactions" in source.lacks else await source.store.redactions.all():
        if scope in (None, scope_of_name(mark)):
            await target.store.redactions.add(mark)
    in_trouble = set[str]()
    for done, log in enumerate(logs):
        show_progress(done / len(logs))
        header = None
        try:
            header = await log.header()
            if header.name != log.name:
                raise Damaged(f"it is stored under the name {log.name!r}, which is another session's")
            header.check_version()
            named = NamedAttachments()
            if not (theirs := in_target.get((log.name, log.deleted_at))):
                await _refuse_if_moved(header, only_in_target.get(log.name, []))
                faults = await _copy(log, header, target, copier, None)
                outcome.copied += 1
            elif end := await _end_if_behind(log, header, theirs, named):
                faults = await _copy(log, header, target, copier, (theirs, end))
                outcome.updated += 1
            else:
                async with copier.copying(log.name, named) as faults:  # An earlier run may have lacked some.
                    outcome.skipped += 1
            outcome.bad_attachments += [_problem(log, header, fault) for fault in faults]
        except SessionError as error:
            outcome.problems.append(_problem(log, header, error))
            in_trouble.add(log.name)
            if isinstance(error, StorageError):  # An outage ends the run, or each log would wait for it in turn.
                await source.check()
                await target.check()
    if scope is None:
        await copier.copy_unused_uploads()
    else:
        await copier.copy_missing(scope, await _digests(source, scope))
        for name in sorted(only_in_target.keys() - in_trouble):
            outcome.problems.append(await _left_over(only_in_target[name][0]))
    outcome.attachments = copier.copied
    if receipts:
        await target.store.receipts.add(receipts)
        if receipts - await _receipts(target, scope):
            raise StorageError("the import receipts did not read back the same")
    return outcome


async def _receipts(end: End, scope: str | None) -> set[str]:
    return await (end.store.receipts.all() if scope is None else end.store.receipts.of_owner(scope))


async def _digests(source: End, scope: str) -> list[str]:
    return [] if "blobs" in source.lacks else await source.store.owners.digests(scope)


async def _left_over(log: Log) -> Problem:
    """An owner who purged a session after an earlier run must not find it again after the move."""
    header = None
    with suppress(Unreadable):
        header = await log.header()
    return _problem(log, header, Conflict("only the target has it, so it may have been purged in the source"))


def _problem(log: Log, header: Header | None, error: SessionError) -> Problem:
    session_id, owner = (header.id, header.owner) if header else (id_of(log.name) or log.name, None)
    return Problem(session_id, owner, log.deleted_at, error.kind, str(error))


async def _copy(
    log: Log, header: Header, target: End, copier: BlobCopier, replacing: tuple[Log, Position] | None
) -> list[SessionError]:
    """The copy is read back and compared before anyone can see it. Returns the faults of its attachments."""
    named = NamedAttachments()
    sent, received, folded = hashlib.sha256(), hashlib.sha256(), WholeLog(BUILT_IN)

    async def batches() -> AsyncIterator[NewBatch]:
        async for batch in in_batches(commits_of(_read_source(log)), join_chunks=header.version > 1):
            sent.update(encode_stored(batch.events))
            for event in batch.events if log.deleted_at is not None else ():  # The trash needs a listing.
                folded.apply(event)
            yield batch

    async with target.store.stage(header, target.prepare_all(header, batches())) as staged:
        async for batch in staged.read():
            received.update(encode_stored(batch.events))
            named.add(batch.events)
        if received.digest() != sent.digest() or await staged.header() != header:
            raise StorageError("the copy did not read back the same")
        async with copier.copying(log.name, named) as faults:
            if log.deleted_at is None:
                await target.store.publish(staged, replacing)
            else:
                listing = listing_from_states(header, folded.states)
                await target.store.trash.put(staged, log.deleted_at, encode(listing))
    return faults


async def _end_if_behind(log: Log, header: Header, theirs: Log, named: NamedAttachments) -> Position | None:
    """Where the target's log ends, if the source has more. Any other difference between them is a Conflict."""
    end = START
    async with aclosing(events_of(_read_source(log))) as wanted, aclosing(_read_target(theirs, header)) as batches:
        async for batch in batches:
            end = batch.end or end
            named.add(batch.events)
            for event in batch.events:
                if not (ours := await anext(wanted, None)):
                    raise Conflict(f"the target has events that the source lacks, from event {event.seq} on")
                if encode(ours) != encode(event):  # They are compared as text, since 1, 1.0 and true are equal here.
                    raise Conflict(f"the target differs from the source at event {event.seq}")
        if not await anext(wanted, None):
            return None
    if log.deleted_at is not None:
        raise Conflict("the target has a shorter log of this session in its trash")
    return end


async def _refuse_if_moved(header: Header, others: list[Log]) -> None:
    """After a delete or restore on one side, copying would double the session or undo the deletion."""
    for other in others:
        with suppress(Unreadable):
            if await other.header() == header:
                where = "list" if other.deleted_at is None else "trash"
                raise Conflict(f"it was deleted or restored on one side only: the target has it in its {where}")


def _read_source(log: Log) -> AsyncGenerator[Batch, None]:
    # A gateway may be serving the source, so the size that the log had when it was listed means nothing.
    return log.read(to_end_of_file=True)


async def _read_target(log: Log, header: Header) -> AsyncGenerator[Batch, None]:
    try:
        if await log.header() != header:
            raise Conflict(
                "the target has another session with this id, or one side has since been repaired or redacted"
            )
        async for batch in log.read():
            yield batch
    except Unreadable as error:
        raise type(error)(f"in the target, {error}") from None
