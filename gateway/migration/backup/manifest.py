"""The file that marks a folder as a backup, and the checks that keep a backup from overwriting anything else.

Everything here blocks.
"""

import os
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import msgspec

from gateway.data_folder import CannotServe
from gateway.migration.backup.copies import Copy, events_in, examine
from gateway.migration.backup.folder_source import SESSION_FOLDERS, paths_in
from gateway.migration.backup.source import is_attachment, is_log, name_in
from persistence.files.blob_folder import DOUBTED
from persistence.files.folder import Folder, files_in
from persistence.files.staged import UNPUBLISHED
from persistence.schema.events import AssistantMessage, EndSeed, Event, ToolMessage, TurnEnd

MANIFEST = "backup.json"
_HARMLESS = "gateway.lock", "lost+found", ".DS_Store"
_MADE_BY_SERVING = ".torn", DOUBTED


class Refused(CannotServe):
    def __init__(self, cause: str, advice: str = "Back up to a new folder.") -> None:
        super().__init__(f"{cause}. Nothing was changed. {advice}")


class Manifest(msgspec.Struct, rename="camel"):
    source: str
    copies: dict[str, Copy]  # by path
    # A run notes these before it changes anything, so that the next can tell its work from another program's.
    begun_at: int = 0
    unfinished: set[str] = set()  # the names whose files it may have changed

    def save(self, folder: Folder) -> None:
        folder.write_file(folder.data / MANIFEST, [msgspec.json.encode(self)])


def read_manifest(data: Path) -> Manifest | None:
    """None if the folder is empty or missing."""
    try:
        return msgspec.json.decode((data / MANIFEST).read_bytes(), type=Manifest)
    except (FileNotFoundError, msgspec.DecodeError):
        if any(file.name not in _HARMLESS and not file.name.endswith(UNPUBLISHED) for file in files_in(data)):
            raise Refused(f"{data} is not empty, and has no readable {MANIFEST} to show that it is a backup") from None
        return None


def survey(data: Path, manifest: Manifest, *, read_all: bool) -> dict[str, Copy]:
    """What the backup holds now. Raises Refused if any of that was written by someone else."""
    copies, was_served = {}, (data / "cache").exists()
    for path in sorted(paths_in(data, *SESSION_FOLDERS, "blobs")):
        known, status = manifest.copies.get(path), os.stat(f"{data}/{path}")
        is_untouched = known and (known.size, known.modified_ns) == (status.st_size, status.st_mtime_ns)
        # A later pass of an interrupted run may have met attachments that were new since it began.
        is_unfinished = bool(manifest.unfinished) if is_attachment(path) else name_in(path) in manifest.unfinished
        if known and is_untouched and not (read_all or (is_unfinished and is_log(path))):
            copies[path] = known
            continue
        copy = copies[path] = examine(data / path, path)
        if copy.size != status.st_size:  # Nothing may be put after a torn tail.
            copy.size, copy.ending = status.st_size, b""
        if known and is_untouched and copy.ending and (copy.identity, copy.ending) == (known.identity, known.ending):
            copies[path] = known
        elif was_served or not is_unfinished:
            if not (known or is_unfinished or path.endswith(_MADE_BY_SERVING)):
                raise Refused(f"{data} has been written to since its last backup: {path} is new")
            if is_log(path) and _was_written_to(data / path, copy, known, manifest.begun_at if is_unfinished else None):
                raise Refused(f"{data} has been written to since its last backup: {path} has changed")
    return copies


def _was_written_to(file: Path, copy: Copy, known: Copy | None, begun_at: int | None) -> bool:
    """A backup may be served and read. What that adds to a log is noted in `copy`, as not being from the source."""
    is_known = known is not None and copy.identity in (known.identity, None)
    if not is_known and begun_at is None:
        return True
    copied = known.seq if known and is_known else -1

    def added() -> Iterable[Event]:
        for event in events_in(file):
            # An interrupted run recorded nothing, but it copied only what the source held when it began.
            if event.seq > copied and (begun_at is None or event.time > begun_at):
                copy.seq, copy.ending = min(copy.seq, event.seq - 1), b""
                if not isinstance(event.data, EndSeed):
                    yield event

    return not all(_closes_a_turn(list(events)) for _, events in groupby(added(), lambda event: event.time))


def _closes_a_turn(events: list[Event]) -> bool:
    """Whether these are what a gateway writes, all with one time, for a turn that was left open."""
    *drafts, end = (event.data for event in events)
    is_interrupted = isinstance(end, TurnEnd) and end.status == "interrupted"
    return is_interrupted and all(isinstance(data, AssistantMessage | ToolMessage) for data in drafts)
