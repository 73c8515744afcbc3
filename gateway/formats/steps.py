"""What every format is read into.

A format must give the same steps for the same file, and a file that has grown must give the old steps first. Only
what follows `Unfinished` may change. That is what lets a later run go on from a count of steps.
"""

import hashlib
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from persistence.schema.messages import missing_result

Json = dict[str, Any]

TOO_DEEP = "its JSON is nested too deeply"


class SourceError(Exception):
    """Why a file cannot be imported, or cannot be imported past `line`."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class Header:
    tool: str
    version: int
    session_id: str
    created_at: int
    cwd: str | None = None
    parent_id: str | None = None
    dated: bool = True  # False if `created_at` is a guess, which may differ from run to run.


@dataclass(frozen=True)
class Message:
    """A message that the person saw, in the gateway's shape and with an id. It opens a turn if none is open."""

    line: int
    message: Json
    usage: Json | None = None


@dataclass(frozen=True)
class Compaction:
    """In the model's context only, `messages` take the place of those with the ids in `removed`, or of all."""

    line: int
    removed: frozenset[str] | None
    messages: list[Json]


@dataclass(frozen=True)
class Withdraw:
    """Messages given earlier leave the history: their branch was abandoned, or their turn rolled back."""

    line: int
    message_ids: tuple[str, ...]


@dataclass(frozen=True)
class Title:
    line: int
    title: str


@dataclass(frozen=True)
class TurnEnd:
    line: int
    status: str = "completed"
    error: str | None = None


@dataclass(frozen=True)
class Unfinished:
    """The file ends inside a turn. The messages after this step are stand-ins, withdrawn if the file grows."""

    line: int


Step = Message | Compaction | Withdraw | Title | TurnEnd | Unfinished


@dataclass(frozen=True)
class Transcript:
    header: Header
    steps: Iterator[Step]
    unknown_kinds: Counter[str]  # Fills as `steps` is read.


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def answer_open_calls(steps: Iterable[Step]) -> Iterator[Step]:
    """Give a result to each tool call of a turn that was cut short.

    The gateway would do so itself, but under ids that a later run could not withdraw when the real result arrives.
    """
    waiting: dict[str, str] = {}  # From a call to the message that made it.
    for step in steps:
        if isinstance(step, Message):
            for block in step.message["content"]:
                if block["type"] == "tool-call":
                    waiting[block["id"]] = step.message["id"]
                elif block["type"] == "tool-result":
                    waiting.pop(block["callId"], None)
        elif isinstance(step, TurnEnd):
            if step.status != "completed":
                for call_id, asked_in in waiting.items():
                    yield Message(step.line, _missing_result(call_id, asked_in))
            waiting.clear()
        yield step


def _missing_result(call_id: str, asked_in: str) -> Json:
    return {
        # Some models reuse call ids, so the id alone would not be unique.
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{asked_in}/{call_id}")),
        "role": "tool",
        "content": [msgspec.to_builtins(missing_result(call_id, started=True))],
    }
