"""Tells a transcript's format from its content, and starts reading it."""

from collections.abc import Iterable
from importlib import import_module

from gateway.formats.errors import UnknownFormat
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Transcript
from gateway.formats.tools import TOOLS

_READERS = [import_module(f"gateway.formats.{tool.reader}") for tool in TOOLS.values()]


def read_transcripts(file: SourceFile) -> Iterable[Transcript]:
    """Most files hold one conversation. A database or a data export holds many."""
    for reader in _READERS:
        if reader.recognises(file):
            transcripts: Iterable[Transcript] = reader.read(file)
            return transcripts
    if not file.head:
        raise UnknownFormat("it is empty")
    if not file.first and file.first_fault:
        raise UnknownFormat(f"its first line cannot be read: {file.first_fault}")
    raise UnknownFormat(f"its format is none of those that can be imported ({', '.join(TOOLS)}, sessiongate)")
