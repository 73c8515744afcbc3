"""Tool output that was too large for a transcript, and that its tool saved in a file beside it."""

from pathlib import Path, PureWindowsPath

from gateway.formats.errors import SourceError
from gateway.formats.source_file import SourceFile, read_errors

_LARGEST = 8 * 2**20


def saved_output(file: SourceFile, line: int, folder: Path, named: str) -> str | None:
    """The whole output, or None if the line's own part of it has to do.

    `named` is the path that the transcript gives. The tool's home may have moved since, and a transcript could name
    any file, so only its last part is used, and only inside `folder`.
    """
    path = folder / PureWindowsPath(named).name  # This splits at both kinds of slash.
    try:
        with read_errors():
            if "\0" in named or not file.beside(path).path.is_file():
                raise SourceError("there is no such file")
            if path.resolve().parent != folder.resolve():
                raise SourceError("it is a link that leads out of its folder")
            if path.stat().st_size > _LARGEST:
                raise SourceError(f"it is larger than {_LARGEST >> 20} MiB")
            return path.read_bytes().decode(errors="replace")
    except SourceError as error:
        file.skip(line, f"only a part of a tool's output is kept, as {path.name} cannot be read: {error}")
        return None
