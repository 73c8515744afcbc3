"""One run of a backup: check that it is safe, copy what is new, and only then remove what the source no longer has."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from gateway.data_folder import own
from gateway.migration.backup.copies import Copy
from gateway.migration.backup.manifest import Manifest, Refused, read_manifest, survey
from gateway.migration.backup.mirror import Mirror
from gateway.migration.backup.source import CannotRead, Item, Listed, Moved, Source, is_attachment, is_log, name_in
from persistence.errors import NotFound, StorageError
from persistence.files.folder import Folder, files_in
from persistence.files.pools import Pools
from persistence.files.receipts import FileReceipts
from persistence.files.redactions import FileRedactionMarks, marks_in
from persistence.files.scan import clean_up
from persistence.files.staged import UNPUBLISHED
from persistence.names import scope_of_name
from persistence.schema.attachments import link_to
from persistence.schema.shapes import now_ms

_MOST_PASSES = 200
_FORCE = "Check the source, and add --force if it is the right one."


class Problem(msgspec.Struct):
    path: str
    kind: str
    cause: str


class Outcome(msgspec.Struct, rename="camel"):
    sessions: int  # This and the next two count what the backup now holds.
    trashed: int
    attachments: int
    copied: int  # files that were new or had changed
    bytes_copied: int
    removed: int
    problems: list[Problem]


async def back_up(
    source: Source,
    folder: Folder,
    show_progress: Callable[[float], None] = lambda done: None,
    *,
    force: bool = False,
    read_all: bool = False,
) -> Outcome:
    read_manifest(folder.data)  # Even the lock must not be put in a stranger's folder.
    with own(folder.data):
        manifest = read_manifest(folder.data) or Manifest(source.place, {})
        if manifest.source != source.place and not force:
            raise Refused(f"{folder.data} is a backup of {manifest.source}, not of {source.place}", _FORCE)
        copies = survey(folder.data, manifest, read_all=read_all)
        # Receipts are listed first, or an import made meanwhile could have its receipt copied without its session.
        receipts, redactions = await source.receipts(), await source.unfinished_redactions()
        listed = await source.list()
        if not (force or await _shares_a_session(listed, copies)):
            raise Refused(f"{source.place} has none of the sessions that {folder.data} holds", _FORCE)

        run = _Run(source, Mirror(folder, copies), show_progress)
        unfinished = {name_in(item.path) for item in listed.items if not run.mirror.is_current(item)} | listed.moving
        Manifest(source.place, copies, now_ms(), unfinished).save(folder)
        _clear_leftovers(folder)
        with closing(Pools(folder)) as pools:
            marks = FileRedactionMarks(pools)
            for name in redactions:
                await marks.add(name)
            await run.copy_all(listed)
            await (held := FileReceipts(pools)).add(receipts - await held.all())
            run.remove_the_rest()
            if finished := marks_in(folder.data) - redactions:  # Only now is their text gone from the backup.
                await marks.remove(finished)
        Manifest(source.place, copies).save(folder)
        return run.outcome()


class _Run:
    def __init__(self, source: Source, mirror: Mirror, show_progress: Callable[[float], None]) -> None:
        self._source, self.mirror, self._show_progress = source, mirror, show_progress
        self._held_logs = _by_name(filter(is_log, mirror.copies))
        self._wanted: set[str] = set()  # the paths that are to stay
        self._problems: list[Problem] = []
        self._copied = self._removed = 0

    async def copy_all(self, listed: Listed) -> None:
        """Each pass after the first takes only the sessions that moved, so that a busy gateway cannot hold it up."""
        moving = await self._pass(listed, None)
        for _ in range(_MOST_PASSES):
            if not moving:
                return
            moving = await self._pass(await self._source.list(), moving)
        raise StorageError(f"{min(moving)} kept moving while it was being copied; run the backup again")

    async def _pass(self, listed: Listed, only: set[str] | None) -> set[str]:
        """Returns the names that must be looked at again."""
        items = {item.path: item for item in listed.items}
        names, moving = _by_name(items), listed.moving if only is None else listed.moving & only
        attachments = [name for name in names if is_attachment(name) and name not in self._wanted]
        sessions = [name for name in names if not is_attachment(name) and (only is None or name in only)]
        for done, name in enumerate([*attachments, *sessions]):
            if only is None:
                self._show_progress(done / len(names))
            if done == len(attachments):
                self.mirror.sync()  # No log may name an attachment that a power cut could take away.
            try:
                if name not in moving:
                    await self._copy(name, {path: items[path] for path in names[name]})
            except Moved:
                moving.add(name)
        self.mirror.sync()
        return moving

    async def _copy(self, name: str, items: dict[str, Item]) -> None:
        """Bring one attachment, or all the files of one session's name, up to date."""
        mirror, held = self.mirror, self._held_logs[name]
        # The trash goes first, because a deleted log must be safe there before a new one takes its place.
        for path in sorted(items, reverse=True):
            if not mirror.is_current(items[path]):
                outdated = [other for other in held if other not in items or not mirror.is_current(items[other])]
                try:
                    await mirror.update(items[path], outdated)
                except CannotRead as error:
                    self._problems.append(Problem(path, StorageError.kind, str(error)))
                    self._wanted.update(held)  # Any of them may be its only good copy.
                    continue
                self._copied += 1
                if is_log(path):
                    held.append(path)
                    if path.startswith("trash/"):
                        mirror.sync()
        self._wanted.update(items)

    def remove_the_rest(self) -> None:
        """An attachment that the source has lost stays for as long as a log names it."""
        copies = self.mirror.copies
        self._wanted.update([rival for path in self._wanted & copies.keys() if (rival := copies[path].rival)])
        self._remove(path for path in copies if path not in self._wanted and not is_attachment(path))
        named = {_attachment_path(log, digest) for log, copy in copies.items() for digest in copy.attachments}
        self._remove(path for path in copies if path not in self._wanted and path not in named)

    def _remove(self, paths: Iterable[str]) -> None:
        for path in list(paths):
            self.mirror.remove(path)
            self._removed += 1
        self.mirror.sync()

    def outcome(self) -> Outcome:
        copies = self.mirror.copies
        problems = self._problems + [Problem(path, *copy.problem) for path, copy in copies.items() if copy.problem]
        logs = list(filter(is_log, copies))
        problems += [
            Problem(log, NotFound.kind, f"the source has lost its attachment {link_to(digest)}")
            for log in logs
            for digest in sorted(copies[log].needed)
            if _attachment_path(log, digest) not in copies
        ]
        return Outcome(
            sessions=sum(path.startswith("sessions/") for path in logs),
            trashed=sum(path.startswith("trash/") for path in logs),
            attachments=sum(map(is_attachment, copies)),
            copied=self._copied,
            bytes_copied=self.mirror.bytes_copied,
            removed=self._removed,
            problems=sorted(problems, key=lambda problem: problem.path),
        )


async def _shares_a_session(listed: Listed, copies: dict[str, Copy]) -> bool:
    """A disk that was not mounted leaves an empty store in the right place. Mirroring that would wipe the backup."""
    held = _by_name(filter(is_log, copies))
    if not held or listed.moving & held.keys():
        return True
    for item in listed.items:
        if is_log(item.path) and (paths := held.get(name_in(item.path))):
            with suppress(Moved, CannotRead):
                # A repair or a redaction gives a log a new identity, but leaves this time.
                if (header := await item.header()) and all(
                    copies[path].created_at != header.created_at for path in paths
                ):
                    continue
            return True
    return False


def _clear_leftovers(folder: Folder) -> None:
    """Unfinished copies, and the cache of a gateway that served the backup, may hold text that was since purged."""
    clean_up(folder)
    with suppress(OSError):  # Some removable disks have no permissions.
        os.chmod(folder.data / "gateway.lock", 0o600)
    for file in files_in(folder.data):
        if file.name.endswith(UNPUBLISHED):
            folder.disk.remove(Path(file.path))
    if (cache := folder.data / "cache").exists():
        shutil.rmtree(cache)
    folder.syncs.sync(folder.data)


def _attachment_path(log: str, digest: str) -> str:
    return f"blobs/{scope_of_name(name_in(log))}{digest}"


def _by_name(paths: Iterable[str]) -> defaultdict[str, list[str]]:
    names = defaultdict(list)
    for path in paths:
        names[name_in(path)].append(path)
    return names
