"""Finds the files to import."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from gateway.formats.dsh.file_names import generation
from gateway.formats.stamps import Stamp, stamp_from
from gateway.formats.tools import TOOLS

_SUFFIXES = (".json", ".jsonl", ".jsonl.zstd", ".jsonl.zst", ".db", ".zip", ".frames")


@dataclass(frozen=True, order=True)
class Source:
    """A file as it was when it was found. It is equal to a later one if the file has not changed."""

    modified: int
    path: Path
    size: int = 0
    named: bool = False  # Whether the user named this file, as opposed to a folder that holds it.
    problem: str = ""
    stamp: Stamp = ""


def usual_places(tools: Iterable[str] = TOOLS) -> list[tuple[Path, str]]:
    """Where the tools keep their transcripts, whether or not they are installed, as a folder and a glob pattern."""
    return [
        (Path.home(), pattern[2:]) if pattern.startswith("~/") else (TOOLS[name].folder(), pattern)
        for name in tools
        for pattern in TOOLS[name].places
    ]


def usual_folders(tools: Iterable[str] = TOOLS) -> list[Path]:
    """The folders and files that are in those places now."""
    return [home / found for home, pattern in usual_places(tools) for found in sorted(glob(pattern, root_dir=home))]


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
            found.setdefault(path, Source(0, path, problem="the folder holds no file that may be a transcript"))
        for file in files:
            try:
                found[file] = _source(file, named=named)
            except OSError as error:
                unreadable(error)
    return sorted(found.values())


def source_in_folder(file: Path) -> Source | None:
    """What a search of its folder would give for this file, without the cost of that search."""
    if not file.name.lower().endswith(_SUFFIXES):
        return None
    try:
        if generation(file.name) is not None and file.name not in _transcripts_among(os.listdir(file.parent)):
            return None
        return _source(file, named=False)
    except OSError:
        return None


def find_transcripts(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """The files under a folder that may be transcripts, in a fixed order."""
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders.sort()
        for name in _transcripts_among(names):
            yield Path(parent, name)


def _transcripts_among(names: list[str]) -> list[str]:
    # DeepSeek Harness keeps a log's older generations beside the newest, and they hold the same conversation.
    generations = {name: generation(name) for name in names if name.lower().endswith(_SUFFIXES)}
    newest = max((number for number in generations.values() if number is not None), default=None)
    return [name for name in sorted(generations) if generations[name] in (None, newest)]


def _source(file: Path, *, named: bool) -> Source:
    status = file.stat()
    modified = status.st_mtime_ns
    if file.name.endswith(".db"):  # SQLite writes to a log beside the database, and only now and then to the database.
        with suppress(OSError):
            modified = max(modified, os.stat(f"{file}-wal").st_mtime_ns)
    return Source(modified, file, status.st_size, named, stamp=stamp_from(status))
