"""Reads a Codex transcript into steps. Newer ones wrap each line as `{timestamp, type, payload}`."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice

import msgspec

from gateway.formats.codex.duplicates import Duplicates, convert_event
from gateway.formats.codex.items import blocks, convert_item, is_prompt, usable_id
from gateway.formats.codex.message_ids import MessageIds
from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json, time_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Compaction, Header, Message, Step, Title, Transcript, TurnEnd, Unfinished, Withdraw

_KEPT_PROMPT_BYTES = 80_000  # About the 20,000 tokens of prompts that Codex keeps beside a summary.
_SETTINGS = ("session_meta", "turn_context", "world_state", "inter_agent_communication_metadata")
# Events that report progress, or repeat what the items hold.
_BOOKKEEPING = re.compile(
    r"""(user|agent)_message|agent_reasoning(_raw_content|_section_break)?|item_(started|completed)|token_count
        |(exec_command|patch_apply|mcp_tool_call|web_search|image_generation|collab_\w+|undo)_(begin|end|completed)
        |dynamic_tool_call_(request|response)|view_image_tool_call|(entered|exited)_review_mode|context_compacted
        |thread_(goal_updated|settings_applied|name_updated)|sub_agent_activity|guardian_assessment
        |account/rateLimits/updated""",
    re.VERBOSE,
)


def recognises(file: SourceFile) -> bool:
    first = file.first
    if "type" in first:
        return first["type"] == "session_meta" and "payload" in first
    return "id" in first and "timestamp" in first and not first.keys() & {"role", "content", "messages"}


def read(file: SourceFile) -> list[Transcript]:
    line, first = next(file.lines())
    enveloped = "payload" in first
    meta = first.get("payload", first)
    if not isinstance(meta, dict) or not (session_id := usable_id(meta.get("id"))):
        raise SourceError("bad header: it needs an `id` of 1 to 200 characters", line)
    created_at = time_of(meta, first)
    if created_at is None:
        raise SourceError("bad header: it needs a `timestamp` such as 2026-01-31T09:30:00Z", line)
    cwd = meta["cwd"] if isinstance(meta.get("cwd"), str) else _early_cwd(file)
    header = Header("codex", int(enveloped), session_id, created_at, cwd, _parent(meta))
    return [Transcript(header, lambda _: _Reader(file).steps(islice(file.lines(), 1, None)))]


def _parent(meta: Json) -> str | None:
    match meta:
        case (
            {"parent_thread_id": str(parent)}
            | {"source": {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}}
            | {"forked_from_id": str(parent)}
        ):
            return usable_id(parent)
    return None


def _early_cwd(file: SourceFile) -> str | None:
    """The oldest headers have no folder, but the first lines tell it to the model."""
    with suppress(SourceError):  # Reading the steps raises it again, once the lines before it are stored.
        for _, row in islice(file.lines(), 8):
            match row.get("payload", row):
                case {"cwd": str(cwd)}:
                    return cwd
                case {"role": "user", "content": [{"text": str(text)}]} if text.startswith("<environment_context>"):
                    if found := re.search(r"(?:<cwd>|Current working directory: )([^<\n]+)", text):
                        return found[1]
    return None


class _Reader:
    def __init__(self, file: SourceFile) -> None:
        self.unknown_kinds = file.unknown_kinds
        self._line = 0
        self._row_number = 0  # Ids are made from this, because a blank line would change a line number.
        self._time: int | None = None
        self._duplicates = Duplicates()
        self._last_call = "codex-call-0"
        self._prompts: deque[tuple[Json, int]] = deque()
        self._prompt_bytes = 0
        self._in_turn = False
        self._began_with_event = False  # If so, another event will end the turn.
        self._prompted = False
        self._answered = False

    def steps(self, rows: Iterator[tuple[int, Json]]) -> Iterator[Step]:
        self._ids = MessageIds()
        with closing(self._ids):
            for self._row_number, (self._line, row) in enumerate(rows, 1):
                try:
                    yield from self._row(row)
                except msgspec.ValidationError as error:
                    raise SourceError(f"bad {row.get('type', 'line')}: {error}", self._line) from None
            if self._in_turn or self._duplicates.held:
                yield Unfinished(self._line)
                yield from self._end_turn()

    def _row(self, row: Json) -> Iterator[Step]:
        kind = row.get("type")
        if kind in _SETTINGS or "record_type" in row:
            return
        if kind not in ("response_item", "event_msg", "compacted"):
            if "payload" in row:
                self.unknown_kinds[str(kind)] += 1
                return
            kind, row = "response_item", {"payload": row}
        payload = msgspec.convert(row.get("payload"), Json)
        self._time = time_of(row, payload) or self._time
        if kind == "response_item":
            yield from self._item(payload)
        elif kind == "event_msg":
            yield from self._event(payload)
        else:
            yield from self._emit(self._duplicates.release())
            yield Compaction(self._line, None, self._context(payload))

    def _with_id_and_time(self, message: Json, part: int, own_id: object = None) -> Message:
        message["id"] = usable_id(own_id) or f"codex-{self._row_number}" + (f".{part}" if part else "")
        if self._time is not None:
            message["time"] = self._time
        return Message(self._line, message)

    def _convert(self, item: Json) -> list[Json] | None:
        if str(item.get("type")).endswith("_call"):
            self._last_call = usable_id(item.get("call_id") or item.get("id")) or f"codex-call-{self._row_number}"
        return convert_item(item, self._last_call)

    def _item(self, item: Json) -> Iterator[Step]:
        messages = self._convert(item)
        if messages is None:
            self.unknown_kinds[f"response_item/{item.get('type')}"] += 1
        for part, message in enumerate(messages or []):
            if is_prompt(message):
                self._duplicates.forget()
            step = self._with_id_and_time(message, part, None if part else item.get("id"))
            yield from self._emit([*self._duplicates.item(message), step])

    def _event(self, event: Json) -> Iterator[Step]:
        if "images" in event:
            msgspec.convert(event["images"], list[str] | None)
        for part, message in enumerate(convert_event(event)):
            yield from self._emit(self._duplicates.event(self._with_id_and_time(message, part)))
        match event:
            case {"type": "task_started" | "turn_started"}:
                if self._began_with_event or self._answered:
                    yield from self._end_turn()
                self._began_with_event = True
            case {"type": "error" | "task_complete" | "turn_complete", "error": {"message": str(error)}}:
                yield from self._end_turn("failed", error)
            case {"type": "error"}:
                yield from self._end_turn("failed", str(event.get("message", "unknown error")))
            case {"type": "task_complete" | "turn_complete"}:
                yield from self._end_turn("completed")
            case {"type": "turn_aborted"}:
                yield from self._end_turn("cancelled")
            case {"type": "thread_rolled_back"}:
                yield from self._roll_back(msgspec.convert(event.get("num_turns"), int))
            case {"type": "thread_name_updated", "thread_name": str(title)}:
                yield Title(self._line, title)
            case _ if not _BOOKKEEPING.fullmatch(str(event.get("type"))):
                self.unknown_kinds[f"event_msg/{event.get('type')}"] += 1

    def _emit(self, steps: Iterable[Message]) -> Iterator[Step]:
        for step in steps:
            message = self._ids.add(step.message, f"codex-{self._row_number}")
            if is_prompt(message):
                if self._prompted and not self._began_with_event:  # Otherwise the prompt only steers the turn.
                    yield TurnEnd(step.line, "completed" if self._answered else "interrupted")
                self._prompted, self._answered = True, False
                self._keep_prompt(message)
            elif message["role"] in ("assistant", "tool"):
                self._answered = message["content"][0]["type"] == "text"
            self._in_turn = True
            yield Message(step.line, message)

    def _end_turn(self, status: str | None = None, error: str | None = None) -> Iterator[Step]:
        yield from self._emit(self._duplicates.release())
        if self._in_turn or error is not None:
            # Older releases do not mark a turn's end, so there a reply counts as its end.
            guess = "completed" if self._answered and not self._began_with_event else "interrupted"
            yield TurnEnd(self._line, status or guess, error)
        self._duplicates.forget()
        self._in_turn = self._began_with_event = self._prompted = self._answered = False

    def _roll_back(self, turns: int) -> Iterator[Step]:
        yield from self._end_turn()
        for message_ids in self._ids.roll_back(turns):
            yield Withdraw(self._line, message_ids)
            gone = set(message_ids)
            self._prompts = deque(kept for kept in self._prompts if kept[0]["id"] not in gone)
        self._prompt_bytes = sum(size for _, size in self._prompts)

    def _keep_prompt(self, message: Json) -> None:
        texts = [block for block in message["content"] if block["type"] == "text"]
        if size := sum(len(block["text"].encode()) for block in texts):
            self._prompts.append((message | {"content": texts}, size))
            self._prompt_bytes += size
        while self._prompt_bytes > _KEPT_PROMPT_BYTES and len(self._prompts) > 1:
            self._prompt_bytes -= self._prompts.popleft()[1]

    def _context(self, compacted: Json) -> list[Json]:
        items = msgspec.convert(compacted.get("replacement_history") or [], list[Json])
        context = [message for item in items for message in convert_item(item, self._last_call) or []]
        for part, message in enumerate(context, 1):
            self._with_id_and_time(message, part)
        self._ids.link_prompts(context)
        if not context:  # Older releases stored the summary alone, and put the latest prompts before it.
            context = [message for message, _ in self._prompts]
            if content := blocks(compacted.get("message")):
                summary = {"role": "user", "content": content, "source": {"kind": "compaction"}}
                context.append(self._with_id_and_time(summary, 0).message)
        return context
