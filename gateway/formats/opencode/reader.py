"""Recognises opencode's database, and the session files of its versions before 1.2."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from gateway.formats.errors import SourceError
from gateway.formats.opencode import json_files
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Transcript

if TYPE_CHECKING:
    from gateway.formats.opencode.database import Database

_SQLITE = b"SQLite format 3\0"


def recognises(file: SourceFile) -> bool:
    if not file.head.startswith(_SQLITE):
        return bool(json_files.session_in(file))
    try:
        with _opened(file) as database:
            return database.is_opencodes()
    except SourceError:  # If it is opencode's, then reading it will report the damage.
        return file.path.name.startswith("opencode")


def read(file: SourceFile) -> Iterator[Transcript]:
    if not (session := json_files.session_in(file)):
        with _opened(file) as database:
            yield from database.transcripts()
    elif not _was_migrated(file, session["id"]):
        yield json_files.transcript(file, session)


def _was_migrated(file: SourceFile, session_id: str) -> bool:
    """An upgrade copies the sessions into the database, and leaves their files to grow stale."""
    if not (path := json_files.storage_of(file).parent / "opencode.db").is_file():
        return False
    with _opened(SourceFile(path)) as database:
        return database.is_opencodes() and database.has_session(session_id)


def _opened(file: SourceFile) -> "closing[Database]":
    from gateway.formats.opencode.database import Database  # Most imports need not load a second SQLite.

    return closing(Database(file))
