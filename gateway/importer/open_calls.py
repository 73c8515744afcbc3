"""Tool calls that have no result: either they are still running, or their turn was cut short."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import msgspec

from gateway.formats.json_lines import Json
from gateway.formats.steps import Bookmark, Compaction, Message, Running, Step, TurnEnd, Unfinished, Withdraw
from persistence.schema.messages import missing_result

LIVE_SECONDS = 30 * 60  # A tool call counts as running until its transcript has been quiet for this long.


def settle_open_calls(steps: Iterable[Step], is_running: Callable[[Json], bool]) -> Iterator[Step]:
    """Give a result to each call of a turn that was cut short. `is_running` judges the message that made the last.

    The gateway would do so itself, but under ids that a later run could not withdraw when the real result arrives.
    """
    waiting: list[tuple[str, Json]] = []  # Each call's id, which some models reuse, and the message that made it.
    made_up: defaultdict[str, list[str]] = defaultdict(list)  # The ids of the results, by the message that they answer.
    at_end = False
    for step in steps:
        if type(step) is Message:
            for block in step.message["content"]:
                if block["type"] == "tool-call":
                    waiting.append((block["id"], step.message))
                elif block["type"] == "tool-result":
                    _drop_last(waiting, block["callId"])
        elif type(step) is TurnEnd and waiting:
            if at_end and step.status == "interrupted" and is_running(waiting[-1][1]):
                step = Running(step.line, list(dict(waiting)))
            elif step.status != "completed":
                for call_id, asked_in in waiting:
                    result = _missing_result(call_id, asked_in["id"])
                    made_up[asked_in["id"]].append(result["id"])
                    yield Message(step.line, result)
            waiting.clear()
        elif type(step) is Withdraw:
            results = [result for id in step.message_ids for result in made_up.pop(id, ())]
            step = Withdraw(step.line, (*step.message_ids, *results))
            waiting = [call for call in waiting if call[1]["id"] not in step.message_ids]
        elif type(step) is Compaction and step.removed:
            step = Compaction(
                step.line, step.removed.union(*(made_up.get(id, ()) for id in step.removed)), step.messages
            )
        elif type(step) is Bookmark and waiting:
            continue  # A reading that began here would not know of these calls.
        elif type(step) is Unfinished:
            at_end = True
        yield step


def _drop_last(waiting: list[tuple[str, Json]], call_id: str) -> None:
    for at in reversed(range(len(waiting))):
        if waiting[at][0] == call_id:
            del waiting[at]
            return


def _missing_result(call_id: str, asked_in: str) -> Json:
    return {
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{asked_in}/{call_id}")),
        "role": "tool",
        "content": [msgspec.to_builtins(missing_result(call_id, started=True))],
    }
