"""A file that holds one JSON object, as tools keep beside their transcripts for a title or a setting."""

from pathlib import Path

from gateway.formats.json_lines import Json, mapping, parse_line
from gateway.formats.source_file import SourceFile
from persistence.files.reader import MAX_LINE


def parse_file(path: Path) -> Json | str:
    """The file's object, or else what is wrong with it."""
    try:
        if not path.is_file():
            return "missing"
        if path.stat().st_size > MAX_LINE:
            return f"larger than {MAX_LINE >> 20} MiB"
        return parse_line(path.read_bytes())
    except OSError as error:
        return f"unreadable: {error.strerror}"


def object_beside(file: SourceFile, path: Path) -> Json:
    """It is empty if the side file is missing, bad or half written. `file` is read again when that changes."""
    return mapping(parse_file(file.beside(path).path))
