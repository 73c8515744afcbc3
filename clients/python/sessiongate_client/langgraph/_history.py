"""Works out the events that make a session's history match a graph's messages. No I/O."""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import uuid4

from ._codec import Codec, Tree, digest, pack
from ._layout import ID_LENGTH, Json
from ._messages import stored_id, to_message

_EVENT_BY_ROLE = {
    "user": "user/message",
    "system": "user/message",
    "assistant": "assistant/message",
    "tool": "tool/result",
}


class Fingerprint(NamedTuple):
    """All that a writer remembers of a message in the history."""

    id: str
    digest: bytes  # of its tree


@dataclass
class Change:
    before: list[Fingerprint]
    after: list[Fingerprint]
    written: dict[str, Json]  # the messages that are new or edited, by id

    def needs_replacement(self) -> bool:
        """Whether edits and additions at the end are not enough, so that the whole history must be replaced."""
        ids = [one.id for one in self.after]
        staying = set(ids)
        kept = [one.id for one in self.before if one.id in staying]
        changed = (one.id for one in self.before if one.id in self.written or one.id not in staying)
        return ids[: len(kept)] != kept or any(stored_id(id) != id for id in changed)

    def drops_start(self) -> bool:
        """Whether the conversation goes on without its first message, as it does after a trim or a summary."""
        staying = {one.id for one in self.after}
        return any(one.id in staying for one in self.before) and self.before[0].id not in staying

    def edits(self) -> list[tuple[str, Json]]:
        old_ids, new_ids = {one.id for one in self.before}, {one.id for one in self.after}
        gone = [one.id for one in self.before if one.id not in new_ids]
        events: list[tuple[str, Json]] = [("message/retract", {"messageIds": gone})] if gone else []
        for message in self.written.values():
            events.append(("message/upsert", {"message": message}) if message["id"] in old_ids else _added(message))
        return events

    def replacement(self, history: list[Json]) -> list[tuple[str, Json]]:
        """New messages at the end are added as usual, so that a prompt moves the session up the list."""
        by_id = {message["id"]: message for message in history} | self.written
        messages = [by_id[one.id] for one in self.after]
        old_ids = {one.id for one in self.before}
        end = max((index for index, one in enumerate(self.after, 1) if one.id in old_ids), default=0)
        return [("history/replace", {"messages": messages[:end]}), *map(_added, messages[end:])]


def change_to(trees: list[Tree], before: list[Fingerprint], codec: Codec) -> Change:
    # Messages are matched by their content, because a graph need not give them ids, nor distinct ones.
    unmatched: defaultdict[bytes, deque[Fingerprint]] = defaultdict(deque)
    for one in before:
        unmatched[one.digest].append(one)
    digests = [digest(pack(tree)) for tree in trees]
    matches = [unmatched[item].popleft() if unmatched[item] else None for item in digests]
    taken = {one.id for one in matches if one}
    change = Change(before, [], {})
    for tree, item, match in zip(trees, digests, matches, strict=True):
        if not match:
            value = codec.load(tree)
            match = Fingerprint(_free_id(value, taken), item)
            taken.add(match.id)
            change.written[match.id] = to_message(tree, value, match.id, codec)
        change.after.append(match)
    return change


def _free_id(value: Any, taken: set[str]) -> str:
    own = value.get("id") if isinstance(value, dict) else getattr(value, "id", None)
    return own if isinstance(own, str) and 0 < len(own) <= ID_LENGTH and own not in taken else str(uuid4())


def _added(message: Json) -> tuple[str, Json]:
    return _EVENT_BY_ROLE[message["role"]], {"message": message}
