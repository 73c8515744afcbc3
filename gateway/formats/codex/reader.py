"""Codex rollout files, with the `{timestamp, type, payload}` envelope or from before it."""

import hashlib
import re
import sqlite3
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice

import msgspec

from gateway.formats.codex.duplicates import Echoes, convert_event
from gateway.formats.codex.items import blocks, convert_item, is_prompt, usable_id
from gateway.formats.json_lines import JsonLines
from gateway.formats.steps import (
    Compaction,
    Header,
    Json,
    Message,
    SourceError,
    Step,
    Title,
    Transcript,
    TurnEnd,
    Unfinished,
    Withdraw,
)

_KEPT_PROMPT_BYTES = 80_000  # About the 20,000 tokens of prompts that Codex keeps beside a summary.
_WITHDRAWN_AT_ONCE = 10_000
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


def recognises(first: Json) -> bool:
    if "type" in first:
        return first["type"] == "session_meta" and "payload" in first
    return "id" in first and "timestamp" in first and not first.keys() & {"role", "content", "messages"}


def read(lines: JsonLines) -> Transcript:
    rows = iter(lines)
    line, first = next(rows)
    enveloped = "payload" in first
    meta = first.get("payload", first)
    if not isinstance(meta, dict) or not (session_id := usable_id(meta.get("id"))):
        raise SourceError("bad header: it needs an `id` of 1 to 200 characters", line)
    created_at = _time(meta, first)
    if created_at is None:
        raise SourceError("bad header: it needs a `timestamp` such as 2026-01-31T09:30:00Z", line)
    cwd = meta["cwd"] if isinstance(meta.get("cwd"), str) else _early_cwd(lines)
    reader = _Reader()
    header = Header("codex", int(enveloped), session_id, created_at, cwd, _parent(meta))
    return Transcript(header, reader.steps(rows), reader.unknown_kinds)


def _parent(meta: Json) -> str | None:
    match meta:
        case (
            {"parent_thread_id": str(parent)}
            | {"source": {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}}
            | {"forked_from_id": str(parent)}
        ):
            return usable_id(parent)
    return None


def _early_cwd(lines: JsonLines) -> str | None:
    """The oldest headers have no folder, but the first lines tell it to the model."""
    with suppress(SourceError):  # The reader reports it, after the lines before it are stored.
        for _, row in islice(lines, 8):
            match row.get("payload", row):
                case {"cwd": str(cwd)}:
                    return cwd
                case {"role": "user", "content": [{"text": str(text)}]} if text.startswith("<environment_context>"):
                    if found := re.search(r"(?:<cwd>|Current working directory: )([^<\n]+)", text):
                        return found[1]
    return None


def _time(*holders: Json) -> int | None:
    for holder in holders:
        with suppress(KeyError, TypeError, ValueError):
            moment = datetime.fromisoformat(holder["timestamp"])
            return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))
    return None


class _Ledger:
    """The ids given so far. A rollback may reach any of them, so they are in a temporary file and not in memory."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(
            """CREATE TABLE said (n INTEGER PRIMARY KEY, id TEXT UNIQUE, prompt BLOB, gone INTEGER DEFAULT 0);
            CREATE INDEX prompts ON said (n) WHERE prompt IS NOT NULL AND NOT gone;
            CREATE INDEX texts ON said (prompt, n) WHERE prompt IS NOT NULL;"""
        )

    def close(self) -> None:
        self._db.close()

    def add(self, message: Json, spare_id: str) -> Json:
        """The message, under an id that no other has."""
        prompt = _digest(message) if _starts_turn(message) else None
        message_id = message["id"]
        insert = "INSERT OR IGNORE INTO said (id, prompt) VALUES (?, ?)"
        while not self._db.execute(insert, (message_id, prompt)).rowcount:
            message_id, spare_id = spare_id, spare_id + "~"
        return message | {"id": message_id}

    def roll_back(self, turns: int) -> Iterator[tuple[str, ...]]:
        (start,) = self._db.execute(
            "SELECT min(n) FROM (SELECT n FROM said WHERE prompt IS NOT NULL AND NOT gone ORDER BY n DESC LIMIT ?)",
            (min(max(turns, 0), 2**32),),
        ).fetchone()
        rows = self._db.execute("SELECT id FROM said WHERE n >= ? AND NOT gone ORDER BY n", (start,))
        while some := rows.fetchmany(_WITHDRAWN_AT_ONCE):
            yield tuple(message_id for (message_id,) in some)
        self._db.execute("UPDATE said SET gone = 1 WHERE n >= ?", (start,))

    def link_prompts(self, context: list[Json]) -> None:
        """Give the prompts that a compaction keeps their ids in the history, so that a removal takes both."""
        before = 2**62
        for message in filter(_starts_turn, reversed(context)):
            query = "SELECT n, id FROM said WHERE prompt = ? AND n < ? AND NOT gone ORDER BY n DESC LIMIT 1"
            if found := self._db.execute(query, (_digest(message), before)).fetchone():
                before, message["id"] = found
            else:
                message.setdefault("source", {"kind": "compaction"})


def _starts_turn(message: Json) -> bool:
    return is_prompt(message) or message.get("source", {}).get("kind") == "agent"


def _digest(message: Json) -> bytes:
    # Of the text alone: a compaction drops images and joins the parts.
    return hashlib.sha256("".join(block.get("text", "") for block in message["content"]).encode()).digest()[:16]


class _Reader:
    def __init__(self) -> None:
        self.unknown_kinds: Counter[str] = Counter()
        self._line = 0
        self._row_number = 0  # Ids come from this and not from the line, which blank lines would move.
        self._time: int | None = None
        self._echoes = Echoes()
        self._last_call = "codex-call-0"
        self._prompts: deque[tuple[Json, int]] = deque()
        self._prompt_bytes = 0
        self._in_turn = False
        self._announced = False  # The turn began with an event, so another will end it.
        self._prompted = False
        self._answered = False

    def steps(self, rows: Iterator[tuple[int, Json]]) -> Iterator[Step]:
        self._ledger = _Ledger()
        with closing(self._ledger):
            for self._row_number, (self._line, row) in enumerate(rows, 1):
                try:
                    yield from self._row(row)
                except msgspec.ValidationError as error:
                    raise SourceError(f"bad {row.get('type', 'line')}: {error}", self._line) from None
            if self._in_turn or self._echoes.held:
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
        self._time = _time(row, payload) or self._time
        if kind == "response_item":
            yield from self._item(payload)
        elif kind == "event_msg":
            yield from self._event(payload)
        else:
            yield from self._say(self._echoes.release())
            yield Compaction(self._line, None, self._context(payload))

    def _stamp(self, message: Json, part: int, own_id: object = None) -> Message:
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
                self._echoes.forget()
            step = self._stamp(message, part, None if part else item.get("id"))
            yield from self._say([*self._echoes.item(message), step])

    def _event(self, event: Json) -> Iterator[Step]:
        if "images" in event:
            msgspec.convert(event["images"], list[str] | None)
        for part, message in enumerate(convert_event(event)):
            yield from self._say(self._echoes.event(self._stamp(message, part)))
        match event:
            case {"type": "task_started" | "turn_started"}:
                if self._announced or self._answered:
                    yield from self._end_turn()
                self._announced = True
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

    def _say(self, steps: Iterable[Message]) -> Iterator[Step]:
        for step in steps:
            message = self._ledger.add(step.message, f"codex-{self._row_number}")
            if is_prompt(message):
                if self._prompted and not self._announced:  # Within an announced turn, a prompt steers it.
                    yield TurnEnd(step.line, "completed" if self._answered else "interrupted")
                self._prompted, self._answered = True, False
                self._keep_prompt(message)
            elif message["role"] in ("assistant", "tool"):
                self._answered = message["content"][0]["type"] == "text"
            self._in_turn = True
            yield Message(step.line, message)

    def _end_turn(self, status: str | None = None, error: str | None = None) -> Iterator[Step]:
        yield from self._say(self._echoes.release())
        if self._in_turn or error is not None:
            # Older releases mark no turn's end; there a reply is the sign of one.
            guess = "completed" if self._answered and not self._announced else "interrupted"
            yield TurnEnd(self._line, status or guess, error)
        self._echoes.forget()
        self._in_turn = self._announced = self._prompted = self._answered = False

    def _roll_back(self, turns: int) -> Iterator[Step]:
        yield from self._end_turn()
        for message_ids in self._ledger.roll_back(turns):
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
            self._stamp(message, part)
        self._ledger.link_prompts(context)
        if not context:  # Older releases stored the summary alone, and put the latest prompts before it.
            context = [message for message, _ in self._prompts]
            if content := blocks(compacted.get("message")):
                summary = {"role": "user", "content": content, "source": {"kind": "compaction"}}
                context.append(self._stamp(summary, 0).message)
        return context
