"""Finding the attachments that logs name, while the gateway goes on moving those logs. Everything here blocks.

No table of this is kept, because people copy logs into a data folder by hand.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from persistence.errors import Damaged
from persistence.files.disk import RENAMING
from persistence.files.folder import Folder, files_in
from persistence.files.reader import LogReader
from persistence.files.staged import UNPUBLISHED
from persistence.frames import BadFrame, Frames, decompress_unchecked
from persistence.layout import SUFFIX
from persistence.names import scope_of_name
from persistence.schema.attachments import digests_in, link_to

_LINK_LENGTH = len(link_to("0" * 64))

_File = tuple[str, int]  # its path and inode


def named_by_owner(folder: Folder, scope: str, likely: Collection[str] = ()) -> Iterator[set[str]]:
    """The digests in all logs of an owner, a few at a time.

    The logs with the `likely` names come first, before any folder is listed, and then the newest.
    This ends in Damaged if a log could not be read whole, as a repair may yet bring back what that one named.
    """

    def is_theirs(name: str) -> bool:
        return scope_of_name(name) == scope

    def find() -> set[_File]:
        files = _list(folder, ["sessions", "trash", "aside"], is_theirs)
        return files | _second_copies(folder, filter(is_theirs, list(folder.side_files)))

    with suppress(Damaged):
        yield from _search(folder, lambda: _identify(map(folder.path, likely)))
    yield from _search(folder, find)


def named_by_sessions(folder: Folder, names: Collection[str]) -> Iterator[set[str]]:
    """The same for the logs with these names. Its cost does not grow with the number of sessions."""

    def find() -> set[_File]:
        files = _list(folder, ["trash", "aside"], names.__contains__) | _second_copies(folder, names)
        return files | _identify(map(folder.path, names))

    return _search(folder, find)


def _search(folder: Folder, find: Callable[[], set[_File]]) -> Iterator[set[str]]:
    """If a file was moved or replaced while it waited to be read, the search goes on with the files that are new."""
    unread = files = find()
    faults: dict[_File, str] = {}
    while unread:
        for file in sorted(unread, key=_modified_at, reverse=True):
            path = Path(file[0])
            try:
                with LogReader(path) as log:
                    # What was set aside is damaged by its nature, and nothing more will be recovered from it.
                    yield from _in_frames(log.frames, may_be_damaged=path.parent == folder.aside)
            except (OSError, BadFrame) as fault:
                faults[file] = f"{path.name} cannot be read: {fault}"
        earlier, files = files, find()
        unread = set() if unread <= files else files - earlier
    for file in faults.keys() & files:
        raise Damaged(faults[file])


def _in_frames(frames: Frames, *, may_be_damaged: bool) -> Iterator[set[str]]:
    start, damage = 0, None
    while start < frames.size:
        try:
            end, text = frames.end_of(start), b""
            whole = frames.whole(start, end)
            for piece in [whole[1]] if whole else frames.text(start, end):
                yield digests_in(text := text[-_LINK_LENGTH:] + piece)
        except BadFrame as fault:
            end = frames.next_start(start + 1)
            yield digests_in(decompress_unchecked(b"".join(frames.raw(start, end))))
            if not (may_be_damaged or frames.is_torn(start, fault)):
                damage = fault
        start = end
    if damage:
        raise damage


def _list(folder: Folder, parts: list[str], is_wanted: Callable[[str], bool]) -> set[_File]:
    with RENAMING:  # A log that moved from a folder that was yet to be listed into one that had been would be missed.
        files = [(part, file) for part in parts for file in files_in(folder.data / part)]
    found = set()
    for part, file in files:
        is_log = not file.name.endswith(UNPUBLISHED) if part == "aside" else file.name.endswith(SUFFIX)
        if is_log and is_wanted(file.name.partition(".")[0]) and not file.is_dir():
            try:
                found.add((file.path, file.inode()))
            except FileNotFoundError:  # Windows looks the inode up only now, and the file has moved.
                found.add((file.path, 0))
    return found


def _second_copies(folder: Folder, names: Iterable[str]) -> set[_File]:
    """Their file names need not say whose they are."""
    paths = (path for name in names for path in list(folder.side_files.get(name, ())))
    return _identify(path for path in paths if path.parent == folder.sessions)


def _identify(paths: Iterable[Path]) -> set[_File]:
    found = set()
    for path in paths:
        with suppress(FileNotFoundError):
            found.add((str(path), path.stat().st_ino))
    return found


def _modified_at(file: _File) -> float:
    with suppress(OSError):
        return os.path.getmtime(file[0])
    return 0
