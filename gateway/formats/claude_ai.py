"""The data export of claude.ai."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec

from gateway.formats import anthropic
from gateway.formats.api_messages import name_calls
from gateway.formats.chat_tree import Chat, Node
from gateway.formats.data_export import attachment, holds_conversations, read_export, source_link
from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.messages import fitted
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Header, Transcript
from gateway.formats.values import iso_time
from persistence.schema.shapes import Id
from persistence.schema.usage import reply_meta

_NO_PARENT = "00000000-0000-4000-8000-000000000000"
_ROLES = {"human": "user", "assistant": "assistant"}
_UNSEEN = ("token_budget", "flag")


class _Conversation(msgspec.Struct):
    uuid: Id
    chat_messages: list[Any]
    name: str | None = None
    model: Any = None
    created_at: Any = None
    updated_at: Any = None
    current_leaf_message_uuid: str | None = None


class _Message(msgspec.Struct):
    uuid: Id
    sender: str
    text: str | None = None  # Old exports have only this. In new ones it repeats `content`, with notes for tools.
    content: list[Json] | None = None
    created_at: Any = None
    attachments: list[Json] | None = None
    files: list[Json] | None = None


def recognises(file: SourceFile) -> bool:
    return holds_conversations(file, "chat_messages", "uuid")


def read(file: SourceFile) -> Iterator[Transcript]:
    return read_export(file, _chat)


def _chat(text: bytes) -> Chat:
    given = msgspec.json.decode(text, type=_Conversation)
    time = iso_time(given.created_at) or 0
    header = Header("claude-ai", 1, given.uuid, time)
    chat = Chat(header, given.name, iso_time(given.updated_at), [], given.current_leaf_message_uuid)
    for number, value in enumerate(given.chat_messages, 1):
        fields, messages = mapping(value), []
        time = iso_time(fields.get("created_at")) or time
        try:
            messages = [message | {"time": time} for message in _messages(msgspec.convert(value, _Message), given)]
        except msgspec.ValidationError as error:
            chat.left_out.append(f"message {number}: {error}")
        # Older exports do not say what a message follows, and list those of all branches in one row.
        parent = string(fields.get("parent_message_uuid")) or (chat.nodes[-1].id if chat.nodes else _NO_PARENT)
        id = string(fields.get("uuid")) or f"bad-{number}"
        chat.nodes.append(Node(id, None if parent == _NO_PARENT else parent, time, messages))
    return chat


def _messages(given: _Message, conversation: _Conversation) -> Iterator[Json]:
    """One reply holds all its tool calls and their results, which become messages of their own."""
    if not (role := _ROLES.get(given.sender)):
        raise msgspec.ValidationError(f"the sender {given.sender!r} is unknown")
    blocks = [block for part in given.content or () for block in _blocks(part)] or anthropic.blocks(given.text)
    documents = {
        (string(each.get("file_name")), text): None
        for each in given.attachments or ()
        if (text := string(each.get("extracted_content")))
    }
    named = {name for name, _ in documents}
    files = [(each.get("file_uuid"), string(each.get("file_name"))) for each in given.files or ()]
    blocks += [attachment(id, name) for id, name in files if name not in named]
    pasted = [{"type": "text", "text": text} | ({"meta": {"name": name}} if name else {}) for name, text in documents]
    if not blocks:  # The site makes an attachment of a long text that is pasted, and that may be the whole prompt.
        blocks, pasted = pasted, []
    meta = reply_meta(conversation.model, None) if role == "assistant" else {}
    unnamed_calls: list[str] = []
    for at, (is_result, run) in enumerate(groupby(blocks, lambda block: block["type"] == "tool-result")):
        id = fitted(f"{given.uuid}~{at + 1}") if at else given.uuid
        message = {"id": id, "role": "tool" if is_result else role, "content": (content := list(run))}
        name_calls(content, id, unnamed_calls)
        yield message | {"meta": meta} if meta and not is_result else message
    if pasted:
        yield {"id": fitted(f"{given.uuid}~files"), "role": role, "content": pasted, "source": {"kind": "context"}}


def _blocks(part: object) -> list[Json]:
    match part:
        case {"type": "text" | "voice_note", "text": str(text), **rest}:
            return anthropic.blocks(_with_sources(text, rest.get("citations")))
        case {"type": "thinking", "thinking": str(text)}:
            return [{"type": "reasoning", "text": text}] if text else []
        case {"type": "knowledge", **page} if any(texts := [string(page.get(key)) for key in ("title", "url", "text")]):
            return anthropic.blocks("\n".join(filter(None, texts)))
        case {"type": "tool_result", "content": list(content), **rest}:
            (result,) = anthropic.blocks(rest | {"type": "tool_result"})
            return [result | {"content": [block for each in content for block in _blocks(each)]}]
        case {"type": kind} if kind in _UNSEEN:
            return []
    return anthropic.blocks([part])


def _with_sources(text: str, citations: object) -> str:
    """The site shows a link after each passage that has a source."""
    links = set()
    for citation in citations if isinstance(citations, list) else ():
        match citation:
            case {"end_index": int(end), "details": {"url": str(url)}} | {"end_index": int(end), "url": str(url)}:
                links.add((end, url))
    for end, url in sorted(links, reverse=True):
        text = f"{text[:end]} {source_link(url)}{text[end:]}"
    return text
