"""What became of one conversation, or of a file that could not be read."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Status = Literal["imported", "unchanged", "skipped", "failed"]


@dataclass
class Outcome:
    path: Path
    status: Status = "failed"
    cause: str | None = None
    line: int | None = None
    session_id: str | None = None
    claimed_id: str | None = None  # The transcript's own id, if another session has it.
    messages: int = 0  # How many this run stored, even if it failed afterwards.
    bad_lines: dict[int, str] = field(default_factory=dict)  # Why each was left out, by its number.
    cut_line: int | None = None
    unknown_kinds: Counter[str] = field(default_factory=Counter)
    trashed: list[str] = field(default_factory=list)  # Sessions that held a part of this conversation.
    temporary: bool = False  # The same file may succeed later.
    running: bool = False  # A tool call is shown as running, so the file should be read again once it has gone quiet.
    log_id: str = ""  # The session's log.
    seq: int = -1  # Where that log ended afterwards.
