"""Choosing what to send of a context, within a **budget** of tokens. No I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from gateway.runners.clipping import clip, tokens_in
from persistence.schema.messages import Message, Text
from projections.context import Native
from projections.token_estimate import Estimate, NewestFirstCounter

_ESTIMATE = Estimate()
_FEWEST_TOKENS = 64  # A message that is cut to less is hardly more than the mark of the cut.
_GAP = Message(
    "left-out", "user", [Text("[Earlier messages were left out to fit the context window]")], source={"kind": "context"}
)


class Fitted(NamedTuple):
    messages: list[Message]  # with a result for each call, and a call for each result
    left_out: bool  # whether anything is missing, or was clipped


def longest_message(budget: int) -> int:
    """In a context that is too long, each message but the prompt is clipped to this."""
    return max(budget // 4, _FEWEST_TOKENS)


def room_for_system(budget: int) -> int:
    return budget // 2


def is_summary(message: Message) -> bool:
    return message.role != "system" and (message.source or {}).get("kind") == "compaction"


def last_prompt_index(messages: list[Message]) -> int | None:
    return max((index for index, message in enumerate(messages) if message.is_prompt), default=None)


def longest_prompt(budget: int) -> int:
    """One that is longer would be clipped."""
    return budget - _ESTIMATE.of(_GAP) - _FEWEST_TOKENS


def fit(messages: list[Message], budget: int, *, is_whole: bool) -> Fitted:
    chosen = [message for _, message in sorted(choose(messages, budget, is_whole=is_whole).items())]
    first = next((index for index, message in enumerate(chosen) if message.role != "system"), None)
    if (len(chosen) < len(messages) or not is_whole) and first is not None and chosen[first].role != "user":
        chosen.insert(first, _GAP)  # Chat templates want the user to speak first.
    return Fitted(Native.fit(chosen), chosen != messages or not is_whole)


def choose(messages: list[Message], budget: int, *, is_whole: bool) -> dict[int, Message]:
    """The messages to send, by their index, and clipped where they must be.

    The last prompt gets its room first. System messages then get up to half of the budget, a summary a quarter, and the
    newest others the rest.
    """
    if is_whole and tokens_in(messages) <= budget:
        return dict(enumerate(messages))
    kept, room = {}, budget - _ESTIMATE.of(_GAP)
    if (prompt := last_prompt_index(messages)) is not None:
        kept[prompt] = clip(messages[prompt], longest_prompt(budget))
        room -= tokens_in([kept[prompt]])
    others = [index for index, message in enumerate(messages) if message.role != "system" and index != prompt]
    for share, indexes in (
        (room_for_system(budget), [index for index, message in enumerate(messages) if message.role == "system"]),
        (budget // 4, [others.pop(0)] if others and is_summary(messages[others[0]]) else []),
    ):
        oldest = _oldest(((index, messages[index]) for index in indexes), min(share, room))
        kept |= oldest
        room -= sum(tokens_in([message]) for message in oldest.values())
    newest = _newest(((index, messages[index]) for index in reversed(others)), room, longest_message(budget))
    if len(newest) < len(others) or not is_whole:
        newest = _from_a_prompt(newest, room // 2, prompt or 0)
    return kept | newest


def _oldest(oldest_first: Iterable[tuple[int, Message]], room: int) -> dict[int, Message]:
    kept = {}
    for index, message in oldest_first:
        if room < min(tokens_in([message]), _FEWEST_TOKENS):
            break
        kept[index] = clip(message, room)
        room -= tokens_in([kept[index]])
    return kept


def _newest(newest_first: Iterable[tuple[int, Message]], room: int, longest: int) -> dict[int, Message]:
    kept, counter = {}, NewestFirstCounter(_ESTIMATE.of)
    for index, message in newest_first:
        clipped = clip(message, longest)
        if (room := room - counter.add(clipped)) < 0:
            break
        kept[index] = clipped
    return kept


def _from_a_prompt(kept: dict[int, Message], most: int, prompt: int) -> dict[int, Message]:
    """Drop the turn whose start is missing, unless that loses more than so many tokens. An agent's turn can be vast."""
    start = min((index for index, message in kept.items() if message.is_prompt), default=prompt)
    if tokens_in([message for index, message in sorted(kept.items()) if index < start]) > most:
        return kept
    return {index: message for index, message in kept.items() if index >= start}
