"""Turns one of opencode's messages, with its parts, into the gateway's messages."""

from pathlib import Path

from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.messages import said, text_blocks, tool_call, tool_result
from gateway.formats.opencode.records import Record, created_at
from gateway.formats.saved_output import saved_output
from gateway.formats.source_file import SourceFile
from gateway.formats.values import objects
from persistence.schema.usage import reply_meta, token_count, token_usage

_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "retry", "agent", "compaction")


class Converter:
    def __init__(self, file: SourceFile, data_folder: Path) -> None:
        self._file, self._outputs = file, data_folder / "tool-output"

    def from_user(self, record: Record) -> list[Json]:
        """What the person wrote, and then what opencode added to it, such as the files that it mentions."""
        written, added = list[Json](), list[Json]()
        for part in record.parts:
            (added if part.get("synthetic") or part.get("ignored") else written).extend(self._blocks(record, part))
        time = created_at(record.info)
        messages = [said(record.id, "user", written, time)] if written else []
        if added:
            kind = "agent" if added[0].get("text", "").startswith("<task ") else "context"
            messages.append(said(f"{record.id}-context", "user", added, time, kind))
        return messages

    def reply(self, record: Record) -> list[Json]:
        """The reply, and then a message for each result that its calls have so far."""
        blocks = [block for part in record.parts for block in self._blocks(record, part)]
        meta = reply_meta(record.info.get("modelID"), _usage(mapping(record.info.get("tokens"))))
        if not blocks and "usage" not in meta:
            return []
        time = created_at(record.info)
        messages = [said(record.id, "assistant", blocks, time) | {"meta": meta}]
        for part in record.parts:
            if result := self._result(record, part):
                messages.append(said(part["id"], "tool", [result], time))
        return messages

    def summary(self, record: Record) -> list[Json]:
        return [
            reply | {"role": "user", "content": texts, "source": {"kind": "compaction"}}
            for reply in self.reply(record)[:1]
            if (texts := [block for block in reply["content"] if block["type"] == "text"])
        ]

    def _blocks(self, record: Record, part: Json) -> list[Json]:
        match part:
            case {"type": "text" | "reasoning" as kind, "text": str(text)}:
                return text_blocks(text, kind)
            case {"type": "subtask", "prompt": str(text)}:  # A slash command that a subagent carries out.
                return text_blocks(text)
            case {"type": "file", "url": str()}:
                return _file(part)
            case {"type": "tool", "tool": str(name), "state": dict(state)} if name:
                call = tool_call(_call_id(part), name, state.get("input", {}))
                if name == "task" and (subagent := string(mapping(state.get("metadata")).get("sessionId"))):
                    call["meta"] = {"subagentSessionId": subagent}
                return [call]
            case {"type": "text" | "reasoning" | "subtask" | "file" | "tool" as kind}:
                self._file.skip(record.line, f"the {kind} part {part['id']} lacks its content")
            case _ if part.get("type") not in _BOOKKEEPING:
                self._file.unknown_kinds[f"part {part.get('type')}"] += 1
        return []

    def _result(self, record: Record, part: Json) -> Json | None:
        match part:
            case {"type": "tool", "tool": str(), "state": {"status": "completed" | "error" as status, **state}}:
                metadata = mapping(state.get("metadata"))
                texts = [state.get("output")] if status == "completed" else [metadata.get("output"), state.get("error")]
                if path := string(metadata.get("outputPath")):
                    texts[0] = saved_output(self._file, record.line, self._outputs, path) or texts[0]
                content = [{"type": "text", "text": text} for text in texts if string(text)]
                content += [block for attachment in objects(state.get("attachments")) for block in _file(attachment)]
                return tool_result(_call_id(part), content, failed=status == "error")
        return None


def _call_id(part: Json) -> str:
    return string(part.get("callID")) or str(part["id"])


def _file(part: object) -> list[Json]:
    match part:
        # A `file:` URL is only a mention. opencode adds that file's text in parts of their own.
        case {"url": str(url), "mime": str(media_type), **rest} if not url.startswith("file:"):
            if media_type.startswith("image/"):
                return [{"type": "image", "url": url}]
            block = {"type": "file", "url": url, "mediaType": media_type}
            return [block | {"name": name} if (name := string(rest.get("filename"))) else block]
    return []


def _usage(tokens: Json) -> Json | None:
    """opencode leaves cached tokens out of the input. Its newer versions also leave reasoning out of the output."""
    read, written = (mapping(tokens.get("cache")).get(name) for name in ("read", "write"))
    all_input = token_count(tokens.get("input"), read, written)
    output, reasoning, total = (token_count(tokens.get(name)) for name in ("output", "reasoning", "total"))
    if total > all_input + output or reasoning > output:
        output += reasoning
    return token_usage(all_input, output, cache_read=read, cache_write=written, reasoning=reasoning)
