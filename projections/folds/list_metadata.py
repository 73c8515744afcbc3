"""Whether a session is blank, and when it was last prompted. One fold for live sessions, probes and the cache."""

import msgspec
from msgspec import UNSET

from persistence.schema.events import Event, TurnStart, UserMessage
from projections.registry import Unit


class ListMetadata(msgspec.Struct, frozen=True, rename="camel"):
    blank: bool
    last_prompt_at: int | None


def _fold(state: ListMetadata, event: Event) -> ListMetadata:
    data = event.data
    if isinstance(data, TurnStart) and state.blank:
        return ListMetadata(False, state.last_prompt_at)
    if isinstance(data, UserMessage) and data.message.is_prompt:
        at = event.time if data.message.time is UNSET else min(event.time, data.message.time)
        if state.last_prompt_at is None or at > state.last_prompt_at:
            return ListMetadata(state.blank, at)
    return state


LIST_METADATA = Unit(
    "sessionListMetadata", 1, ListMetadata(True, None), _fold, ListMetadata, {TurnStart.TYPE, UserMessage.TYPE}
)
