"""Works out what the person saw from a chat's lines, which follow the model's context.

The two differ in three ways. A reply is written again each time one of its tool calls changes. A request that fails or
is cancelled is taken out of the context, though it stays on the screen. And to compact or replace the context, the tool
writes all that it keeps again under new ids, and only then removes the old ones.
"""

from collections.abc import Iterator
from zlib import crc32

import msgspec

from gateway.formats.errors import CannotResume
from gateway.formats.gemini_cli.messages import Converter, calls_in, is_opening, responses_in, texts_of
from gateway.formats.json_lines import Json, Lines, string, time_of
from gateway.formats.messages import said
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Compaction, Message, Step, Title, TurnEnd, Unfinished, Withdraw, digest_of
from gateway.formats.values import objects

Row = tuple[int, Json]  # A message, with its line.

# The tool puts these in the model's mouth, because the API wants the two sides to take turns.
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_AFTER_INTERRUPTION = "[The previous response was interrupted before it completed.]"
_SUMMARY_TAG = "<state_snapshot>"


class _State(msgspec.Struct):
    """What a reading that starts at a bookmark has to know."""

    started: bool = False  # A message has been given.
    prompt_id: str = ""  # That of the prompt that began this turn.
    asking: bool = False  # A request has gone to the model, which has not answered yet.
    reply_id: str = ""  # That of the last reply,
    reply_time: int = 0  # and when it began.


class Conversation:
    def __init__(self, file: SourceFile, converter: Converter, is_subagent: bool, state: Json | None) -> None:
        self._file, self._converter, self._is_subagent = file, converter, is_subagent
        self._state, self._resumed = msgspec.convert(state or {}, _State), state is not None
        self._reply: Row | None = None  # It is held back until it can no longer change,
        self._ending: TurnEnd | None = None  # and so is the end of its turn.
        self._undecided: list[Row] = []  # Only a later line can tell whether these are copies.
        self._seen = {self._state.reply_id}
        self._history: list[str] = []
        self._summaries: list[str] = []
        self._starts: dict[str, int] = {}  # Where in the history each of the user's messages, or a copy of it, is.
        self._checksums: dict[int, int] = {}  # That of the first text of each of the user's messages, by its place.

    def take(self, line: int, row: Json, lines: Lines | None = None) -> Iterator[Step]:
        """With `lines`, it gives bookmarks too."""
        match row:
            case {"$rewindTo": str(id)}:
                yield from self._rewind(line, id)
            case {"$patch": dict(patch)}:
                yield from self._patch(line, patch)
            case {"id": str(id), "type": str()} if id:
                yield from self._message(line, row, lines)
            case {"$set": dict(fields)} | ({"sessionId": _} as fields):
                yield from self._set(line, fields)
            case _:
                self._file.skip(line, "neither a message nor a change to the chat")

    def end(self) -> Iterator[Step]:
        if not any(_is_written_by_tool(row) or _has_summary(row) for _, row in self._undecided):
            yield from self._decide()
        if held := self._reply or next(iter(self._undecided), None):
            yield Unfinished(held[0])
            yield from self._decide()
            yield from self._release()

    def _message(self, line: int, row: Json, lines: Lines | None) -> Iterator[Step]:
        if row["id"] in self._seen:
            if self._reply and self._reply[1]["id"] == row["id"]:
                self._reply = line, row
            return
        if self._resumed and 0 < (time_of(row) or 0) < self._state.reply_time:  # It may be an old one, written again.
            raise CannotResume
        self._seen.add(row["id"])
        is_text = row["type"] == "user" and not responses_in(row)
        if self._undecided and (row["type"] == "user" or _is_written_by_tool(row)):
            self._undecided.append((line, row))
            return
        yield from self._decide()
        if is_text or row["type"] == "gemini":
            yield from self._release()
            if lines:
                yield Bookmark(line, msgspec.to_builtins(self._state) | {"place": lines.place})
        if is_text:
            self._undecided.append((line, row))
        else:
            yield from self._say(line, row)

    def _decide(self) -> Iterator[Step]:
        """No removal has followed the undecided messages, so they are new."""
        rows, self._undecided = self._undecided, []
        for line, row in rows:
            yield from self._say(line, row)

    def _say(self, line: int, row: Json) -> Iterator[Step]:
        match row["type"], texts_of(row):
            case "gemini", texts:
                yield from self._release()
                if not _is_written_by_tool(row) or texts not in ([_AFTER_SUMMARY], [_AFTER_INTERRUPTION]):
                    self._reply, self._state.asking = (line, row), False
                    self._state.reply_id, self._state.reply_time = row["id"], time_of(row) or 0
            case "error", texts:
                yield from self._end_turn(TurnEnd(line, "failed", "\n".join(texts)))
                self._state.asking = False
            case "info", ["Request cancelled."]:
                yield from self._end_turn(TurnEnd(line, "cancelled"))
            case "info" | "warning", _ if not isinstance(row.get("content"), list):  # A notice on the screen.
                pass
            case "user" | "info", _:
                yield from self._from_user(line, row)
            case kind, _:
                self._file.unknown_kinds[kind] += 1

    def _from_user(self, line: int, row: Json) -> Iterator[Step]:
        state, responses = self._state, responses_in(row)
        if responses and self._reply:
            state.asking = any(call.get("status") != "cancelled" for call in calls_in(self._reply[1]))
        yield from self._release(responses)
        if state.started and is_opening(row):
            return
        self._starts[row["id"]] = len(self._history)
        for text in texts_of(row)[:1]:
            self._checksums[len(self._history)] = _checksum(text)
        for message in self._converter.from_user(row):
            if "source" not in message:
                if self._is_subagent and state.prompt_id:  # Only its task comes from outside.
                    message["source"] = {"kind": "context"}
                else:
                    yield TurnEnd(line)
                state.asking = True
                if not responses:  # Otherwise it only steers the turn that is running.
                    state.prompt_id = row["id"]
            yield self._give(line, message)

    def _release(self, responses: list[Json] | None = None) -> Iterator[Step]:
        if not self._reply:
            return
        (line, row), self._reply = self._reply, None
        messages = self._converter.reply(line, row, responses or [])
        for message in messages:
            yield self._give(line, message)
        if self._ending:
            yield self._ending
        elif len(messages[1:]) < len(calls_in(row)):
            yield TurnEnd(line, "interrupted")
        self._ending = None

    def _end_turn(self, ending: TurnEnd) -> Iterator[Step]:
        if self._reply:
            self._ending = self._ending or ending
        else:
            yield ending

    def _give(self, line: int, message: Json) -> Step:
        self._state.started = True
        self._history.append(message["id"])
        return Message(line, message)

    def _rewind(self, line: int, id: str) -> Iterator[Step]:
        yield from self._decide()
        yield from self._release()
        was_asking, self._state.asking = self._state.asking, False
        if was_asking and id == self._state.prompt_id:  # This is the tool taking back a request that failed.
            return
        if id not in self._seen and self._resumed:
            raise CannotResume
        if (start := self._starts.get(id)) is not None:
            yield Withdraw(line, tuple(self._history[start:]))
            del self._history[start:]
            self._starts = {id: at for id, at in self._starts.items() if at < start}
            self._checksums = {at: checksum for at, checksum in self._checksums.items() if at < start}

    def _patch(self, line: int, patch: Json) -> Iterator[Step]:
        """Its `updates` shorten old output for the model, or repeat a reply in the API's form. Neither is seen."""
        if isinstance(removed := patch.get("removeIds"), list):
            yield from self._replace_context([row for row in self._undecided if row[1]["id"] not in removed])
        # A subagent's compaction writes the new context over the old messages.
        for update in objects(patch.get("updates")) if self._is_subagent else []:
            if _has_summary(update):
                yield from self._release()
                yield Compaction(line, None, [_summary(update | {"id": f"summary-{digest_of(update)}"})])

    def _set(self, line: int, fields: Json) -> Iterator[Step]:
        if (title := string(fields.get("summary"))) and not self._is_subagent:  # A subagent's summary is its result.
            yield Title(line, title)
        if "sessionId" in fields:  # The chat was resumed, or is about to be compacted.
            yield from self._decide()
            self._state.asking = False
        if isinstance(fields.get("messages"), list):  # Versions without `$patch` write the whole context.
            if self._resumed:
                raise CannotResume
            rows = [row for row in objects(fields["messages"]) if string(row.get("id")) and string(row.get("type"))]
            ids = {row["id"] for row in rows}
            self._undecided += [(line, row) for row in rows if row["id"] not in self._seen]
            self._seen |= ids
            yield from self._replace_context([row for row in self._undecided if row[1]["id"] in ids])

    def _replace_context(self, written: list[Row]) -> Iterator[Step]:
        """`written` are the undecided messages that are in the new context."""
        if any(_is_written_by_tool(row) for _, row in written):
            ids = {row["id"] for _, row in written}
            self._undecided = [row for row in self._undecided if row[1]["id"] not in ids]
            yield from self._decide()
            yield from self._release()
            yield from self._take_copies(written)
        yield from self._decide()
        self._state.asking = False

    def _take_copies(self, rows: list[Row]) -> Iterator[Step]:
        if self._resumed:
            raise CannotResume
        after = next((at for at, (_, row) in enumerate(rows) if at and texts_of(row) == [_AFTER_SUMMARY]), None)
        kept = rows if after is None else rows[after + 1 :]
        originals = self._originals([row for _, row in kept])
        self._starts |= originals
        if after is not None:
            line, summary = rows[after - 1]
            start = self._starts[summary["id"]] = min(originals.values(), default=len(self._history))
            yield Compaction(line, frozenset(self._summaries + self._history[:start]) or None, [_summary(summary)])
            self._summaries.append(summary["id"])
        if not originals:  # They are a saved chat that the person has loaded into this one.
            self._undecided = kept

    def _originals(self, rows: list[Json]) -> dict[str, int]:
        """Where in the history the user's messages among these rows already are. Empty unless most of them are."""
        copies = [row for row in rows if row["type"] == "user" and not (responses_in(row) or is_opening(row))]
        originals, earlier = {}, list(self._checksums.items())
        for copy in reversed(copies):
            checksums = set(map(_checksum, texts_of(copy)))  # A copy joins messages that followed each other.
            found = next((at for at in reversed(range(len(earlier))) if earlier[at][1] in checksums), None)
            if found is not None:
                originals[copy["id"]] = earlier[found][0]
                del earlier[found:]
        return originals if 2 * len(originals) > len(copies) else {}


def _is_written_by_tool(row: Json) -> bool:
    """Whether this has the model's role, but is not something that a model has just said."""
    return row["type"] == "gemini" and isinstance(row.get("content"), list) and not row.get("model")


def _has_summary(row: Json) -> bool:
    return any(_SUMMARY_TAG in text for text in texts_of(row))


def _summary(row: Json) -> Json:
    content = [{"type": "text", "text": text} for text in texts_of(row)]
    return said(row["id"], "user", content, time_of(row), "compaction")


def _checksum(text: str) -> int:
    return crc32(text.encode())
