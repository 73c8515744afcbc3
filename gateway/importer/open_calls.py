"""Tool calls that have no result: either they are still running, or their turn was cut short."""

import uuid
from collections.abc import Callable, Iterable, Iterator

import msgspec

from gateway.formats.json_lines import Json
from gateway.formats.steps import Bookmark, Message, Running, Step, TurnEnd, Unfinished
from persistence.schema.messages import missing_result

LIVE_SECONDS = 30 * 60  # A tool call counts as running until its transcript has been quiet for this long.


def settle_open_calls(steps: Iterable[Step], is_running: Callable[[Json], bool]) -> Iterator[Step]:
    """Give a result to each call of a turn that was cut short. `is_running` judges the message that made the last.

    The gateway would do so itself, but under ids that a later run could not withdraw when the real result arrives.
    """
    waiting: dict[str, Json] = {}  # Maps a call's id to the message that made the call.
    at_end = False
    for step in steps:
        if isinstance(step, Message):
            for block in step.message["content"]:
                if block["type"] == "tool-call":
                    waiting[block["id"]] = step.message
                elif block["type"] == "tool-result":
                    waiting.pop(block["callId"], None)
        elif isinstance(step, TurnEnd) and waiting:
            if at_end and step.status == "interrupted" and is_running(next(reversed(waiting.values()))):
                step = Running(step.line, list(waiting))
            elif step.status != "completed":
                for call_id, asked_in in waiting.items():
                    yield Message(step.line, _missing_result(call_id, asked_in["id"]))
            waiting.clear()
        elif isinstance(step, Bookmark) and waiting:
            continue  # A reading that began here would not know of these calls.
        elif isinstance(step, Unfinished):
            at_end = True
        yield step


def _missing_result(call_id: str, asked_in: str) -> Json:
    return {
        # Some models reuse call ids, so the id alone would not be unique.
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{asked_in}/{call_id}")),
        "role": "tool",
        "content": [msgspec.to_builtins(missing_result(call_id, started=True))],
    }
