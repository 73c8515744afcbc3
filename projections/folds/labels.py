"""What a session is called: the fields that were set on it, and the prompts that can stand in for a title."""

from collections.abc import Iterable, Sequence
from itertools import islice

import msgspec
from msgspec import UNSET, UnsetType

from persistence.schema.events import (
    HISTORY_EVENTS,
    Event,
    OneMessage,
    Retract,
    SessionUpdate,
    WholeHistory,
    encode,
)
from persistence.schema.messages import Message, texts
from projections.registry import BulkUnit, Unit

TITLE_LENGTH = 80
# The state must stay small, so only this many prompts wait to take the place of a removed first one.
_CANDIDATES = 3
_META_KEPT = 16 * 1024

Prompts = tuple[tuple[str, str], ...]  # message id, start of its text


class LargeMeta(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Stands for a `meta` that is left in the log, because labels and listings stay in memory."""

    seq: int  # of the event that set it
    size: int


class Labels(SessionUpdate):
    large_meta: LargeMeta | UnsetType = UNSET


def _fold_labels(state: Labels, event: Event) -> Labels:
    given = {field: value for field, value in msgspec.structs.asdict(event.data).items() if value is not UNSET}
    if "meta" in given:
        size = len(encode(given["meta"]))
        given |= (
            {"meta": UNSET, "large_meta": LargeMeta(event.seq, size)} if size > _META_KEPT else {"large_meta": UNSET}
        )
    return msgspec.structs.replace(state, **given)


def _fold_prompts(state: Prompts, event: Event) -> Prompts:
    data = event.data
    if isinstance(data, OneMessage):
        message = data.message
        for at, (message_id, _) in enumerate(state):
            if message_id == message.id:
                return (*state[:at], *_candidates([message]), *state[at + 1 :])
        if len(state) < _CANDIDATES and message.is_prompt:
            return (*state, *_candidates([message]))
    elif isinstance(data, WholeHistory):
        return _candidates(data.messages)
    elif isinstance(data, Retract):
        return tuple(prompt for prompt in state if prompt[0] not in data.message_ids)
    return state


def _fold_new_prompts(state: Prompts, events: Sequence[Event]) -> Prompts:
    if len(state) == _CANDIDATES:
        return state
    return (*state, *_candidates(event.data.message for event in events))[:_CANDIDATES]


def _candidates(messages: Iterable[Message]) -> Prompts:
    starts = ((message.id, first_words(message)) for message in messages if message.is_prompt)
    return tuple(islice((prompt for prompt in starts if prompt[1]), _CANDIDATES))


def first_words(message: Message, length: int = TITLE_LENGTH) -> str:
    return title_from(next((text for text in texts(message.content) if text and not text.isspace()), ""), length)


def title_from(prompt: str, length: int = TITLE_LENGTH) -> str:
    return " ".join(prompt.lstrip()[: length * 10].split())[:length].rstrip()


LABELS = Unit("labels", 1, Labels(), _fold_labels, Labels, {SessionUpdate.TYPE}, None)
FIRST_PROMPTS: Unit[Prompts] = BulkUnit(
    "firstPrompts", 1, (), _fold_prompts, Prompts, HISTORY_EVENTS, None, fold_new_messages=_fold_new_prompts
)
