"""Reads the events of a session in Reasonix's binary log."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import PureWindowsPath

import msgspec

from gateway.formats.api_messages import message_of
from gateway.formats.errors import CannotResume
from gateway.formats.json_file import object_beside
from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.messages import fitted
from gateway.formats.reasonix.frames import batches, payload_of
from gateway.formats.reasonix.messages import SUMMARY, as_seen
from gateway.formats.reasonix.replies import Replies
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Compaction, Header, Step, Title, Transcript, Withdraw, digest_of
from gateway.formats.values import iso_time

_READ = re.compile(
    r"message/(complete|upsert|retract)|history/replace|legacy/import|model/context-replace|compaction|"
    r"session/(title|config)|tool/call|turn/end"
)
_BOOKKEEPING = re.compile(
    r"(assistant|goal|image|interaction|plan|runtime|session|step|submission|todo|tool|turn)/.+|diagnostic"
)
_WORKSPACE = re.compile(r'^Current workspace: (".*")$', re.MULTILINE)
_ENDINGS = {"interrupted": "cancelled", "cancelled": "cancelled", "failed": "failed"}
_OPENING_BATCHES = 20


def read(file: SourceFile) -> list[Transcript]:
    if not (opening := _first_user_text(file)):
        return []  # The header waits for the first prompt, because that names the working directory.
    folder = file.path.absolute().parent
    manifest = object_beside(file, folder / "manifest.json")
    session_id = string(manifest.get("sessionId")) or folder.name
    created_at = iso_time(manifest.get("createdAt"))
    # A rewind makes a fork too, and so does carrying on a session of the older store.
    source = PureWindowsPath(string(mapping(manifest.get("source")).get("path")) or "").name.removesuffix(".jsonl")
    parent_id = source if source and source != session_id else None
    header = Header(
        "reasonix",
        4,
        session_id,
        created_at or opening[0] or 0,
        string(object_beside(file, folder / "header.json").get("cwd")) or _workspace(opening[1]),
        parent_id,
        dated=created_at is not None,
        relation="fork" if parent_id else None,
    )
    return [Transcript(header, lambda state: _Conversation(file, state).steps())]


def _first_user_text(file: SourceFile) -> tuple[int | None, str] | None:
    for number, batch in enumerate(batches(SourceFile(file.path)), 1):
        for _, event in batch.events:
            if event.get("kind") in ("history/replace", "legacy/import") or number > _OPENING_BATCHES:
                return batch.time, ""
            with suppress(ValueError):
                if (message := mapping(payload_of(file, event).get("message"))).get("role") == "user":
                    return batch.time, string(message.get("content")) or ""
    return None


def _workspace(context: str) -> str | None:
    with suppress(msgspec.DecodeError):
        if found := _WORKSPACE.search(context):
            return msgspec.json.decode(found[1], type=str)
    return None


class _Conversation:
    def __init__(self, file: SourceFile, state: Json | None) -> None:
        self._file, self._start = file, state["place"] if state else None
        self._model: str | None = state["model"] if state else None
        self._summary: str | None = state["summary"] if state else None  # A digest of the last one.
        self._subagents_calls: set[str] = set(state["calls"] if state else ())
        self._history: dict[str, list[str]] = {}  # The ids that were given for each of Reasonix's messages.
        self._replies = Replies()
        self._line, self._time = 1, 0

    def steps(self) -> Iterator[Step]:
        for place, time, events in batches(self._file, self._start):
            self._time = time or self._time
            if time and not self._replies.is_waiting and any(e.get("kind") == "message/complete" for _, e in events):
                calls = sorted(self._subagents_calls)
                yield Bookmark(
                    place[1], {"place": place, "model": self._model, "summary": self._summary, "calls": calls}
                )
            for self._line, event in events:
                if _READ.fullmatch(kind := str(event.get("kind"))):
                    try:
                        yield from self._event(kind, payload_of(self._file, event))
                    except (ValueError, msgspec.ValidationError) as error:
                        self._file.skip(self._line, f"bad {kind}: {error}")
                elif not _BOOKKEEPING.fullmatch(kind):
                    self._file.unknown_kinds[kind] += 1
        yield from self._replies.end_of_file(self._line)

    def _event(self, kind: str, payload: Json) -> Iterator[Step]:
        self._model = string(payload.get("modelRef")) or self._model
        match kind, payload:
            case "message/complete" | "message/upsert", _:
                yield from self._add(msgspec.convert(payload.get("message"), Json), may_be_old=kind == "message/upsert")
            case "message/retract", {"messageIds": list(ids)}:
                yield from self._withdraw([fitted(str(id)) for id in ids])
            case "history/replace" | "legacy/import", _:
                yield from self._replace(self._good_messages(payload))
            case "model/context-replace" | "compaction", _:
                yield from self._compact(self._good_messages(payload))
            case "session/title", _:
                yield Title(self._line, string(payload.get("title")) or "")
            case "tool/call", {"id": str(path), "parentId": str(parent)} if parent:
                self._subagents_calls.add(path.removeprefix(f"{parent}/"))
            case "turn/end", _:
                status = _ENDINGS.get(str(payload.get("status")), "completed")
                yield from self._replies.end(self._line, status, string(payload.get("error")))

    def _good_messages(self, payload: Json) -> list[Json]:
        """One record may hold a whole conversation, which a bad message in it must not cost."""
        good = []
        for number, value in enumerate(msgspec.convert(payload.get("messages"), list), 1):
            try:
                self._converted(msgspec.convert(value, Json), number)
            except msgspec.ValidationError as error:
                self._file.skip(self._line, f"bad message {number}: {error}")
            else:
                good.append(value)
        return good

    def _add(self, value: Json, number: int = 0, *, may_be_old: bool = False) -> Iterator[Step]:
        id, messages = self._converted(value, number)
        if (call_id := string(value.get("tool_call_id"))) in self._subagents_calls:
            self._subagents_calls.remove(call_id)  # A subagent's results get into its parent's log, without the calls.
        elif messages and id not in self._history:
            if may_be_old and self._start:
                raise CannotResume
            self._history[id] = [message["id"] for message in messages]
            for message in messages:
                yield from self._replies.add(self._line, message)

    def _converted(self, value: Json, number: int) -> tuple[str, list[Json]]:
        message = message_of(value, f"reasonix-{self._line}-{number}", [])
        return message["id"], as_seen(message, self._model, self._time or None)

    def _withdraw(self, ids: list[str]) -> Iterator[Step]:
        if self._start:
            raise CannotResume
        if gone := tuple(each for id in ids for each in self._history.pop(id, ())):
            yield from self._replies.end(self._line)
            yield Withdraw(self._line, gone)

    def _replace(self, values: list[Json]) -> Iterator[Step]:
        """What the old history and the new one begin with stays as it is."""
        ids = [id for id, messages in map(self._converted, values, range(len(values))) if messages]
        same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(ids, self._history, strict=False))))
        yield from self._withdraw(list(islice(self._history, same, None)))
        for number, value in enumerate(values):
            yield from self._add(value, number)

    def _compact(self, values: list[Json]) -> Iterator[Step]:
        """The whole context is also written after each cancelled turn, which is no compaction."""
        summaries = [text for value in values if (text := string(value.get("content")) or "").startswith(SUMMARY)]
        if summaries and digest_of(summaries) != self._summary:
            self._summary = digest_of(summaries)
            context = [each for number, value in enumerate(values) for each in self._converted(value, number)[1]]
            yield from self._replies.end(self._line)
            yield Compaction(self._line, None, context)
