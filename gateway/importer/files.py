"""Reads one file, imports each conversation in it, and says what became of them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from gateway.data_folder import CannotServe
from gateway.formats.detect import read_transcripts
from gateway.formats.errors import TOO_DEEP, SourceError, UnknownFormat
from gateway.formats.sessiongate import format_of
from gateway.formats.source_file import SourceFile
from gateway.importer.destination import Deleted
from gateway.importer.exports import upload_export
from gateway.importer.ledger import stamp_of_transcript
from gateway.importer.outcome import Outcome
from gateway.importer.reading import Reading
from gateway.importer.sources import Source
from gateway.importer.transcripts import import_transcript
from gateway.remote import Remote, Unreachable
from persistence.errors import Conflict, Damaged, NotFound, Overloaded, SessionError, StorageError, TurnOpen

# Two files may hold one conversation, so they take turns at its session.
_LOCKS: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def import_file(
    connect: Callable[[], Awaitable[Remote]],
    source: Source,
    file: SourceFile,
    recall: Callable[[str], Outcome | None],
    *,
    again: bool,
) -> AsyncIterator[tuple[Outcome, str]]:
    """Yields each outcome with its conversation's stamp. `recall` gives the outcome for a stamp that is not new.

    The other files that tools keep beside their transcripts have no outcome. It raises only if it gets no gateway.
    """
    of_file = Outcome(source.path, "unchanged")
    with _reported(of_file, source):
        if source.problem:
            raise SourceError(source.problem)
        if not source.path.is_file():  # A pipe cannot be read twice.
            raise UnknownFormat("not a regular file; save it to one first")
        if format_of(source.path):
            await _import_export(await connect(), of_file, again)
        else:
            for transcript in read_transcripts(file):
                header, stamp = transcript.header, stamp_of_transcript(transcript)
                if not (outcome := recall(stamp)):
                    gateway, outcome = await connect(), Outcome(source.path)
                    async with _LOCKS.setdefault(header.session_id, asyncio.Lock()):
                        with _reported(outcome, source):
                            reading = Reading(file, transcript, source.modified // 1_000_000)
                            await import_transcript(gateway, reading, outcome, again=again)
                    _take_notes(outcome, file)
                yield outcome, stamp
    if file.bad_lines and not of_file.cause:
        of_file.status, of_file.cause = "skipped", "a part of it could not be read"
    if of_file.session_id or of_file.cause:
        _take_notes(of_file, file)
        yield of_file, ""


async def _import_export(gateway: Remote, outcome: Outcome, again: bool) -> None:
    try:
        outcome.session_id, outcome.messages, wrote = await upload_export(gateway, outcome.path, again=again)
    except NotFound:
        raise Deleted from None
    peek = await gateway.call("session.peek", sessionId=outcome.session_id)
    outcome.status, outcome.log_id, outcome.seq = "imported" if wrote else "unchanged", peek["logId"], peek["seq"]


def _take_notes(outcome: Outcome, file: SourceFile) -> None:
    outcome.bad_lines, outcome.cut_line = dict(sorted(file.bad_lines.items())), file.cut_line
    outcome.unknown_kinds = Counter(file.unknown_kinds)
    file.bad_lines.clear()
    file.unknown_kinds.clear()


@contextmanager
def _reported(outcome: Outcome, source: Source) -> Iterator[None]:
    """One conversation must not stop the import of the others, whatever it holds."""
    try:
        yield
    except UnknownFormat as error:
        # A folder may hold anything, but a file that was asked for by name was meant to be imported.
        if source.named or ".jsonl" in source.path.name.lower():
            outcome.status, outcome.cause = "failed" if source.named else "skipped", str(error)
    except Deleted:
        outcome.status, outcome.cause = "skipped", "its session was deleted here; --again imports it anew"
        outcome.log_id, outcome.seq = "", -1
    except (Unreachable, CannotServe):
        raise
    except Exception as error:
        outcome.status, outcome.cause = "failed", _cause(error, outcome)
        outcome.line = error.line if isinstance(error, SourceError) else None
        outcome.temporary = isinstance(error, TurnOpen | Conflict | Damaged | Overloaded | StorageError)


def _cause(error: Exception, outcome: Outcome) -> str:
    if isinstance(error, TurnOpen):
        return f"session {outcome.session_id!r} has a turn running here; import it again once that ends"
    if isinstance(error, Damaged):
        return f"session {outcome.session_id!r} is damaged, so run `sessiongate repair` and import again: {error}"
    if isinstance(error, RecursionError):
        return TOO_DEEP
    return str(error) if isinstance(error, SessionError) else f"{type(error).__name__}: {error}"
