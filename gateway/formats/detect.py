"""Tells a transcript's format from its content, and starts reading it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import chain

from gateway.formats import openai_list
from gateway.formats.errors import TOO_DEEP, SourceError, UnknownFormat
from gateway.formats.json_document import JsonDocument
from gateway.formats.json_lines import JsonLines
from gateway.formats.steps import Step, Transcript
from gateway.formats.table import TOOLS

_UNKNOWN = "not a transcript of DeepSeek Harness, Claude Code or Codex, a list of messages, or an export"
_READERS = [import_module(f"gateway.formats.{tool.reader}") for tool in TOOLS]


def read_transcript(lines: JsonLines) -> Transcript:
    def steps() -> Iterator[Step]:
        with _depth_errors(lines):
            yield from transcript.steps

    with _depth_errors(lines):
        transcript = _read(lines)
    return Transcript(transcript.header, steps(), transcript.unknown_kinds)


@contextmanager
def _depth_errors(lines: JsonLines) -> Iterator[None]:
    """The JSON parser accepts deeper values than the readers' own recursion can follow."""
    try:
        yield
    except RecursionError:
        raise SourceError(TOO_DEEP, lines.last_line) from None


def _read(lines: JsonLines) -> Transcript:
    # A whole document is tried first, because it may be a single line that is too long to hold in memory.
    document = JsonDocument(lines)
    if document.find_list():
        items = iter(document)
        if (first := next(items, None)) and openai_list.recognises(first[1]):
            return openai_list.read_rows(lines.path, chain([first], items), document.fields)
        raise UnknownFormat("its list does not begin with a message that has a `role` and `content`")
    try:
        opening = next(iter(lines), None)
    except SourceError:
        if document.fields or lines.path.suffix.lower() == ".json":  # It is other JSON, spread over many lines.
            raise UnknownFormat(_UNKNOWN) from None
        raise
    if opening is None:
        raise UnknownFormat("it holds no whole line of JSON")
    for reader in _READERS:
        if reader.recognises(opening[1]):
            transcript: Transcript = reader.read(lines)
            return transcript
    raise UnknownFormat(_UNKNOWN)
