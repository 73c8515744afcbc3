"""Finds transcripts, and tells their format from their content."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from gateway.importers import dsh
from gateway.importers.lines import JsonLines
from gateway.importers.steps import Json, SourceError, Transcript

_SUFFIXES = (".jsonl", ".jsonl.zstd", ".jsonl.zst")


class _Format(Protocol):
    def recognises(self, first: Json) -> bool: ...

    def read(self, lines: JsonLines) -> Transcript: ...


_FORMATS: tuple[_Format, ...] = (dsh,)


class UnknownFormat(SourceError):
    """The file is not a transcript, or not of a tool that is known here."""


def read_transcript(lines: JsonLines) -> Transcript:
    for _, first in lines:
        for candidate in _FORMATS:
            if candidate.recognises(first):
                return candidate.read(lines)
        raise UnknownFormat("not a DeepSeek Harness log: it does not begin with a session header")
    raise UnknownFormat("it holds no whole line of JSON")


def find_transcripts(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """The files under a folder that may be transcripts, in a fixed order."""
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders.sort()
        # The harness keeps a session's older generations beside the current one.
        generations = {name: dsh.generation(name) for name in names if name.lower().endswith(_SUFFIXES)}
        newest = max((number for number in generations.values() if number is not None), default=None)
        for name in sorted(generations):
            if generations[name] in (None, newest):
                yield Path(parent, name)
