"""Finding the logs in a data folder at start-up. Everything here blocks."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from persistence.errors import Damaged
from persistence.files.folder import Folder, files_in
from persistence.files.reader import LogReader, stamp_of
from persistence.files.staged import UNPUBLISHED
from persistence.layout import SUFFIX
from persistence.names import Loggable, id_of
from persistence.schema.header import Header
from persistence.store import Stamp

logger = logging.getLogger(__name__)


class Found(msgspec.Struct, gc=False):
    name: str
    stamp: Stamp
    unchanged: bool = False  # It has the stamp that the caller knew, so its header was not read.
    header: Header | None = None
    fault: str | None = None  # Why the header could not be read.
    path: Path | None = None  # Where it is, if that is not under its name.


def clean_up(folder: Folder) -> None:
    """Finish what a crash interrupted. This is only safe before any session is written."""
    if not folder.sessions.is_dir():
        folder.disk.make_folder(folder.sessions)
    parts = [folder.data / part for part in ("sessions", "trash", "aside", "imported", "blobs")]
    for file in (file for part in parts for file in files_in(part) if file.name.endswith(UNPUBLISHED)):
        with suppress(OSError):
            folder.disk.remove(Path(file.path))
    # An earlier process may have died between renaming a file and syncing its folder.
    folder.syncs.mark_pending(folder.data, *filter(Path.is_dir, parts))
    with suppress(OSError):  # A folder that cannot be written to can still be read.
        folder.syncs.retry()


def scan(folder: Folder, known: Mapping[str, Stamp], *, rename: bool, scope: str = "") -> list[Found]:
    """Every log, or with a scope only that owner's. A header is read only if the file's stamp is not the known one."""
    for file in files_in(folder.aside):
        folder.add_side_file(file.name.partition(".")[0], Path(file.path))
    wanted = (file for file in files_in(folder.sessions) if file.name.startswith(scope) or _is_misnamed(file))
    files = [found for file in wanted if (found := _examine(file, known)) and found.name.startswith(scope)]
    logs = {found.name: found for found in files if not found.path}
    # A log under another name is a second copy, unless it is the only one. The only one must not be hidden.
    for found, path in [(found, found.path) for found in files if found.path]:
        proper = folder.path(found.name)
        try:
            if found.name in logs or (os.path.lexists(proper) and not proper.samefile(path)):
                logger.warning(
                    "Passing over %r: it is a second copy of session %r", Loggable(path.name), Loggable(found.name)
                )
                folder.add_side_file(found.name, path)
                continue
            if rename:
                folder.rename(path, proper)
                logger.warning(
                    "Renamed %r to %r, the name of the session in it", Loggable(path.name), Loggable(proper.name)
                )
                found.stamp, found.path = folder.stamp(found.name) or found.stamp, None
            logs[found.name] = found
        except OSError as error:
            logger.warning("Passing over %r: it cannot be given its proper name: %s", Loggable(path.name), error)
    return list(logs.values())


def _is_misnamed(file: os.DirEntry[str]) -> bool:
    """Only its header can then say whose it is."""
    return id_of(file.name.removesuffix(SUFFIX)) is None


def _examine(file: os.DirEntry[str], known: Mapping[str, Stamp]) -> Found | None:
    found = Found(file.name.removesuffix(SUFFIX), Stamp(0))
    try:
        if found.name == file.name or not file.is_file():
            if not file.name.endswith(UNPUBLISHED):
                logger.warning("Passing over %r in the sessions folder: it is not a log", Loggable(file.name))
            return None
        found.stamp = stamp_of(os.stat(file.path))  # On Windows the entry's own stat has no inode.
        found.unchanged = known.get(found.name) == found.stamp
        if not found.unchanged:
            with LogReader(file.path) as log:
                found.header = log.header()[0]
    except (Damaged, OSError) as error:
        found.fault = str(error)
        if id_of(found.name) is None:
            logger.warning("Passing over %r in the sessions folder: %s", Loggable(file.name), found.fault)
            return None
    if found.header and found.header.name != found.name:
        found.name, found.path = found.header.name, Path(file.path)
    return found
