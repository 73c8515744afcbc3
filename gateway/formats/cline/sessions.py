"""A session of Cline's CLI, or of its extension from version 4: `<id>.messages.json` and the files beside it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import msgspec

from gateway.formats.api_messages import block_of, by_speaker, message_of
from gateway.formats.attached import media_block
from gateway.formats.cline.lists import entries, first_message
from gateway.formats.json_file import object_beside
from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.messages import fitted, said
from gateway.formats.openai_list import header_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Compaction, Header, Step, Title, Transcript, Unfinished
from gateway.formats.turns import Turns
from gateway.formats.values import iso_time, milliseconds
from persistence.schema.usage import reply_meta, token_usage

SUFFIX = ".messages.json"
_WRAPPER = re.compile(r"</?user_input\b[^<>]*>|</user_command>|<mode_notice>[^<>]*</mode_notice>")
_COMMAND = re.compile(r'<user_command slash="([^"]*)">')
_INJECTED = (
    "<file_content path=",
    "[TASK RESUMPTION]",
    "The user approved switching to act mode",
    "Warning: this is a legacy conversation",
)


def read(file: SourceFile, fields: Json) -> list[Transcript]:
    if not (first := first_message(file)):
        return []
    session = _Session(file, fields)
    own_manifest = {} if session.is_subagent else session.manifest
    fork = mapping(mapping(own_manifest.get("metadata")).get("fork"))
    parent_id = session.root_id if session.is_subagent else string(fork.get("forkedFromSessionId"))
    former = header_of(file)
    started_at = iso_time(own_manifest.get("started_at")) or milliseconds(first.get("meta", {}).get("ts"))
    header = Header(
        "cline",
        1,
        fitted(fields["sessionId"]) or former.session_id,
        started_at or former.created_at,
        string(session.manifest.get("cwd")),
        parent_id,
        dated=False,  # A copy may lack the manifest, and the id is unique without the time.
        relation="subagent" if session.is_subagent else "fork" if parent_id else None,
        rewritten=True,
        formerly=(former, *([header_of(session.compaction)] if session.compaction.path.is_file() else [])),
    )
    title = string(mapping(own_manifest.get("metadata")).get("title")) or ""

    def steps(_: Json | None) -> Iterator[Step]:
        yield Title(1, title)
        yield from session.steps()

    return [Transcript(header, steps)]


class _Session:
    def __init__(self, file: SourceFile, fields: Json) -> None:
        self._file, self._stem = file, file.path.name.removesuffix(SUFFIX)
        self.is_subagent: bool = fields["agent"] != "lead"
        self.root_id: str = fields["sessionId"].partition("__")[0]  # A subagent's id begins with its parent's.
        # Compacting leaves the list as it is, and puts what the model gets in place of its start in this file.
        self.compaction = file.beside(file.path.with_name(f"{self._stem}.compaction.json"))

    @cached_property
    def manifest(self) -> Json:
        """A subagent has none of its own, but lies in its parent's folder."""
        name = self._file.path.absolute().parent.name if self.is_subagent else self._stem
        return object_beside(self._file, self._file.path.with_name(f"{name}.json"))

    def steps(self) -> Iterator[Step]:
        compacted = object_beside(self._file, self.compaction.path)
        line, turns, linked = 1, Turns(), set[str]()
        held: list[Step] = []  # The last reply, if a subagent of its may yet appear.
        for line, index, entry in entries(self._file):
            yield from held
            held.clear()
            notes = mapping(entry.get("meta", {}).get("metadata"))
            messages = list(_messages(entry))
            if notes.get("displayRole") == "error":
                yield turns.end(line, "failed", "".join(block.get("text", "") for block in entry["content"]))
            elif notes.get("kind") == "compaction_summary":
                yield Compaction(line, None, messages)
            else:
                for message in messages:
                    if self._link_subagents(message, linked):
                        yield from turns.add(line, message)
                    else:
                        held += turns.add(line, message)
            if index + 1 == compacted.get("source_message_count") and (context := _context(compacted)):
                yield Compaction(line, None, context)
        yield from (Unfinished(line), *held, turns.end(line)) if held else turns.end_of_file(line)

    def _link_subagents(self, message: Json, linked: set[str]) -> bool:
        """A subagent's first prompt is the `task` of the call that started it. Returns whether all were found."""
        found_all = True
        for block in message["content"]:
            if block["type"] == "tool-call" and block["name"] in ("spawn_agent", "team_run_task"):
                with suppress(msgspec.DecodeError):
                    task = string(mapping(msgspec.json.decode(block["arguments"])).get("task")) or ""
                    if id := next((id for id in self._subagents.get(task.strip(), ()) if id not in linked), None):
                        linked.add(id)
                        block["meta"] = {"subagentSessionId": id}
                found_all &= "meta" in block
        return found_all

    @cached_property
    def _subagents(self) -> dict[str, list[str]]:
        """The ids of the subagents that were given each task, oldest first."""
        found = []
        for path in self._file.beside(self._file.path.parent).path.glob(f"*{SUFFIX}"):
            if path.name != self._file.path.name and (first := first_message(self._file.beside(path))):
                prompt, name = next(_messages(first)), path.name.removesuffix(SUFFIX)
                task = "".join(block.get("text", "") for block in prompt["content"])
                id = f"{self.root_id}__teamtask__{name}" if "__" in name else f"{self.root_id}__{name}"
                found.append((prompt.get("time", 0), id, task.strip()))
        subagents = defaultdict(list)
        for _, id, task in sorted(found):
            subagents[task].append(id)
        return subagents


def _context(compacted: Json) -> list[Json]:
    with suppress(msgspec.ValidationError):
        values = msgspec.convert(compacted.get("messages"), list[Json])
        return [each for at, value in enumerate(values) for each in _messages(message_of(value, f"summary-{at}", []))]
    return []


def _messages(entry: Json) -> Iterator[Json]:
    fields = entry.get("meta", {})
    notes, metrics = mapping(fields.get("metadata")), mapping(fields.get("metrics"))
    message = said(entry["id"], entry["role"], _blocks(entry["content"]), milliseconds(fields.get("ts")))
    if entry["role"] == "assistant":
        cached = {"cache_read": metrics.get("cacheReadTokens"), "cache_write": metrics.get("cacheWriteTokens")}
        usage = token_usage(metrics.get("inputTokens"), metrics.get("outputTokens"), **cached)
        meta = reply_meta(mapping(fields.get("modelInfo")).get("id"), usage)
        yield message | {"meta": meta} if meta else message
    elif notes.get("kind") == "compaction_summary":
        yield message | {"source": {"kind": "compaction"}}
    else:
        for block in message["content"]:
            if block["type"] == "text" and not block["text"].startswith(_INJECTED):
                block["text"] = _COMMAND.sub(r"/\1 ", _WRAPPER.sub("", block["text"])).strip()
        is_notice = notes.get("userRunSpan") == 0 or "displayRole" in notes or "kind" in notes
        yield from by_speaker(message, lambda text: is_notice or text.startswith(_INJECTED))


def _blocks(given: list[Json]) -> list[Json]:
    """Convert those of Cline's blocks that Anthropic's API does not have."""
    blocks: list[Json] = []
    for block in given:
        match block.get("value", block):
            case {"type": "tool-result", "content": content}:
                outcomes = [mapping(each.get("value")).get("success") for each in content]
                failed = {"isError": True} if outcomes and all(each is False for each in outcomes) else {}
                blocks.append(block | failed | {"content": _blocks(content)})
            case {"query": str(query), "result": result, **rest}:
                parts = [query, *(result if isinstance(result, list) else [result]), rest.get("error")]
                blocks += _blocks([block_of(part) for part in parts if part])
            case {"type": "image", "mediaType": str(media_type), "data": str(data)}:
                blocks.append({"type": "image", "url": f"data:{media_type};base64,{data}"})
            case {"type": "media", "media": {"mediaType": str(media_type), "source": {"data": str(data)}}}:
                blocks.append(media_block(media_type, data))
            case {"type": "file", "path": str(path), "content": str(text)}:
                blocks.append({"type": "text", "text": f'<file_content path="{path}">\n{text}\n</file_content>'})
            case _:
                blocks.append(block)
    return blocks
