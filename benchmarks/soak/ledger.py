"""What each session must hold. Events and messages are kept as 8-byte fingerprints, so that a long run stays small."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Sequence

import orjson

from benchmarks.corpus import Json, WrongAnswer


class Session:
    """It has one writer, which notes each write here and then repeats it until it is acknowledged."""

    __slots__ = ("attachments", "events", "id", "messages", "owner", "versions")

    def __init__(self, owner: str, id: str) -> None:
        self.owner, self.id = owner, id
        self.events = array("q")  # by seq
        self.messages = array("q")  # by place in the history
        self.versions = array("B")  # of those messages
        self.attachments: list[str] = []  # their links

    def __str__(self) -> str:
        return f"session {self.id} of {self.owner}"

    @property
    def seq(self) -> int:
        return len(self.events) - 1

    def word(self, place: int, version: int) -> str:
        """A word that only this version of this message has."""
        return f"{self.id}m{place}v{version}"

    def note(self, events: Sequence[Json]) -> None:
        for event in events:
            self.events.append(of_event(event))
            if message := event["data"].get("message"):
                if (place := place_of(message["id"])) == len(self.messages):
                    self.messages.append(0)
                    self.versions.append(0)
                self.messages[place] = of_message(message)
                self.versions[place] += 1


def id_at(place: int) -> str:
    return f"m{place}"


def place_of(message_id: str) -> int:
    return int(message_id.removeprefix("m"))


def of_event(event: Json) -> int:
    data = event["data"]
    if "message" in data:
        return _fingerprint([event["type"], event.get("turn"), of_message(data["message"])])
    return _fingerprint([event["type"], event.get("turn"), *map(data.get, ("messageId", "text", "status"))])


def of_message(message: Json) -> int:
    return _fingerprint([message["id"], message["role"], message["content"]])


def compare(where: str, found: Sequence[int], expected: Sequence[int]) -> None:
    """Raises WrongAnswer, which says how they differ, unless they are the same fingerprints in the same order."""
    if list(found) == list(expected):
        return
    missing, extra = Counter(expected) - Counter(found), Counter(found) - Counter(expected)
    doubled = sum(count for one, count in extra.items() if one in expected)
    counts = {"lost": missing.total(), "doubled": doubled, "never written": extra.total() - doubled}
    faults = ", ".join(f"{count} {fault}" for fault, count in counts.items() if count) or "out of order"
    first = next((at for at, (a, b) in enumerate(zip(found, expected, strict=False)) if a != b), None)
    first = min(len(found), len(expected)) if first is None else first
    raise WrongAnswer(f"{where}: {faults}, from item {first} of {len(expected)}")


def _fingerprint(value: object) -> int:
    text = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)
