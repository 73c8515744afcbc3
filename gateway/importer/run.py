"""Imports one file, and says what became of it."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

from gateway.formats.detect import read_transcripts
from gateway.formats.errors import SourceError, UnknownFormat
from gateway.formats.sessiongate import format_of
from gateway.formats.sessiongate.stored_log import export_stored_log, needs_its_folder
from gateway.formats.source_file import SourceFile, read_errors
from gateway.formats.steps import Bookmark, Step, Transcript, answer_open_calls
from gateway.importer.destination import Deleted, candidates
from gateway.importer.sender import Diverged, Sender
from gateway.importer.sources import Source
from gateway.remote import Remote, Unreachable
from persistence.errors import Conflict, NotFound, Overloaded, SessionError, StorageError, TurnOpen


@dataclass
class Outcome:
    path: Path
    status: Literal["imported", "unchanged", "skipped", "failed"] = "failed"
    cause: str | None = None
    line: int | None = None
    session_id: str | None = None
    claimed_id: str | None = None  # The transcript's own id, if another session has it.
    messages: int = 0  # How many this run stored, even if it failed afterwards.
    cut_line: int | None = None
    unknown_kinds: Counter[str] = field(default_factory=Counter)
    temporary: bool = False  # The same file may succeed later.


async def import_source(
    gateway: Remote, source: Source, *, again: bool, on_read: Callable[[int], None] | None = None
) -> Outcome | None:
    """Returns None for the other JSON files that tools keep beside transcripts. Raises only Unreachable."""
    outcome = Outcome(source.path)
    lines = SourceFile(source.path, on_read)
    try:
        if source.problem:
            raise SourceError(source.problem)
        if not source.path.is_file():  # A pipe cannot be read twice.
            raise UnknownFormat("not a regular file; save it to one first")
        if format_of(source.path):
            await _import_export(gateway, outcome, again)
        else:
            for transcript in read_transcripts(lines):
                await _import_transcript(gateway, lines, transcript, outcome, again)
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
    except Exception as error:  # One file must not stop the import of the others, whatever it holds.
        outcome.cause, outcome.line = f"{type(error).__name__}: {error}", None
    outcome.cut_line = lines.cut_line
    return outcome


async def upload_export(gateway: Remote, path: Path, *, again: bool) -> tuple[str, int, bool]:
    """Send one of the gateway's own exports or logs, for the gateway to check and store.

    Returns the session's id, the number of messages stored, and whether anything was written.
    """
    with read_errors(), ExitStack() as files:
        file: IO[bytes]
        if await asyncio.to_thread(needs_its_folder, path):
            await export_stored_log(path, file := files.enter_context(tempfile.TemporaryFile()))
            file.seek(0)
        else:
            file = files.enter_context(path.open("rb"))
        async with gateway.transfer("POST", "/import", params={"again": str(again).lower()}, data=file) as response:
            stored = await response.json()
    return stored["sessionId"], stored["messages"], stored["wrote"]


async def _import_export(gateway: Remote, outcome: Outcome, again: bool) -> None:
    try:
        outcome.session_id, outcome.messages, wrote = await upload_export(gateway, outcome.path, again=again)
    except NotFound:
        raise Deleted from None
    outcome.status = "imported" if wrote else "unchanged"


async def _import_transcript(
    gateway: Remote, lines: SourceFile, transcript: Transcript, outcome: Outcome, again: bool
) -> None:
    def steps() -> Iterator[Step]:
        return (step for step in answer_open_calls(transcript.read(None)) if not isinstance(step, Bookmark))

    own_id = outcome.session_id = transcript.header.session_id
    async for peek, created in candidates(gateway, transcript.header, lines.path, again):
        outcome.session_id, outcome.unknown_kinds = peek["session"]["sessionId"], lines.unknown_kinds
        outcome.claimed_id = own_id if outcome.session_id != own_id else None
        sender = Sender(gateway, peek, steps)
        try:
            whole = await sender.send(steps())
        except Diverged:
            continue
        finally:
            outcome.messages = sender.messages
        if whole:
            outcome.status = "imported" if created or sender.wrote else "unchanged"
        else:
            outcome.status, outcome.cause = "skipped", "a longer copy of it was imported already"
        return
    raise Conflict(f"another import is writing session {outcome.session_id!r}")
