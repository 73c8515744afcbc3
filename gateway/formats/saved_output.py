"""Tool output that was too large for a transcript, and that its tool saved in a file beside it."""

import os
from pathlib import Path, PureWindowsPath

from gateway.formats.errors import SourceError
from gateway.formats.source_file import SourceFile, read_errors

_LARGEST = 8 * 2**20  # As JSON it may be six times as long, and must still fit in a request.


def saved_output(file: SourceFile, line: int, folder: Path, named: str) -> str | None:
    """The output, or None if the line's own part of it has to do.

    `named` is the path that the transcript gives. The tool's home may have moved since, and a transcript could name
    any file, so only its last part is used, and only inside `folder`.
    """
    path = folder / PureWindowsPath(named).name  # This splits at both kinds of slash.
    name = f"{folder.name}/{path.name}"
    try:
        with read_errors():
            if "\0" in named or not file.beside(path).path.is_file():
                raise SourceError("there is no such file")
            if not path.resolve().is_relative_to(folder.parent.resolve() / folder.name):
                raise SourceError("it is behind a link that leads out of its folder")
            if path.stat().st_size <= _LARGEST:
                return path.read_bytes().decode(errors="replace")
            file.skip(line, f"the middle of a tool's output, because {name} is larger than {_LARGEST >> 20} MiB")
            return _both_ends(path).decode(errors="replace")
    except SourceError as error:
        file.skip(line, f"the rest of a tool's output, because {name} cannot be read: {error}")
        return None


def _both_ends(path: Path) -> bytes:
    """Some tools show the person the start of a long output, and some its end."""
    with path.open("rb") as output:
        start = output.read(_LARGEST // 2)
        output.seek(-_LARGEST // 2, os.SEEK_END)
        return start + b"\n[...]\n" + output.read(_LARGEST // 2)
