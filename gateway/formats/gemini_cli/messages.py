"""Turns Gemini CLI's messages, whose content is a list of the Gemini API's parts, into the gateway's."""

import re
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

import msgspec

from gateway.formats.attached import media_block
from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json, mapping, string, time_of
from gateway.formats.messages import said, tool_call, tool_result
from gateway.formats.saved_output import saved_output
from gateway.formats.source_file import SourceFile
from gateway.formats.values import iso_time, objects
from persistence.schema.usage import reply_meta, token_count, token_usage

# Nothing but its wording marks the text that the tool adds in the person's name.
_OPENING = "<session_context>"
_REFERENCES = "\n--- Content from referenced files ---"
_ADDED = (
    _OPENING,
    _REFERENCES,
    "<hook_context>",
    "- **Workspace Directories:**",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "User has manually exited Plan Mode.",
    "System: Please continue.",
    "[System: ",
)
_COMMAND = re.compile(r"I ran the following shell command:\n|/[\w:-]+\s*\Z")
_STEERING = re.compile(r"User steering update:\n<user_input>\n(.*)\n</user_input>", re.DOTALL)
_CUT_OUTPUT = re.compile(r"Output too large\. .* For full output see: (.*)")


class Converter:
    def __init__(self, file: SourceFile, project: Path, session_id: str) -> None:
        self._file = file
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", session_id)
        self._outputs, self._subagents = project / "tool-outputs" / f"session-{name}", project / "chats" / name

    def from_user(self, row: Json) -> list[Json]:
        """What the person wrote, and then what the tool added to it."""
        id, time, texts = row["id"], time_of(row), texts_of(row)
        if hints := [hint[1] for text in texts if (hint := _STEERING.match(text))]:
            return [said(id, "user", _text_blocks(hints), time)]
        if responses_in(row):
            return []
        media = [block for part in parts_of(row) for block in _media(part)]
        shown = texts_of({"content": row.get("displayContent")})
        if row["type"] != "user" or _is_added(texts, shown):
            blocks = _text_blocks(texts) + media
            kind = "command" if texts and _COMMAND.match(texts[0]) else "context"
            return [said(id, "user", blocks, time, kind)] if blocks else []
        written = shown or list(takewhile(lambda text: not text.startswith(_ADDED), texts))
        messages = [said(id, "user", _text_blocks(written) + media, time)] if written or media else []
        if added := _text_blocks([text for text in texts if text not in written]):
            messages.append(said(f"{id}-context", "user", added, time, "context"))
        return messages

    def reply(self, line: int, row: Json, responses: list[Json]) -> list[Json]:
        """The reply, and a message for each result. `responses` are those that were sent to the model after it."""
        thoughts = [
            "\n\n".join(text for name in ("subject", "description") if (text := string(thought.get(name))))
            for thought in objects(row.get("thoughts"))
        ]
        blocks = [{"type": "reasoning", "text": text} for text in thoughts if text] + _text_blocks(texts_of(row))
        blocks += [block for part in parts_of(row) for block in _media(part)]
        results = []
        for index, call in enumerate(calls_in(row)):
            id = string(call.get("id")) or f"{row['id']}-{index}"
            block = tool_call(id, call["name"], call.get("args", {}))
            result = self._result(line, id, call, responses)
            if subagent := string(call.get("agentId")) or (not result and self._running_subagent(call)):
                block["meta"] = {"subagentSessionId": subagent}
            blocks.append(block)
            if result:
                results.append(said(f"{row['id']}-result-{index}", "tool", [result], time_of(call)))
        meta = reply_meta(row.get("model"), _usage(mapping(row.get("tokens"))))
        if not blocks and "usage" not in meta:
            return []
        return [said(row["id"], "assistant", blocks, time_of(row)) | {"meta": meta}, *results]

    def _result(self, line: int, id: str, call: Json, responses: list[Json]) -> Json | None:
        parts = parts_of({"content": call.get("result")})
        # A result that was written again holds the responses to all of the reply's calls.
        candidates = responses_in({"content": parts}) or responses
        own = [each for each in candidates if not call.get("id") or each.get("id", call["id"]) == call["id"]]
        if not (own or parts or call.get("status") in ("success", "error", "cancelled")):
            return None
        response = mapping(own[0].get("response")) if own else {}
        output = response.get("error") or response.get("output", response or "")
        text = output if isinstance(output, str) else msgspec.json.encode(output).decode()
        if cut := _CUT_OUTPUT.match(text):
            text = saved_output(self._file, line, self._outputs, cut[1]) or text
        content = _text_blocks([text, *texts_of({"content": parts})])
        content += [block for part in parts + objects(own and own[0].get("parts")) for block in _media(part)]
        failed = bool(response.get("error")) or call.get("status") in ("error", "cancelled")
        return tool_result(id, content, failed=failed)

    def _running_subagent(self, call: Json) -> str | None:
        """A call names its subagent only when that has ended. Until then, it is the newer chat with the same task."""
        if call["name"] != "invoke_agent":
            return None
        task, called_at = mapping(call.get("args")).get("prompt"), time_of(call) or 0
        for path in sorted(self._file.beside(self._subagents).path.glob("*.jsonl")):
            with suppress(SourceError):
                header, *rows = [row for _, row in islice(SourceFile(path).lines(), 2)] or [{}]
                if not rows:
                    self._file.beside(path)
                elif (iso_time(header.get("startTime")) or 0) >= called_at and task in texts_of(rows[0]):
                    return string(header.get("sessionId"))
        return None


def parts_of(row: Json) -> list[Json]:
    content = row.get("content")
    parts = content if isinstance(content, list) else [content]
    return objects([{"text": part} if isinstance(part, str) else part for part in parts])


def texts_of(row: Json) -> list[str]:
    if isinstance(content := row.get("content"), str) and row.get("type") == "user":
        written, marker, files = content.partition(_REFERENCES)  # Older versions joined the parts.
        return list(filter(None, [written, marker + files]))
    return [text for part in parts_of(row) if not part.get("thought") and (text := string(part.get("text")))]


def calls_in(row: Json) -> list[Json]:
    calls = objects(row.get("toolCalls")) or objects([part.get("functionCall") for part in parts_of(row)])
    return [call for call in calls if string(call.get("name"))]


def responses_in(row: Json) -> list[Json]:
    return objects([part.get("functionResponse") for part in parts_of(row)])


def is_opening(row: Json) -> bool:
    """Whether this is the description of the workspace with which the tool begins every context."""
    return any(text.startswith(_OPENING) for text in texts_of(row)[:1])


def _is_added(texts: list[str], shown: list[str]) -> bool:
    # When the tool makes the model go on, it repeats the prompt that the person saw as `displayContent`.
    if texts == ["Please continue."]:
        return bool(shown)
    return bool(texts) and (texts[0].startswith(_ADDED) or bool(_COMMAND.match(texts[0])))


def _text_blocks(texts: list[str]) -> list[Json]:
    return [{"type": "text", "text": text} for text in texts if text]


def _media(part: Json) -> list[Json]:
    match part:
        case {"inlineData": {"mimeType": str(media_type), "data": str(data)}}:
            return [media_block(media_type, data)]
        case {"text": _} | {"functionCall": _} | {"functionResponse": _}:
            return []
    return [{"type": "data", "value": part}]


def _usage(tokens: Json) -> Json | None:
    """The Gemini API counts cached tokens in the input, but counts thoughts and its own tools' prompts apart."""
    all_input = token_count(tokens.get("input"), tokens.get("tool"))
    all_output = token_count(tokens.get("output"), tokens.get("thoughts"))
    return token_usage(all_input, all_output, cache_read=tokens.get("cached"), reasoning=tokens.get("thoughts"))
