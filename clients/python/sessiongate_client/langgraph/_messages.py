"""LangChain's messages as the gateway's, and back. No I/O.

A message is rebuilt from its blocks, so its text is stored once and an edit in the gateway takes effect.
`meta.langchain` holds what the blocks do not give:

- `fields`: the other fields, if they are plain JSON.
- `encoded`: those that are not, or that repeat the text of a block, for which they have `{"$text": INDEX}`.
- `whole`: all of a value that is not one of the four usual classes, encoded in the same way.
- `texts`: how many texts the blocks had, if any of the above may refer to them.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)

from ._blocks import call_id, to_block, to_part, to_tool_call
from ._codec import Codec, Tree, from_json, pack, to_json, unpack
from ._layout import Json

_CLASSES: dict[str, type[BaseMessage]] = {
    "user": HumanMessage,
    "assistant": AIMessage,
    "system": SystemMessage,
    "tool": ToolMessage,
}
_MAY_REPEAT_TEXT = "content", "additional_kwargs"
_STAND_IN_CODES = "not_started", "outcome_unknown"


class _Builder:
    """Makes messages as unpickling does. Their fields were valid when stored, and checking them again is slow."""

    def __init__(self, message_class: type[BaseMessage]) -> None:
        self._class = message_class
        self._state = message_class(content="", tool_call_id="").__getstate__()
        self._defaults = self._state["__dict__"]
        self._containers = [(name, type(value)) for name, value in self._defaults.items() if value in ([], {})]

    def build(self, fields: Json) -> BaseMessage:
        values = self._defaults.copy()
        for name, container in self._containers:
            values[name] = container()
        values.update(fields)
        if len(values) > len(self._defaults):  # The class does not declare one of the fields.
            return self._class(**fields)
        message = self._class.__new__(self._class)
        own = {"__dict__": values, "__pydantic_fields_set__": set(fields), "__pydantic_extra__": {}}
        message.__setstate__(self._state | own)
        return message


_BUILDERS = {role: _Builder(message_class) for role, message_class in _CLASSES.items()}


def to_message(tree: Tree, value: Any, message_id: str, codec: Codec) -> Json:
    """`value` is what `tree` loads as."""
    message = {"id": message_id, **_shown(value)}
    texts = list(_texts(message["content"]))

    def refer_to_text(part: Tree, depth: int) -> Json | None:
        return {"$text": texts.index(part)} if isinstance(part, str) and part in texts else None

    rest: Json = {}
    if type(value) is not _CLASSES[message["role"]]:
        rest = {"whole": to_json(tree, refer_to_text), "texts": len(texts)}
    else:
        given = _fields_of(codec.dump(type(value)(**_implied_fields(message))))
        for name, field in _fields_of(tree).items():
            if name not in given or pack(field) != pack(given[name]):
                stored = to_json(field, refer_to_text if name in _MAY_REPEAT_TEXT else None)
                if stored == field and name != "content":
                    rest.setdefault("fields", {})[name] = stored
                else:
                    rest.setdefault("encoded", {})[name], rest["texts"] = stored, len(texts)
    if rest:
        message.setdefault("meta", {})["langchain"] = rest
    return message


def to_value(message: Json, codec: Codec) -> Any:
    fields = _implied_fields(message)
    if type(rest := message.get("meta", {}).get("langchain")) is dict:  # Another writer may use this key too.
        if type(plain := rest.get("fields")) is dict:
            fields |= plain
        # If an edit has added or removed a text, the references no longer fit, and the blocks alone count.
        if "texts" in rest and rest["texts"] == len(texts := list(_texts(message["content"]))):
            tree = from_json(rest.get("whole", rest.get("encoded", {})), lambda _, index: texts[index])
            if "whole" in rest:
                return codec.load(tree)
            fields |= codec.load(tree)
    return _BUILDERS[message["role"]].build(fields)


def is_plain_text(message: Json) -> bool:
    """Most messages are, and they take a shorter way when a thread is loaded."""
    blocks = message["content"]
    return len(blocks) == 1 and blocks[0]["type"] == "text" and message["role"] != "tool"


def is_stand_in(message: Json) -> bool:
    """Whether the gateway made this up when a turn ended, as the result of a call that had none."""
    return message["role"] == "tool" and any(block.get("code") in _STAND_IN_CODES for block in message["content"])


def one_result_each(message: Json) -> list[Json]:
    """Another agent may have put several tools' results in one message, which LangChain cannot."""
    results = [one for one in message["content"] if one["type"] == "tool-result"] if message["role"] == "tool" else []
    if len(results) < 2:
        return [message]
    return [message | {"id": f"{message['id'][:185]}#result{n}", "content": [block]} for n, block in enumerate(results)]


def stored_id(message_id: str) -> str:
    """The id by which the gateway knows a message, which differs if `one_result_each` made it."""
    return re.sub(r"#result\d+$", "", message_id)


def _shown(value: Any) -> Json:
    """The role, blocks and labels of any value that a list of messages may hold."""
    # LangChain refuses what is not a message, and its translators assume that a provider's blocks are well formed.
    with suppress(ValueError, NotImplementedError, TypeError, KeyError, AttributeError):
        return _shown_message(convert_to_messages([value])[0])
    return {"role": "user", "source": {"kind": "context"}, "content": [{"type": "data", "value": repr(value)}]}


def _shown_message(message: BaseMessage) -> Json:
    parts = list(message.content_blocks)
    parts += [call for call in getattr(message, "invalid_tool_calls", ()) if call not in parts]
    blocks = [block for part in parts if (block := to_block(part))]
    if isinstance(message, ToolMessage):
        result = {"type": "tool-result", "callId": call_id(message.tool_call_id), "content": blocks}
        return {"role": "tool", "content": [result | ({"isError": True} if message.status == "error" else {})]}
    if isinstance(message, AIMessage):
        return {"role": "assistant", "content": blocks} | (
            {"meta": meta} if (meta := _model_and_usage(message)) else {}
        )
    if message.additional_kwargs.get("lc_source") == "summarization":
        return {"role": "user", "content": blocks, "source": {"kind": "compaction"}}
    role = "system" if isinstance(message, SystemMessage) else getattr(message, "role", "user")
    return {"role": role if role in ("system", "assistant") else "user", "content": blocks}


def _model_and_usage(message: AIMessage) -> Json:
    meta: Json = {}
    if isinstance(model := message.response_metadata.get("model_name") or message.response_metadata.get("model"), str):
        meta["model"] = model
    if usage := message.usage_metadata:
        counts = {
            "inputTokens": usage["input_tokens"],
            "outputTokens": usage["output_tokens"],
            "cacheReadTokens": usage.get("input_token_details", {}).get("cache_read"),
            "cacheWriteTokens": usage.get("input_token_details", {}).get("cache_creation"),
            "reasoningTokens": usage.get("output_token_details", {}).get("reasoning"),
        }
        meta["usage"] = {name: count for name, count in counts.items() if count is not None}
    return meta


def _implied_fields(message: Json) -> Json:
    if is_plain_text(message):
        return {"id": message["id"], "content": message["content"][0]["text"]}
    fields: Json = {"id": message["id"]}
    blocks = message["content"]
    if message["role"] == "tool":
        result: Json = next((block for block in blocks if block["type"] == "tool-result"), {})
        blocks = result.get("content", blocks)
        fields |= {"tool_call_id": result.get("callId", ""), "status": "error" if result.get("isError") else "success"}
    parts = []
    for block in blocks:
        if block["type"] == "tool-call":
            call = to_tool_call(block)
            fields.setdefault(f"{call['type']}s", []).append(call)
        elif block["type"] != "reasoning":
            parts.append(to_part(block))
    fields["content"] = parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" else parts or ""
    return fields


def _texts(blocks: list[Json]) -> Iterator[str]:
    for block in blocks:
        if "text" in block:
            yield block["text"]
        elif "url" in block:
            yield block["url"]
            yield block["url"].rpartition(";base64,")[2]
        elif "content" in block:
            yield from _texts(block["content"])


def _fields_of(tree: Tree) -> Json:
    _module, _class, fields, *_ = unpack(tree.packed)
    return dict(fields)
