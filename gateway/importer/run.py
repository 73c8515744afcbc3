"""Imports files and folders, and says what became of each file."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gateway.formats.detect import UnknownFormat, find_transcripts, read_transcript
from gateway.formats.json_lines import JsonLines
from gateway.formats.steps import SourceError, answer_open_calls
from gateway.importer import own_export
from gateway.importer.destination import Deleted, sessions_for
from gateway.importer.sender import Diverged, Sender
from gateway.remote import Remote, Unreachable
from persistence.errors import Conflict, NotFound, Overloaded, SessionError, StorageError, TurnOpen


@dataclass(frozen=True, order=True)
class Source:
    """A file as it was when it was found. It is equal to a later one if the file has not changed."""

    modified: int
    path: Path
    size: int = 0
    named: bool = False  # Asked for by name, and not found in a folder.
    problem: str = ""


@dataclass
class Outcome:
    path: Path
    status: Literal["imported", "unchanged", "skipped", "failed"] = "failed"
    cause: str | None = None
    line: int | None = None
    session_id: str | None = None
    claimed_id: str | None = None  # The transcript's own id, if another session has it.
    messages: int = 0  # Stored by this run, also when it then failed.
    cut_line: int | None = None
    unknown_kinds: Counter[str] = field(default_factory=Counter)
    temporary: bool = False  # The same file may succeed later.


def find_sources(paths: Iterable[Path], *, may_be_empty: bool = False) -> list[Source]:
    """The files to import, each once, oldest first."""
    found: dict[Path, Source] = {}

    def unreadable(error: OSError) -> None:
        path = Path(error.filename)
        found[path] = Source(0, path, problem=error.strerror or str(error))

    for path in paths:
        named = not os.path.isdir(path)
        files = [path] if named else list(find_transcripts(path, unreadable))
        if not files and not may_be_empty:
            found.setdefault(path, Source(0, path, problem="the folder holds no .json, .jsonl or .jsonl.zstd file"))
        for file in files:
            try:
                status = file.stat()
            except OSError as error:
                unreadable(error)
            else:
                found[file] = Source(status.st_mtime_ns, file, status.st_size, named)
    return sorted(found.values())


async def import_paths(gateway: Remote, paths: Iterable[Path], *, again: bool = False) -> AsyncIterator[Outcome]:
    for source in find_sources(paths):
        if outcome := await import_source(gateway, source, again=again):
            yield outcome


async def import_source(
    gateway: Remote, source: Source, *, again: bool, on_read: Callable[[int], None] | None = None
) -> Outcome | None:
    """Raises only if the gateway is out of reach. None for the other JSON files that tools keep beside transcripts."""
    outcome = Outcome(source.path)
    lines = JsonLines(source.path, on_read)
    try:
        if source.problem:
            raise SourceError(source.problem)
        if not source.path.is_file():  # A pipe cannot be read twice.
            raise UnknownFormat("not a regular file; save it to one first")
        if own_export.recognises(source.path):
            await _import_export(gateway, outcome, again)
        else:
            await _import_transcript(gateway, lines, outcome, again)
    except UnknownFormat as error:
        if not source.named and source.path.suffix.lower() == ".json":
            return None
        # A folder may hold anything, but a file that was asked for by name was meant to be imported.
        outcome.status, outcome.cause = "failed" if source.named else "skipped", str(error)
    except Deleted:
        outcome.status, outcome.cause = "skipped", "its session was deleted here; --again imports it anew"
    except SourceError as error:
        outcome.cause, outcome.line = str(error), error.line
    except TurnOpen:
        outcome.cause = f"session {outcome.session_id!r} has a turn running here; import it again once that ends"
        outcome.temporary = True
    except SessionError as error:
        outcome.cause, outcome.temporary = str(error), isinstance(error, Conflict | Overloaded | StorageError)
    except Unreachable:
        raise
    except Exception as error:  # Whatever one file holds, it must not cost the others.
        outcome.cause, outcome.line = f"{type(error).__name__}: {error}", lines.last_line
    outcome.cut_line = lines.cut_line
    return outcome


async def _import_export(gateway: Remote, outcome: Outcome, again: bool) -> None:
    try:
        outcome.session_id, outcome.messages, wrote = await own_export.import_export(gateway, outcome.path, again=again)
    except NotFound:
        raise Deleted from None
    outcome.status = "imported" if wrote else "unchanged"


async def _import_transcript(gateway: Remote, lines: JsonLines, outcome: Outcome, again: bool) -> None:
    transcript = read_transcript(lines)
    own_id = outcome.session_id = transcript.header.session_id
    async for peek, created in sessions_for(gateway, transcript.header, lines.path, again):
        outcome.session_id, outcome.unknown_kinds = peek["session"]["sessionId"], transcript.unknown_kinds
        outcome.claimed_id = own_id if outcome.session_id != own_id else None
        sender = Sender(gateway, peek)
        try:
            whole = await sender.send(answer_open_calls(transcript.steps))
        except Diverged:
            transcript = read_transcript(lines)
            continue
        finally:
            outcome.messages = sender.messages
        if whole:
            outcome.status = "imported" if created or sender.wrote else "unchanged"
        else:
            outcome.status, outcome.cause = "skipped", "a longer copy of it was imported already"
        return
    raise Conflict(f"another import is writing session {outcome.session_id!r}")
