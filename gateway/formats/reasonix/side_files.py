"""The small JSON files that Reasonix keeps beside a conversation."""

from contextlib import suppress
from pathlib import Path

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json, mapping, parse_line
from gateway.formats.source_file import SourceFile


def object_in(file: SourceFile, path: Path) -> Json:
    """It is empty if the file is missing or bad."""
    with suppress(SourceError):
        return mapping(parse_line(file.beside(path).head))
    return {}
