"""Works out the events that make a session's history match a graph's messages. No I/O."""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import uuid4

from ._layout import Json
from ._messages import to_message
from ._nodes import Codec, Node, digest, pack

_EVENT_BY_ROLE = {
    "user": "user/message",
    "system": "user/message",
    "assistant": "assistant/message",
    "tool": "tool/result",
}
_ID_LENGTH = 200


class Line(NamedTuple):
    """All that a writer remembers of a message in the history."""

    id: str
    digest: bytes  # of its node


@dataclass
class Change:
    before: list[Line]
    after: list[Line]
    written: dict[str, Json]  # the messages that are new or edited, by id

    def is_reordering(self) -> bool:
        """Whether edits and additions at the end are not enough, so that the whole history must be replaced."""
        ids = [line.id for line in self.after]
        staying = set(ids)
        kept = [line.id for line in self.before if line.id in staying]
        return ids[: len(kept)] != kept

    def drops_start(self) -> bool:
        """Whether the conversation goes on without its first message, as it does after a trim or a summary."""
        staying = {line.id for line in self.after}
        return any(line.id in staying for line in self.before) and self.before[0].id not in staying

    def edits(self) -> list[tuple[str, Json]]:
        old_ids, new_ids = {line.id for line in self.before}, {line.id for line in self.after}
        gone = [line.id for line in self.before if line.id not in new_ids]
        events: list[tuple[str, Json]] = [("message/retract", {"messageIds": gone})] if gone else []
        for message in self.written.values():
            events.append(("message/upsert", {"message": message}) if message["id"] in old_ids else _added(message))
        return events

    def replacement(self, history: list[Json]) -> list[tuple[str, Json]]:
        """New messages at the end are added as usual, so that a prompt moves the session up the list."""
        by_id = {message["id"]: message for message in history} | self.written
        messages = [by_id[line.id] for line in self.after]
        old_ids = {line.id for line in self.before}
        end = max(index for index, line in enumerate(self.after, 1) if line.id in old_ids)
        return [("history/replace", {"messages": messages[:end]}), *map(_added, messages[end:])]


def change_to(nodes: list[Node], before: list[Line], codec: Codec) -> Change:
    # Messages are matched by their content, because a graph need not give them ids, nor distinct ones.
    unmatched: defaultdict[bytes, deque[Line]] = defaultdict(deque)
    for line in before:
        unmatched[line.digest].append(line)
    digests = [digest(pack(node)) for node in nodes]
    matches = [unmatched[item].popleft() if unmatched[item] else None for item in digests]
    taken = {line.id for line in matches if line}
    change = Change(before, [], {})
    for node, item, match in zip(nodes, digests, matches, strict=True):
        if not match:
            value = codec.load(node)
            match = Line(_free_id(value, taken), item)
            taken.add(match.id)
            change.written[match.id] = to_message(node, value, match.id, codec)
        change.after.append(match)
    return change


def _free_id(value: Any, taken: set[str]) -> str:
    own = value.get("id") if isinstance(value, dict) else getattr(value, "id", None)
    return own if isinstance(own, str) and 0 < len(own) <= _ID_LENGTH and own not in taken else str(uuid4())


def _added(message: Json) -> tuple[str, Json]:
    return _EVENT_BY_ROLE[message["role"]], {"message": message}
