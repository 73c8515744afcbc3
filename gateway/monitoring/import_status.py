"""What a caller is told of importing this machine's transcripts, and what the methods need of whoever does it."""

from typing import Literal, Protocol

from msgspec import field

from persistence.schema.shapes import Shape


class ToolTranscripts(Shape):
    """Of one tool's `transcripts`, the `pending` ones have not been imported as they are now."""

    tool: str
    transcripts: int
    pending: int


class FileProblem(Shape):
    path: str
    cause: str


class ImportStatus(Shape):
    """The last import since the gateway started. It has `failed` if it ended early, and then `problem` says why."""

    state: Literal["idle", "running", "done", "failed"]
    started_at: int | None = None
    fraction: float = 0
    imported: int = 0
    unchanged: int = 0
    skipped: int = 0
    failed: int = 0
    bad_lines: int = 0
    failures: list[FileProblem] = field(default_factory=list)
    omissions: list[FileProblem] = field(default_factory=list)
    problem: str | None = None


class LocalTranscripts(Protocol):
    status: ImportStatus

    async def scan(self) -> list[ToolTranscripts]: ...

    def start_import(self, tools: list[str]) -> None:
        """Raises Conflict while an import is running."""
