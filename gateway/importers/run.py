"""Imports files and folders, and says what became of each file."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gateway.importers.formats import UnknownFormat, find_transcripts, read_transcript
from gateway.importers.lines import JsonLines
from gateway.importers.sender import Gateway, Sender
from gateway.importers.steps import Header, Json, SourceError, answer_open_calls
from persistence.errors import NotFound, SessionError, TurnOpen

_IDENTITY = ("tool", "sessionId", "createdAt")  # Not the path: a file that was moved is still the same source.


@dataclass
class Outcome:
    path: Path
    status: Literal["imported", "unchanged", "skipped", "failed"] = "failed"
    cause: str | None = None
    line: int | None = None
    session_id: str | None = None
    messages: int = 0  # Stored by this run, also when it then failed.
    cut_line: int | None = None
    unknown_kinds: Counter[str] = field(default_factory=Counter)


async def import_paths(gateway: Gateway, paths: Iterable[Path]) -> AsyncIterator[Outcome]:
    """One outcome for each file. A bad file stops nothing else."""
    for path in paths:
        if not os.path.isdir(path):
            yield await _import_file(gateway, path, named=True)
            continue
        unreadable: list[OSError] = []
        files = list(find_transcripts(path, unreadable.append))
        for error in unreadable:
            yield Outcome(Path(error.filename), cause=error.strerror)
        if not files and not unreadable:
            yield Outcome(path, cause="the folder holds no .jsonl or .jsonl.zstd file")
        for file in files:
            yield await _import_file(gateway, file, named=False)


async def _import_file(gateway: Gateway, path: Path, *, named: bool) -> Outcome:
    outcome = Outcome(path)
    lines = JsonLines(path)
    sender = None
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe cannot be read twice.
            raise UnknownFormat("not a regular file; save it to one first")
        transcript = read_transcript(lines)
        outcome.session_id, outcome.unknown_kinds = transcript.header.session_id, transcript.unknown_kinds
        peek, created = await _claim_session(gateway, transcript.header, path)
        sender = Sender(gateway, peek)
        if await sender.send(answer_open_calls(transcript.steps)):
            outcome.status = "imported" if created or sender.wrote else "unchanged"
        else:
            outcome.status, outcome.cause = "skipped", "a longer copy of it was imported already"
    except UnknownFormat as error:
        # A folder may hold anything, but a file that was asked for by name was meant to be imported.
        outcome.status, outcome.cause = "failed" if named else "skipped", str(error)
    except SourceError as error:
        outcome.cause, outcome.line = str(error), error.line
    except TurnOpen:
        outcome.cause = f"session {outcome.session_id!r} has a turn running here; import it again once that ends"
    except SessionError as error:
        outcome.cause = str(error)
    outcome.messages = sender.messages if sender else 0
    outcome.cut_line = lines.cut_line
    return outcome


async def _claim_session(gateway: Gateway, header: Header, path: Path) -> tuple[Json, bool]:
    """The state of the transcript's session, and whether it had to be made."""
    session_id = header.session_id
    source = {
        "tool": header.tool,
        "version": header.version,
        "sessionId": session_id,
        "createdAt": header.created_at,
        "path": os.fsencode(path.absolute()).decode(errors="replace"),
    }
    try:
        peek = await gateway.call("session.peek", sessionId=session_id)
    except NotFound:
        peek = None
    # An empty log with the source's own creation time is a run that was killed between its first two writes.
    if peek is None or (peek["seq"] == -1 and peek["session"]["createdAt"] == header.created_at):
        optional = {"cwd": header.cwd, "parentSessionId": header.parent_id}
        await gateway.call(
            "session.import",
            sessionId=session_id,
            source=source,
            messages=[],
            createdAt=header.created_at,
            **{name: value for name, value in optional.items() if value},
        )
        return await gateway.call("session.peek", sessionId=session_id), True
    stored = peek["projections"].get("importSource") or {}
    if any(stored.get(key) != source[key] for key in _IDENTITY):
        raise SourceError(
            f"session {session_id!r} exists and did not come from this transcript; "
            "it is kept, so import this file into another data folder"
        )
    return peek, False
