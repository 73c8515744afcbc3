"""Turns the lines of a thread's rollouts into steps. Newer rollouts wrap each line as `{timestamp, type, payload}`."""

import re
from collections.abc import Iterator

import msgspec

from gateway.formats.codex.duplicates import Duplicates, convert_event
from gateway.formats.codex.history import History
from gateway.formats.codex.items import (
    Said,
    blocks,
    convert_item,
    is_prompt,
    split_context,
    starts_turn,
    text_of,
    usable_id,
)
from gateway.formats.codex.replies import Reply, usage_of
from gateway.formats.codex.rollouts import Rollout, Thread
from gateway.formats.errors import TOO_DEEP
from gateway.formats.json_lines import Json, Lines, Place, mapping, string, time_of
from gateway.formats.steps import Bookmark, Compaction, Message, Step, Title, TurnEnd, Unfinished, Withdraw, digest_of
from persistence.schema.usage import reply_meta
from projections.folds.labels import title_from

_WITHDRAWN_AT_ONCE = 10_000
_MOST_HELD = 128
_SETTINGS = {
    "session_meta",
    "world_state",
    "dynamic_tools_updated",
    "inter_agent_communication_metadata",
    "retained_context",
    "security_risk_score",
}
# Events that report progress, or repeat what the items hold.
_BOOKKEEPING = re.compile(
    r"""(user|agent)_message|agent_reasoning(_raw_content|_section_break)?|item_(started|completed)|token_count
        |(exec_command|patch_apply|mcp_tool_call|web_search|image_generation|collab_\w+|undo)_(begin|end|completed)
        |dynamic_tool_call_(request|response)|view_image_tool_call|(entered|exited)_review_mode|context_compacted
        |thread_(goal_updated|settings_applied|name_updated|queue_changed)|sub_agent_activity|guardian_assessment
        |hook_(started|completed)|(guardian_)?warning|model_(reroute|verification)|elicitation_(request|abandoned)
        |realtime_conversation_\w+|account/rateLimits/updated""",
    re.VERBOSE,
)


class State(msgspec.Struct, omit_defaults=True):
    """What a bookmark holds."""

    rollout: str
    missing: int = 0  # How many of the thread's earlier files could not be read.
    place: Place | None = None
    time: int | None = None
    model: str | None = None
    last_call: str = "codex-call-0"
    total_usage: str = ""  # A digest of the last running total.
    spare_usage: dict[str, int] | None = None
    has_usage_records: bool = False  # If so, this turn's `token_count` events only repeat them.
    needs_title: bool = False
    in_turn: bool = False
    began_with_event: bool = False  # If so, another event will end the turn.
    prompted: bool = False
    answered: bool = False


class Conversation:
    """A message passes `Duplicates`, which may drop it, and then waits in `Reply`. Only then is it a step."""

    def __init__(self, thread: Thread, state: State | None = None) -> None:
        self.compacted_at = -1  # The highest ordinal of a compaction.
        self._thread = thread
        self._history = History(whole=state is None)
        # The prompts that a fork inherits would give it the same title as its source.
        self._state = state or State(thread.latest.id, len(thread.missing), needs_title=bool(thread.inherited))
        self._duplicates = Duplicates()
        self._reply = Reply(self._state.spare_usage)
        self._steps: list[Step] = []  # Those of the line that is being read.
        self._line = self._ordinal = 0
        self._inherited = False
        self._prefix = "codex"
        self._lines: Lines
        self._bookmarks = False

    def read(self, rollout: Rollout, end: int | None = None) -> Iterator[Step]:
        """The steps of a rollout's lines, up to the ordinal `end`."""
        self._bookmarks = rollout is self._thread.latest
        start = self._state.place if self._bookmarks else None
        self._lines = lines = rollout.file.lines(start)
        # Messages with no id are named after their row, and each file has rows of its own.
        self._prefix = "codex" if rollout is self._thread.own[0] else f"codex-{digest_of(rollout.id)[:8]}"
        self._inherited = rollout not in self._thread.own
        self._ordinal = rollout.first_ordinal
        if rollout.has_header and not start:
            next(lines, None)
        for self._line, row in lines:
            ordinal = row.get("ordinal")
            self._ordinal = ordinal if type(ordinal) is int else self._ordinal + 1
            if end is not None and self._ordinal >= end:
                return
            try:
                self._row(row)
            except RecursionError:
                rollout.file.skip(self._line, TOO_DEEP)
            except msgspec.ValidationError as error:
                rollout.file.skip(self._line, f"bad {row.get('type', 'line')}: {error}")
            if self._steps:
                yield from self._steps
                self._steps.clear()
        if end is not None and self._ordinal + 1 < end:
            rollout.file.skip(lines.number, "the file ends too soon")

    def revert(self, ordinal: int) -> list[Step]:
        self._end_turn()
        self._withdraw(self._history.revert(ordinal))
        return self._take_steps()

    def finish(self) -> list[Step]:
        if self._state.in_turn or self._reply.held or self._duplicates.held:
            self._steps.append(Unfinished(self._line))
            self._end_turn()
        return self._take_steps()

    def _take_steps(self) -> list[Step]:
        steps, self._steps = self._steps, []
        return steps

    def _row(self, row: Json) -> None:
        kind, state = str(row.get("type")), self._state
        if kind in _SETTINGS or "record_type" in row:
            return
        if "payload" not in row and kind not in ("response_item", "event_msg", "compacted"):
            kind, row = "response_item", {"payload": row}
        payload = row.get("payload")
        if not isinstance(payload, dict):
            raise msgspec.ValidationError("its `payload` is not an object")
        if kind == "turn_context":
            state.model = usable_id(payload.get("model")) or state.model
        elif kind == "token_usage_record":
            state.has_usage_records, self._reply.spare_usage = True, None  # A record always follows its reply.
            self._reply.count(usage_of(payload.get("usage")))
        else:
            state.time = time_of(row, payload) or state.time
            match kind:
                case "response_item":
                    self._item(payload, mapping(row.get("metadata")))
                case "event_msg":
                    self._event(payload)
                case "compacted":
                    self._compact(payload)
                case "inter_agent_communication":
                    self._item(payload | {"type": "agent_message"}, {})
                case "realtime_item":
                    if payload.get("type") == "transcript_segment":
                        self._item({"role": payload.get("role"), "content": payload.get("text")}, {})
                case _:
                    self._thread.latest.file.unknown_kinds[kind] += 1

    def _said(self, message: Json, part: int, own_id: object = None) -> Said:
        row_id = f"{self._prefix}-{self._lines.row - 1}"
        message["id"] = usable_id(own_id) or (f"{row_id}.{part}" if part else row_id)
        if self._state.time is not None:
            message["time"] = self._state.time
        if message["role"] == "assistant" and self._state.model:
            message["meta"] = {"model": self._state.model}
        return Said(message, row_id, self._line, self._ordinal, self._inherited)

    def _item(self, item: Json, notes: Json) -> None:
        state = self._state
        if notes.get("compaction_output"):
            self._release_reply()  # The usage that follows is the summary's.
            return
        if str(item.get("type")).endswith("_call"):
            call_id = usable_id(item.get("call_id") or item.get("id"))
            state.last_call = call_id or f"{self._prefix}-call-{self._lines.row - 1}"
        messages = convert_item(item, state.last_call)
        if messages is None:
            self._thread.latest.file.unknown_kinds[f"response_item/{item.get('type')}"] += 1
        for part, message in enumerate(messages or ()):
            if not part and message["role"] != "tool":
                self._make_way_for(message)
            if is_prompt(message):
                self._duplicates.forget()
                if notes.get("inherited_user_message"):  # It was put to the agent that started this one.
                    message["source"] = {"kind": "context"}
            said = self._said(message, part, None if part else item.get("id"))
            for earlier in self._duplicates.item(message):
                self._hold(earlier)
            self._hold(said)

    def _event(self, event: Json) -> None:
        state, kind = self._state, str(event.get("type"))
        if self._duplicates.is_plain_copy(kind, event):
            return
        for part, message in enumerate(convert_event(event)):
            if not self._duplicates.has_item_for(message):
                if not part:
                    self._make_way_for(message)
                for overdue in self._duplicates.event(self._said(message, part)):
                    self._hold(overdue)
        match kind:
            case "token_count":
                self._count_tokens(mapping(event.get("info")))
            case "task_started" | "turn_started":
                self._release_reply()
                if state.began_with_event or state.answered:
                    self._end_turn()
                self._bookmark()
                state.began_with_event = True
            case "error" | "task_complete" | "turn_complete":
                error = string(mapping(event.get("error")).get("message"))
                if kind == "error" and not error:
                    error = str(event.get("message", "unknown error"))
                self._end_turn("completed" if error is None else "failed", error)
            case "turn_aborted":
                self._end_turn("cancelled")
            case "thread_rolled_back":
                turns = msgspec.convert(event.get("num_turns"), int)
                self._end_turn()
                self._withdraw(self._history.roll_back(turns))
            case "thread_name_updated":
                # A fork may hold a copy of its source's lines.
                is_own = event.get("thread_id") in (None, self._thread.latest.header.session_id)
                if is_own and (title := string(event.get("thread_name"))):
                    self._steps.append(Title(self._line, title))
                    state.needs_title = False
            case _ if not _BOOKKEEPING.fullmatch(kind):
                self._thread.latest.file.unknown_kinds[f"event_msg/{kind}"] += 1
            case _:
                self._link_subagent(event)

    def _link_subagent(self, event: Json) -> None:
        match event.get("item", event):
            case (
                {"type": "CollabAgentToolCall", "tool": "spawn_agent", "id": call_id, "receiver_thread_ids": [started]}
                | {"type": "SubAgentActivity", "kind": "started", "id": call_id, "agent_thread_id": started}
                | {"type": "sub_agent_activity", "kind": "started", "event_id": call_id, "agent_thread_id": started}
                | {"type": "collab_agent_spawn_end", "call_id": call_id, "new_thread_id": started}
            ) if usable_id(started):
                self._reply.link(call_id, started)

    def _count_tokens(self, info: Json) -> None:
        """Codex repeats the last call's figures whenever it has other news. Only a new total means a new call."""
        state, last = self._state, info.get("last_token_usage")
        if last and (total := digest_of(info.get("total_token_usage") or last)) != state.total_usage:
            state.total_usage = total
            if not state.has_usage_records:
                self._reply.count(usage_of(last))

    def _make_way_for(self, message: Json) -> None:
        """A prompt or a new model call ends the last one, so a reading can begin there."""
        if self._reply.over if message["role"] == "assistant" else is_prompt(message):
            self._release_reply()
            if not self._duplicates.held:
                self._duplicates.forget()
                self._bookmark()

    def _bookmark(self) -> None:
        if self._bookmarks and self._duplicates.is_empty() and self._lines.is_bookmark_due():
            self._state.place, self._state.spare_usage = self._lines.place, self._reply.spare_usage
            self._steps.append(Bookmark(self._line, msgspec.to_builtins(self._state)))

    def _hold(self, said: Said) -> None:
        reply = self._reply
        if reply.held and (len(reply.held) >= _MOST_HELD or is_prompt(said.message)):
            self._release_reply()
        if reply.held or said.message["role"] == "assistant":
            reply.add(said)
        else:
            self._emit(said)

    def _release_events(self) -> None:
        for said in self._duplicates.release():
            self._hold(said)

    def _release_reply(self) -> None:
        for said in self._reply.release():
            self._emit(said)

    def _emit(self, said: Said) -> None:
        state, message = self._state, said.message
        self._history.add(message, said.row_id, said.ordinal)
        if is_prompt(message):
            if state.prompted and not state.began_with_event:  # Otherwise the prompt only steers the turn.
                self._steps.append(TurnEnd(said.line, "completed" if state.answered else "interrupted"))
            state.prompted, state.answered = True, False
            if context := split_context(message, f"{said.row_id}.context"):
                self._history.add(context, context["id"], said.ordinal)
                self._steps.append(Message(said.line, context))
            if state.needs_title and not said.inherited and (title := title_from(text_of(message))):
                self._steps.append(Title(said.line, title))
                state.needs_title = False
        elif message["role"] in ("assistant", "tool"):
            state.answered = message["content"][0]["type"] == "text"
        state.in_turn = True
        self._steps.append(Message(said.line, message))

    def _end_turn(self, status: str | None = None, error: str | None = None) -> None:
        state = self._state
        self._release_events()
        self._reply.end_turn()
        self._release_reply()
        if state.in_turn or error is not None:
            # Older releases do not mark a turn's end, so there a reply counts as its end.
            guess = "completed" if state.answered and not state.began_with_event else "interrupted"
            self._steps.append(TurnEnd(self._line, status or guess, error))
        self._duplicates.forget()
        state.in_turn = state.began_with_event = state.prompted = state.answered = state.has_usage_records = False

    def _withdraw(self, ids: list[str]) -> None:
        for at in range(0, len(ids), _WITHDRAWN_AT_ONCE):
            self._steps.append(Withdraw(self._line, tuple(ids[at : at + _WITHDRAWN_AT_ONCE])))

    def _compact(self, compacted: Json) -> None:
        items = msgspec.convert(compacted.get("replacement_history") or [], list[Json])
        kept = [(message, item) for item in items for message in convert_item(item, self._state.last_call) or []]
        summary = string(compacted.get("message"))
        self._release_events()
        meta = reply_meta(self._state.model, self._reply.take_summary(summary or ""))
        self._release_reply()
        marks: Json = {"source": {"kind": "compaction"}} | ({"meta": meta} if meta else {})
        context, unnamed, named = [message for message, _ in kept], [], set()
        for part, (message, item) in enumerate(kept, 1):
            self._said(message, part)
            if message["role"] == "user" and text_of(message) == summary:
                message |= marks
            elif starts_turn(message):
                if (own_id := usable_id(item.get("id"))) and own_id not in named:
                    named.add(own_id)
                    message["id"] = own_id
                else:
                    unnamed.append(message)
        self._history.link(unnamed)
        if not context:  # Older releases stored the summary alone, and put the latest prompts before it.
            context = self._history.latest_prompts()
            if summary:
                context.append(self._said({"role": "user", "content": blocks(summary), **marks}, 0).message)
        self.compacted_at = max(self.compacted_at, self._ordinal)
        self._steps.append(Compaction(self._line, None, context))
