"""A task of Cline's editor extension, up to version 3.

Its history is what the model was sent, so prompts, tool calls and results are mostly marked up inside plain text.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from gateway.formats.api_messages import by_speaker
from gateway.formats.cline.lists import entries, first_message
from gateway.formats.errors import SourceError
from gateway.formats.json_document import array_items
from gateway.formats.json_file import object_beside
from gateway.formats.json_lines import Json, mapping, parse_line, string
from gateway.formats.messages import said, text_blocks, tool_call, tool_result
from gateway.formats.openai_list import header_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Header, Step, Transcript
from gateway.formats.turns import Turns
from gateway.formats.values import milliseconds, objects
from persistence.schema.usage import reply_meta, token_count, token_usage

HISTORY = "api_conversation_history.json"

# The model speaks to the person through these tools, and Cline shows this argument as a reply.
_SPEECH = {
    "attempt_completion": "result",
    "ask_followup_question": "question",
    "plan_mode_respond": "response",
    "plan_mode_response": "response",
    "act_mode_respond": "response",
}
_TOOLS = (
    "execute_command|read_file|write_to_file|replace_in_file|apply_patch|search_files|list_files|browser_action|"
    "list_code_definition_names|use_mcp_tool|access_mcp_resource|load_mcp_documentation|web_fetch|web_search|new_task|"
    "new_rule|condense|summarize_task|report_bug|generate_explanation|use_skill|use_subagents"
)
_ELEMENT = re.compile(rf"<(thinking|{_TOOLS}|{'|'.join(_SPEECH)})>(.*?)(</\1>|\Z)", re.DOTALL)
_ARGUMENT = re.compile(r"<(\w+)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_RESULT = re.compile(r"\[(\w+)(?:.{0,2000}?)\] Result:\s?", re.DOTALL)
# What the person typed is in one of these tags: at the start of a text, or after a line that announces it.
_TYPED = re.compile(
    r"(?:\A|^(?:The user|New |You seem)[^\n]*[:.]\n)<(task|feedback|answer|user_message)>\n?(.*?)\n?(?:</\1>|\Z)",
    re.DOTALL | re.MULTILINE,
)
_CWD = re.compile(r"^# Current Working Directory \((?!Primary: )(.+)\) Files$", re.MULTILINE)
_STOPPED = re.compile(r"\[Response interrupted by (?:user|API Error)\]\Z")


def read(file: SourceFile) -> list[Transcript]:
    if not (first := first_message(file)):
        return []
    former, folder = header_of(file), file.path.absolute().parent.name
    started_at = int(folder) if re.fullmatch("[0-9]{13}", folder) else None  # A task's id is its time.
    cwd = next((found[1] for block in first["content"] if (found := _CWD.search(block.get("text", "")))), None)
    header = Header(
        "cline",
        1,
        folder if started_at else former.session_id.replace("openai", "cline"),
        started_at or milliseconds(first.get("meta", {}).get("ts")) or former.created_at,
        cwd,
        dated=False,
        rewritten=True,
        formerly=(former,),
    )
    return [Transcript(header, lambda _: _steps(file, started_at))]


def _steps(file: SourceFile, time: int | None) -> Iterator[Step]:
    line, turns, requests = 1, Turns(), _requests(file)
    calls: dict[str, str] = {}  # The name of each call that awaits its result, by its id.
    for line, index, entry in entries(file):
        fields, is_reply = entry.get("meta", {}), entry["role"] == "assistant"
        request = requests.get(index - is_reply, {})
        time = milliseconds(fields.get("ts")) or milliseconds(request.get("ts")) or time
        message = said(entry["id"], entry["role"], entry["content"], time)
        if is_reply:
            message |= _reply(message)
            calls = {block["id"]: block["name"] for block in message["content"] if block["type"] == "tool-call"}
            model = mapping(fields.get("modelInfo")).get("modelId") or request.get("model")
            meta = reply_meta(model, _usage(request, mapping(mapping(fields.get("metrics")).get("tokens"))))
            yield from turns.add(line, message | {"meta": meta} if meta else message)
        else:
            for each in _from_user(message, calls):
                yield from turns.add(line, each)
    yield from turns.end_of_file(line)


def _requests(file: SourceFile) -> dict[int, Json]:
    """The time, model and figures of each call to the model, by the index of the message that it sent last."""
    changes = objects(object_beside(file, file.path.with_name("task_metadata.json")).get("model_usage"))
    requests = {}
    for row in _shown(file):
        match row:
            case {
                "say": "api_req_started",
                "conversationHistoryIndex": int(before),
                "ts": int(time),
                "text": str(text),
            }:
                figures = mapping(parse_line(text.encode()))
                figures.pop("request", None)  # It repeats the whole message.
                used = [each.get("model_id") for each in changes if (milliseconds(each.get("ts")) or 0) <= time]
                requests[before + 1] = figures | {"ts": time, "model": used[-1] if used else None}
    return requests


def _shown(file: SourceFile) -> Iterator[object]:
    """What the editor showed, a row at a time, because this file holds the whole conversation again."""
    side = file.beside(file.path.with_name("ui_messages.json"))
    with suppress(SourceError):  # It may be missing or half written. The task is read again when that changes.
        for text in array_items(side.pieces()):
            yield parse_line(text or b"")


def _usage(request: Json, tokens: Json) -> Json | None:
    """Both records leave cached tokens out of the input. The message's own does not tell reads from writes."""
    read, written = request.get("cacheReads"), request.get("cacheWrites")
    all_input = token_count(request.get("tokensIn"), read, written)
    return token_usage(all_input, request.get("tokensOut"), cache_read=read, cache_write=written) or token_usage(
        token_count(tokens.get("prompt"), tokens.get("cached")),
        tokens.get("completion"),
        cache_read=tokens.get("cached"),
    )


def _reply(message: Json) -> Json:
    blocks: list[Json] = []
    marks = {}
    for block in message["content"]:
        if block["type"] != "text":
            blocks.append(block)
            continue
        text, was_stopped = _STOPPED.subn("", block["text"])
        if was_stopped:
            marks["interrupted"] = True
        start = 0
        for element in _ELEMENT.finditer(text):
            name, body, closing = element.groups()
            if not closing:  # It was cut off, or the reply only mentions the tag.
                break
            blocks += _text(text[start : element.start()])
            start = element.end()
            if name == "thinking":
                blocks += text_blocks(body.strip(), "reasoning")
            else:
                arguments = {key: value.strip() for key, value in _ARGUMENT.findall(body)}
                blocks.append(tool_call(f"{message['id']}-call{len(blocks)}", name, arguments))
        blocks += _text(text[start:])
    return {"content": list(map(_spoken, blocks))} | marks


def _spoken(block: Json) -> Json:
    if block["type"] == "tool-call" and block["name"] in _SPEECH:
        with suppress(msgspec.DecodeError):
            if text := string(mapping(msgspec.json.decode(block["arguments"])).get(_SPEECH[block["name"]])):
                return {"type": "text", "text": text}
    return block


def _from_user(message: Json, calls: dict[str, str]) -> Iterator[Json]:
    """Whatever is neither a tool's result nor marked as typed by the person was added by Cline."""
    blocks: list[Json] = []
    typed: set[str] = set()
    result: Json | None = None  # The one that the block before belongs to.

    def take_typed(text: str) -> str:
        for found in _TYPED.finditer(text):
            typed.add(found[2].strip())
            blocks.extend(_text(found[2]))
        return _TYPED.sub("", text)

    for block in _unwrapped(message["content"], calls):
        text = block.get("text", "")
        if block["type"] == "tool-result":
            blocks.append(block)
            result = None
        elif (heading := _RESULT.match(text)) and (call_id := _answered(heading[1], calls)):
            result = tool_result(call_id, text_blocks(text[heading.end() :]), failed=False)
            blocks.append(result)
        elif result and not (text and result["content"]) and not text.startswith("<environment_details>"):
            result["content"].append(block)  # Older versions put the heading in a block of its own.
        else:
            result = None
            blocks += _text(take_typed(text[heading.end() :] if heading else text)) if text else [block]
    for block in [block for block in blocks if block["type"] == "tool-result"]:
        for part in block["content"]:  # The person's reason for refusing a call is in its result.
            if part.get("text", "").startswith(("The user denied", "Command is still running")):
                take_typed(part["text"])
    return by_speaker(message | {"content": blocks}, lambda text: text not in typed) if blocks else iter(())


def _unwrapped(given: list[Json], calls: dict[str, str]) -> Iterator[Json]:
    """The result of a call that became a reply is the person's answer to it."""
    for block in given:
        if block["type"] == "tool-result" and calls.pop(block["callId"], None) is None:
            yield from block["content"]
        else:
            yield block


def _answered(name: str, calls: dict[str, str]) -> str | None:
    """The call that a result in plain text belongs to. Its heading does not always spell the tool's name in full."""
    id = next((id for id, called in calls.items() if name in called), None)
    if id is None and name not in _SPEECH:
        id = next(iter(calls), None)
    calls.pop(id or "", None)
    return id


def _text(text: str) -> list[Json]:
    return text_blocks(text.strip())
