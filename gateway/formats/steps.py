"""The steps that every tool's transcript is read into, and what the readers share.

A reader must give the same steps for the same file, and for a file that has grown it must give the old steps first.
Only what follows `Unfinished` may change. That lets a later import continue from a count of the steps already stored.
The digest of an import's progress includes the names of the step classes, so they must not be renamed.
"""

import hashlib
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from gateway.formats.json_lines import Json
from persistence.schema.messages import missing_result


class Header(msgspec.Struct, frozen=True):
    tool: str
    version: int
    session_id: str
    created_at: int
    cwd: str | None = None
    parent_id: str | None = None
    dated: bool = True  # False if `created_at` is a guess, which may differ from run to run.


class Step(msgspec.Struct, frozen=True):
    line: int  # The line of the file that the step comes from, for error messages.


class Message(Step, frozen=True):
    """A message that the person saw, in the gateway's shape and with an id. It opens a turn if none is open."""

    message: Json
    usage: Json | None = None


class Compaction(Step, frozen=True):
    """In the model's context only, `messages` replace those whose ids are in `removed`, or all if that is None."""

    removed: frozenset[str] | None
    messages: list[Json]


class Withdraw(Step, frozen=True):
    """Messages given earlier leave the history: their branch was abandoned, or their turn rolled back."""

    message_ids: tuple[str, ...]


class Title(Step, frozen=True):
    title: str


class TurnEnd(Step, frozen=True):
    status: str = "completed"
    error: str | None = None


class Unfinished(Step, frozen=True):
    """The file ends inside a turn. The messages after this step are "stand-ins", which are withdrawn if it grows."""


class Transcript(msgspec.Struct, frozen=True):
    header: Header
    steps: Iterator[Step]
    unknown_kinds: Counter[str]  # It is filled in while `steps` is read.


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def answer_open_calls(steps: Iterable[Step]) -> Iterator[Step]:
    """Give a result to each tool call of a turn that was cut short.

    The gateway would do so itself, but under ids that a later run could not withdraw when the real result arrives.
    """
    waiting: dict[str, str] = {}  # Maps a call's id to the id of the message that made the call.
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
