"""Seeded conversations, the same for every store."""

import random
import string
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]
COMMON = "common"


class Shape(NamedTuple):
    """The size of a store."""

    sessions: int
    messages: int  # In each session

    def __str__(self) -> str:
        return f"{self.sessions}x{self.messages}"


class WrongAnswer(Exception):
    """A store answered, but not with what it was given."""


def check(what: str, got: object, expected: object) -> None:
    if got != expected:
        raise WrongAnswer(f"{what}: expected {expected!r:.300}, got {got!r:.300}")


def _zipf_words(size: int) -> list[str]:
    """Each word is repeated by Zipf's law, so that a uniform choice gives the frequencies of natural text."""
    rng = random.Random(0)
    words = [COMMON, *("".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 8))) for _ in range(size - 1))]
    return [word for rank, word in enumerate(words, 1) for _ in range(round(4 * size / rank))]


WORDS = _zipf_words(5000)


def message(rng: random.Random, role: str = "user", suffix: str = "") -> Json:
    text = " ".join(rng.choices(WORDS, k=20 if role == "user" else 80)) + suffix
    message_id = str(uuid.UUID(int=rng.getrandbits(128), version=4))
    return {"id": message_id, "role": role, "content": [{"type": "text", "text": text}]}


def text_of(message: Json) -> str:
    return str(message["content"][0]["text"])


def session_id(number: int) -> str:
    return f"s{number:06}"


def rare_word(number: int) -> str:
    """A word found only in that session's first prompt."""
    return f"needle{number}"


def title(number: int) -> str:
    return f"Session {number}"


def header(number: int) -> Json:
    created = 1_750_000_000_000 + number * 60_000
    return {"id": session_id(number), "createdAt": created, "cwd": f"/projects/p{number % 20}"}


def turns(number: int, messages: int) -> Iterator[tuple[Json, Json]]:
    rng = random.Random(number)
    for turn in range(messages // 2):
        yield message(rng, suffix="" if turn else f" {rare_word(number)}"), message(rng, "assistant")


def transcript(number: int, messages: int) -> list[Json]:
    return [each for turn in turns(number, messages) for each in turn]


def newest_first(shape: Shape) -> list[str]:
    return [session_id(number) for number in reversed(range(shape.sessions))]
