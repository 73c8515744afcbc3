"""Why a file cannot be imported."""

from persistence.errors import InvalidParams

TOO_DEEP = "its JSON is nested too deeply"


class SourceError(InvalidParams):
    """A file cannot be imported at all, or cannot be imported past `line`."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class UnknownFormat(SourceError):
    """The file is not a transcript, or comes from a tool that has no reader."""


class CannotResume(Exception):
    """A reader cannot go on from its bookmark, so the file has to be read from its start."""
