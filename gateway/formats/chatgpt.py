"""The data export of ChatGPT."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from gateway.formats.chat_tree import Chat, Node
from gateway.formats.data_export import attachment, holds_conversations, read_export, source_link
from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.messages import tool_call, tool_result
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Header, Transcript, digest_of
from gateway.formats.values import objects
from persistence.schema.shapes import Id
from persistence.schema.usage import reply_meta

# The site draws a citation or a widget in place of each of these. Newer ones are set off by private-use characters.
_MARK = re.compile("\ue200[^\ue200\ue201]*\ue201|【[^【】†]*†[^【】]*】|[\ue200-\ue206]")
_ENTITY = re.compile('\ue200\\w*entity\ue202\\["[^"]*", ?"([^"]*)"')
# The fields that hold the text of those kinds of content that have no `parts`.
_TEXT_FIELDS = (
    "user_profile",
    "user_instructions",
    "model_set_context",
    "title",
    "url",
    "text",
    "result",
    "output_str",
)
_UNSEEN = ("reasoning_recap", "computer_output", "app_pairing_content")


class _Conversation(msgspec.Struct):
    mapping: dict[str, Any]
    create_time: float | None = None
    update_time: float | None = None
    conversation_id: Id | None = None
    id: Id | None = None
    title: str | None = None
    current_node: str | None = None


class _Author(msgspec.Struct):
    role: Literal["system", "user", "assistant", "tool"]


class _Message(msgspec.Struct):
    author: _Author
    content: Json
    create_time: float | None = None
    recipient: str | None = None
    metadata: Json | None = None

    @property
    def is_call(self) -> bool:
        return self.author.role == "assistant" and self.recipient not in (None, "all")


def recognises(file: SourceFile) -> bool:
    return holds_conversations(file, "mapping", "create_time")


def read(file: SourceFile) -> Iterator[Transcript]:
    return read_export(file, _chat)


def _chat(text: bytes) -> Chat:
    given = msgspec.json.decode(text, type=_Conversation)
    parents = {id: _parent_of(node) for id, node in given.mapping.items() if isinstance(node, dict)}
    by_id, left_out = dict[str, _Message](), []
    for id, node in given.mapping.items():
        try:
            if message := msgspec.convert(node, Json).get("message"):
                by_id[msgspec.convert(id, Id)] = msgspec.convert(message, _Message)
        except msgspec.ValidationError as error:
            left_out.append(f"message {id[:40]}: {error}")
    created_at = _time(given.create_time) or 0
    origins = [string(mapping(each.metadata).get("branching_from_conversation_id")) for each in by_id.values()]
    origin = next(filter(None, reversed(origins)), None)
    session_id = given.conversation_id or given.id or "chatgpt-" + digest_of([created_at, next(iter(parents), "")])
    header = Header("chatgpt", 1, session_id, created_at, None, origin, relation="fork" if origin else None)
    chat = Chat(header, given.title, _time(given.update_time), [], given.current_node, left_out)
    results = _results(by_id, parents)
    in_results = {id for _, run in results.values() for id in run}
    for id, parent in parents.items():
        message = None
        if id in results:
            call, run = results[id]
            message = _result(call, [by_id[each] for each in run], chat)
        elif id in by_id and id not in in_results:
            message = _message(id, by_id[id], chat)
        time = (id in by_id and _time(by_id[id].create_time)) or created_at
        chat.nodes.append(Node(id, parent, time, [message | {"id": id, "time": time}] if message else []))
    return chat


def _parent_of(node: Json) -> str | None:
    """A bad link counts as one to a lost node. Taking it for a root would hide all that came before."""
    return None if node.get("parent") is None else str(node["parent"])


def _results(by_id: dict[str, _Message], parents: dict[str, str | None]) -> dict[str, tuple[str, list[str]]]:
    """A tool may answer with a run of messages, which make one result. Maps the first of each to its call and run."""
    children = defaultdict(list)  # Newer exports name only the parents.
    for id, parent in parents.items():
        children[parent].append(id)
    from_tools = {id for id, message in by_id.items() if message.author.role == "tool"}
    results = {}
    for id in from_tools:
        if (call := parents[id] or "") in by_id and by_id[call].is_call:
            run = [id]
            while len(following := children[run[-1]]) == 1 and following[0] in from_tools:
                run += following
            results[id] = call, run
    return results


def _result(call: str, run: list[_Message], chat: Chat) -> Json:
    content = [block for part in run for block in _content(part, chat)]
    failed = any(part.content.get("content_type") == "system_error" for part in run)
    return {"role": "tool", "content": [tool_result(call, content, failed=failed)]}


def _message(id: str, given: _Message, chat: Chat) -> Json | None:
    role, metadata, content = given.author.role, given.metadata or {}, _content(given, chat)
    if given.is_call:
        arguments = "\n".join(block.get("text", "") for block in content)
        content = [tool_call(id, str(given.recipient), arguments)]
    elif not content:
        return None
    elif role == "tool" and "finished_text" in metadata:  # The first reasoning models showed their thoughts so.
        content = [block | {"type": "reasoning"} if "text" in block else block for block in content]
    elif role == "tool" and all("text" in block for block in content):  # It answers no call, and is not a picture.
        return {"role": "system", "content": content, "source": {"kind": "context"}}
    elif role == "system" or _is_hidden(given):
        return {"role": "user" if role == "user" else "system", "content": content, "source": {"kind": "context"}}
    if role == "user":
        return {"role": role, "content": content}
    message: Json = {"role": "assistant", "content": content}
    if meta := reply_meta(metadata.get("model_slug"), None):
        message["meta"] = meta
    was_stopped = mapping(metadata.get("finish_details")).get("type") == "interrupted"
    return message | {"interrupted": True} if was_stopped else message


def _is_hidden(given: _Message) -> bool:
    kind = str(given.content.get("content_type"))
    is_marked = (given.metadata or {}).get("is_visually_hidden_from_conversation") and kind != "thoughts"
    return bool(is_marked) or kind.endswith("_editable_context")


def _content(given: _Message, chat: Chat) -> list[Json]:
    metadata, files = given.metadata or {}, dict[object, str | None]()
    match given.content:
        case {"parts": list(parts)}:
            pass
        case {"thoughts": list(thoughts)}:
            texts = (string(mapping(each).get(key)) for each in thoughts for key in ("summary", "content"))
            return [{"type": "reasoning", "text": text}] if (text := "\n\n".join(filter(None, texts))) else []
        case {"content_type": kind} if kind in _UNSEEN:
            return []
        case content if content.keys() & _TEXT_FIELDS:
            parts = ["\n".join(filter(None, (string(content.get(key)) for key in _TEXT_FIELDS)))]
        case content:
            chat.unknown_kinds.append(f"content {content.get('content_type')}")
            parts = [content]
    for each in objects(metadata.get("attachments")):
        files[string(each.get("id"))] = string(each.get("name"))
    for each in objects(mapping(metadata.get("aggregate_result")).get("messages")):  # A program's plots are here.
        if url := string(each.get("image_url")):
            parts = [*parts, {"asset_pointer": url}]
    if given.author.role == "assistant" and not given.is_call:
        parts = [_with_sources(part, metadata) if isinstance(part, str) else part for part in parts]
    blocks = [block for part in parts if (block := _block(part, files))]
    return blocks + [attachment(id, name) for id, name in files.items()]


def _block(part: object, files: dict[object, str | None]) -> Json | None:
    """A picture is both a part and an attachment, so it is taken out of `files`."""
    match part:
        case None:
            return None
        case str(text) | {"content_type": "audio_transcription", "text": str(text)}:
            return {"type": "text", "text": text} if text.strip() else None
        case {"asset_pointer": str(pointer)} | {"audio_asset_pointer": {"asset_pointer": str(pointer)}}:
            id = pointer.rpartition("://")[2]
            return attachment(id, files.pop(id, None))
    return {"type": "data", "value": part}


def _with_sources(text: str, metadata: Json) -> str:
    """Put Markdown in place of the marks."""
    shown: dict[object, str] = {}
    for citation in objects(metadata.get("citations")):
        match citation:
            case {"start_ix": int(start), "end_ix": int(end), "metadata": {"url": str(url)}}:
                shown[text[start:end]] = source_link(url)
    for reference in objects(metadata.get("content_references")):
        match reference:
            case {"matched_text": str(mark), "alt": str(alt)} if alt:
                shown[mark] = alt
            case {"matched_text": str(mark), "url": str(url)}:
                shown[mark] = source_link(url)

    def replacement(mark: re.Match[str]) -> str:
        return shown.get(mark[0]) or (entity[1] if (entity := _ENTITY.match(mark[0])) else "")

    return _MARK.sub(replacement, text)


def _time(seconds: float | None) -> int | None:
    return round(seconds * 1000) if seconds and 0 < seconds < 10**11 else None
