"""Finds transcripts, and tells their format from their content."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Protocol

from gateway.formats import openai_list
from gateway.formats.claude_code import reader as claude_code
from gateway.formats.codex import reader as codex
from gateway.formats.dsh import reader as dsh
from gateway.formats.json_document import JsonList
from gateway.formats.json_lines import JsonLines
from gateway.formats.steps import TOO_DEEP, Json, SourceError, Step, Transcript

_SUFFIXES = (".json", ".jsonl", ".jsonl.zstd", ".jsonl.zst")
_UNKNOWN = "not a transcript of DeepSeek Harness, Claude Code or Codex, a list of messages, or an export"


class _Format(Protocol):
    def recognises(self, first: Json) -> bool: ...

    def read(self, lines: JsonLines) -> Transcript: ...


_FORMATS: tuple[_Format, ...] = (dsh, codex, claude_code, openai_list)


class UnknownFormat(SourceError):
    """The file is not a transcript, or not of a tool that is known here."""


def read_transcript(lines: JsonLines) -> Transcript:
    def steps() -> Iterator[Step]:
        with _refusing_depth(lines):
            yield from transcript.steps

    with _refusing_depth(lines):
        transcript = _read(lines)
    return replace(transcript, steps=steps())


@contextmanager
def _refusing_depth(lines: JsonLines) -> Iterator[None]:
    """The JSON parser accepts deeper values than the formats' own recursion can follow."""
    try:
        yield
    except RecursionError:
        raise SourceError(TOO_DEEP, lines.last_line) from None


def _read(lines: JsonLines) -> Transcript:
    # A document is looked for first: it may be a single line, too long to hold.
    document = JsonList(lines)
    if document.open():
        items = iter(document)
        for item in items:
            if openai_list.recognises(item[1]):
                return openai_list.read_rows(lines.path, chain([item], items), document.fields)
            break
        raise UnknownFormat("its list does not begin with a message that has a `role` and `content`")
    rows = iter(lines)
    try:
        opening = next(rows, None)
    except SourceError:
        if document.fields or lines.path.suffix.lower() == ".json":  # JSON, but spread over many lines.
            raise UnknownFormat(_UNKNOWN) from None
        raise
    if opening is None:
        raise UnknownFormat("it holds no whole line of JSON")
    for candidate in _FORMATS:
        if candidate.recognises(opening[1]):
            return candidate.read(lines)
    raise UnknownFormat(_UNKNOWN)


def usual_folders() -> list[Path]:
    """Where the tools keep their transcripts, whether or not they are installed."""

    def home(variable: str, name: str) -> Path:
        return Path(os.environ.get(variable) or Path.home() / name).expanduser()

    codex_home = home("CODEX_HOME", ".codex")
    return [
        home("DSH_HOME", ".dsh") / "sessions",
        home("CLAUDE_CONFIG_DIR", ".claude") / "projects",
        codex_home / "sessions",
        codex_home / "archived_sessions",
    ]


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
