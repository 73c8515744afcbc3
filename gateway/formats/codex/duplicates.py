"""Codex writes most text twice, as an item for the model and as an event for the screen, in either order."""

import re
from collections import deque

import msgspec

from gateway.formats.codex.items import Said, blocks, convert_item, text_of
from gateway.formats.json_lines import Json

_WINDOW = 64  # The two copies lie a few lines apart.
_TOOL_BLOCKS = ("tool-call", "tool-result")
_PLAIN_EVENTS = {"user_message": "user", "agent_message": "assistant"}
# An item holds these parts, but its event leaves them out.
_HIDDEN = re.compile(r"</?image\b[^<>]*>|<(oai-mem-citation|proposed_plan)>(.*?)(?:</\1>|\Z)", re.DOTALL)


def convert_event(event: Json) -> list[Json]:
    """The messages that an event shows."""
    match event:
        case {"type": "user_message"}:
            images = [{"image_url": url} for url in msgspec.convert(event.get("images") or [], list[str])]
            return convert_item({"role": "user", "content": [event.get("message"), images]}, "") or []
        case {"type": "item_completed", "item": {"type": "UserMessage", "content": content}}:
            return convert_item({"role": "user", "content": content}, "") or []
        case (
            {"type": "agent_message", "message": text}
            | {"type": "item_completed", "item": {"type": "AgentMessage", "content": text}}
            | {"type": "item_completed", "item": {"type": "Plan", "text": text}}
        ):
            return convert_item({"role": "assistant", "content": text}, "") or []
        case {"type": "agent_reasoning" | "agent_reasoning_raw_content"}:
            thoughts = blocks(event.get("text"))
        case {"type": "item_completed", "item": {"type": "Reasoning"} as item}:
            thoughts = blocks([item.get("summary_text"), item.get("raw_content")])
        case _:
            return []
    return [message for part in thoughts for message in convert_item({"type": "reasoning", "summary": part}, "") or []]


class Duplicates:
    """Keeps one copy of each text. The item is the fuller one, so an event waits until no item can repeat it."""

    def __init__(self) -> None:
        self.held: list[Said] = []
        self._unmatched_items: deque[set[tuple[str, str]]] = deque(maxlen=_WINDOW)
        self._last_item: Json | None = None  # It is unmatched too, but its keys are not worked out until needed.

    def is_empty(self) -> bool:
        return not (self.held or self._last_item or any(self._unmatched_items))

    def is_plain_copy(self, kind: str, event: Json) -> bool:
        """Most events repeat the last item to the letter, and these need not be converted or compared any further."""
        last, text = self._last_item, event.get("message")
        if not last or last["role"] != _PLAIN_EVENTS.get(kind) or last["content"] != [{"type": "text", "text": text}]:
            return False
        if "<proposed_plan>" in str(text):  # Another event may repeat the plan.
            return False
        self._last_item = None
        return True

    def has_item_for(self, message: Json) -> bool:
        """Whether an event's message repeats an item. Each text of an item is repeated only once."""
        self._index_last_item()
        key = _key(message)
        for keys in self._unmatched_items:
            if key in keys:
                keys.remove(key)
                return True
        return False

    def event(self, said: Said) -> list[Said]:
        """Note an event's message that repeats no item so far. Returns those that have waited long enough."""
        self.held.append(said)
        return [self.held.pop(0)] if len(self.held) > _WINDOW else []

    def item(self, message: Json) -> list[Said]:
        """Note an item's message. Returns the held ones that come before it."""
        if not self.held:
            if message["content"][0]["type"] not in _TOOL_BLOCKS:
                self._index_last_item()
                self._last_item = dict(message)  # The message's own content may yet be split.
            return []
        keys = _keys(message)
        matched = []
        for index in reversed(range(len(self.held))):
            if (key := _key(self.held[index].message)) in keys:
                keys.remove(key)
                matched.append(index)
        if keys:
            self._unmatched_items.append(keys)
        if not matched:
            # Injected context may come between a prompt's two copies.
            return [] if "source" in message or message["role"] == "system" else self.release()
        before = [said for index, said in enumerate(self.held[: matched[0]]) if index not in matched]
        del self.held[: matched[0] + 1]
        return before

    def release(self) -> list[Said]:
        held, self.held = self.held, []
        return held

    def forget(self) -> None:
        """Forget the items seen so far, because the same words in a later turn are another message."""
        self._unmatched_items.clear()
        self._last_item = None

    def _index_last_item(self) -> None:
        if self._last_item:
            self._unmatched_items.append(_keys(self._last_item))
            self._last_item = None


def _speaker(message: Json) -> str:
    return "reasoning" if message["content"][0]["type"] == "reasoning" else str(message["role"])


def _comparable(text: str) -> str:
    return "".join(_HIDDEN.sub("", text).split())


def _key(message: Json) -> tuple[str, str]:
    return _speaker(message), _comparable(text_of(message))


def _keys(message: Json) -> set[tuple[str, str]]:
    """The keys of the events that could repeat an item: all of it, one part of it, or the plan within it."""
    if message["content"][0]["type"] in _TOOL_BLOCKS:
        return set()
    parts = [block["text"] for block in message["content"] if "text" in block]
    parts += [match[2] for match in _HIDDEN.finditer(text_of(message)) if match[1] == "proposed_plan"]
    return {_key(message), *((_speaker(message), text) for part in parts if (text := _comparable(part)))}
