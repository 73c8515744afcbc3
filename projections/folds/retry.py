"""A turn that answers a prompt again, for as long as the old reply waits to be replaced."""

from collections.abc import Sequence

import msgspec

from persistence.schema.events import (
    HISTORY_EVENTS,
    Event,
    Retract,
    TurnEnd,
    TurnMessage,
    TurnRetry,
    TurnStart,
    WholeHistory,
)
from persistence.schema.messages import Message, Reasoning, Text
from projections.registry import BulkUnit

# The reasons for which a retry withdraws the old reply, or else its own output. They are in stored logs.
RETRIED, UNFINISHED_RETRY = "retry", "unfinished retry"


class Retry(msgspec.Struct, frozen=True, array_like=True):
    old_reply: tuple[str, ...]  # the ids of its messages
    added: tuple[str, ...] = ()  # those that the turn has written so far


def is_finished_reply(message: Message) -> bool:
    """It must say or do something. Blank text and reasoning alone would be a poor exchange for the old reply."""
    is_answer = (one.text.strip() if isinstance(one, Text) else type(one) is not Reasoning for one in message.content)
    return message.role == "assistant" and not message.interrupted and any(is_answer)


def _fold(state: Retry | None, event: Event) -> Retry | None:
    data = event.data
    if type(data) is TurnRetry:
        return Retry(tuple(data.message_ids)) if data.message_ids else None
    if state is None or isinstance(data, TurnStart | TurnEnd | WholeHistory):
        return None
    if isinstance(data, TurnMessage):
        return _fold_new_messages(state, [event])
    if isinstance(data, Retract):
        gone = set(data.message_ids)
        old_reply, added = (tuple(id for id in ids if id not in gone) for ids in (state.old_reply, state.added))
        return Retry(old_reply, added) if old_reply else None
    return state


def _fold_new_messages(state: Retry | None, events: Sequence[Event]) -> Retry | None:
    # An earlier release may have added a new reply without withdrawing the old one. Both then stay.
    if state is None or any(is_finished_reply(event.data.message) for event in events):
        return None
    return Retry(state.old_reply, (*state.added, *(event.data.message.id for event in events)))


RETRY: BulkUnit[Retry | None] = BulkUnit(
    "oldReply",
    1,
    None,
    _fold,
    Retry | None,
    {*HISTORY_EVENTS, TurnStart.TYPE, TurnRetry.TYPE, TurnEnd.TYPE},
    lambda state: state and state.old_reply,
    fold_new_messages=_fold_new_messages,
)
