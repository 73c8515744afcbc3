"""Stores the steps of a transcript that its session does not have yet.

Every commit holds finished turns only, and ends with an `x-import` event that says how far the import has got. So
a run can be killed at any point, and the session's own log tells the next run where to go on.
"""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json
from gateway.formats.steps import Compaction, Message, Step, Title, TurnEnd, Unfinished, Withdraw, digest_of
from gateway.importer.redacted import RedactedTexts, stored_events
from gateway.remote import Remote
from gateway.sessions.redaction.traces import is_redaction_of
from persistence.errors import Conflict, InvalidParams, NotFound
from persistence.frames import FRAME_BYTES
from persistence.schema.events import MESSAGE_EVENT_BY_ROLE, NewEvent, accept_event
from persistence.schema.limits import check_values
from persistence.schema.messages import Message as StoredMessage
from persistence.schema.shapes import parse

# Once a commit is this large, it ends with the current turn. The rest of a frame is left for that turn.
_BATCH_BYTES = FRAME_BYTES * 3 // 4
_TURN_BYTES = 8 * 1024 * 1024  # A turn that is larger than this is split.
_TITLE_LENGTH = 500


class Diverged(Exception):
    """The session and the file hold different conversations, though they may begin alike."""


class _Progress(msgspec.Struct, rename="camel"):
    """The data of `x-import`. It holds only digests, so that it keeps no copy of text that a user removes."""

    steps: int = 0
    digest: str = ""  # It covers the kinds of those steps, and their messages' ids and text.
    title: str | None = None  # The digest of the last title that an import set.
    stand_ins: dict[str, str] = {}  # The digest of each message that followed `Unfinished`, by its id.


class Sender:
    """Sends one transcript to one session. `peek` is the result of `session.peek` for that session.

    `read_again` gives the transcript's steps from its start, without disturbing those that are being sent.
    """

    def __init__(self, gateway: Remote, peek: Json, read_again: Callable[[], Iterator[Step]]) -> None:
        self.wrote = False
        self.messages = 0
        self._gateway, self._read_again, self._redacted = gateway, read_again, RedactedTexts()
        self._id: str = peek["session"]["sessionId"]
        self._stored_title: str | None = peek["session"]["title"]
        self._seq: int = peek["seq"]
        self._turn: int = peek["turn"]
        self._progress = msgspec.convert(peek["projections"].get("importProgress") or {}, _Progress)
        self._edited_by_user: set[str] = set()
        self._started = False
        self._in_turn = False
        self._events: list[Json] = []
        self._lines: list[int | None] = []  # The line of the file that each event came from.
        self._unsaved = False
        self._bytes = 0
        self._title: str | None = None

    async def send(self, steps: Iterator[Step]) -> bool:
        """Store what is new. Returns False if the file is shorter than what was already imported from it.

        If the file turns out to be damaged, all that precedes the damage is stored before the error is raised.
        """
        if not await self._skip_stored(steps):
            return False
        while True:
            try:
                step = next(steps, None)
                _check_messages(step)
            except SourceError:
                await self._commit()
                raise
            if step is None or isinstance(step, Unfinished):
                await self._finish(list(steps))
                return True
            await self._withdraw_stand_ins()
            await self._add(step)
            self._progress.steps += 1
            self._progress.digest = _next_digest(self._progress.digest, step)
            if self._bytes > (_TURN_BYTES if self._in_turn else _BATCH_BYTES):
                await self._commit()

    async def _skip_stored(self, steps: Iterator[Step]) -> bool:
        digest, count, last = "", 0, None
        for step in islice(steps, self._progress.steps):
            if isinstance(step, Unfinished):
                break
            if isinstance(step, Message):
                last = step.message
            digest, count = _next_digest(digest, step), count + 1
            if count % 200 == 0:
                await asyncio.sleep(0)  # This lets the event loop handle Ctrl-C and the connection's pings.
        if count < self._progress.steps:
            if last and not await self._was_stored(last):
                raise Diverged
            return False
        if digest != self._progress.digest:
            raise Diverged
        return True

    async def _was_stored(self, message: Json) -> bool:
        id, cursor = message["id"], None
        while True:
            try:
                page = await self._gateway.call("history.versions", sessionId=self._id, messageId=id, cursor=cursor)
            except NotFound:
                return False
            if any(is_redaction_of(_texts(item["message"]), _texts(message)) for item in page["items"]):
                return True
            if not (cursor := page["nextCursor"]):
                return False

    async def _withdraw_stand_ins(self) -> None:
        """Before the first new step, withdraw the last run's stand-ins, unless a user has edited them."""
        if self._started:
            return
        self._started = True
        untouched, stored, stand_ins = [], self._progress.steps, self._progress.stand_ins
        if stored or stand_ins:
            self._redacted = await RedactedTexts.find(self._gateway, self._id, self._read_again, stored, stand_ins)
        for message_id, digest in stand_ins.items():
            if digest_of(await self._stored_message(message_id)) in (digest, self._redacted.stand_ins.get(message_id)):
                untouched.append(message_id)
            else:
                self._edited_by_user.add(message_id)
        for message_id in untouched:
            del self._progress.stand_ins[message_id]
        if untouched:
            self._event("message/retract", {"messageIds": untouched, "reason": "the source has grown"})

    async def _finish(self, tail: list[Step]) -> None:
        stand_ins = {step.message["id"]: digest_of(step.message) for step in tail if isinstance(step, Message)}
        if self._started or not stand_ins.items() <= self._progress.stand_ins.items():
            await self._withdraw_stand_ins()
            for step in tail:
                await self._add(step)
            self._progress.stand_ins |= stand_ins
            self._unsaved = True
        await self._commit()

    async def _add(self, step: Step) -> None:
        self._unsaved = True
        match step:
            case Message(line, message, usage) if message["id"] not in self._edited_by_user:
                self._open_turn()
                data = {"message": message} if usage is None else {"message": message, "usage": usage}
                self._event(MESSAGE_EVENT_BY_ROLE[message["role"]].TYPE, data, line)
            case TurnEnd(_, status, error):
                if error is not None:
                    self._open_turn()
                self._end_turn(status, error)
            case Title(_, title) if title.strip():
                self._title = title.strip()[:_TITLE_LENGTH]
            case Withdraw(line, message_ids) if message_ids:
                self._end_turn("completed")
                self._event("message/retract", {"messageIds": list(message_ids), "reason": "abandoned"}, line)
            case Compaction():
                await self._compact(step)

    async def _compact(self, step: Compaction) -> None:
        # The context comes from the gateway and not from the file, so that users' edits stay in it and the
        # importer never has to hold the messages that it has sent.
        if self._events and self._events[-1]["type"] == "context/replace":
            context = self._events[-1]["data"]["messages"]  # A run of compactions becomes one event.
            context[:] = _compacted(context, step) or context
            return
        await self._commit()
        self._unsaved = True
        stored = await self._gateway.call("history.context", sessionId=self._id)
        if context := _compacted(stored["messages"], step):
            self._event("context/replace", {"messages": context, "reason": "compaction"}, step.line)
            self._bytes = 0  # Otherwise each compaction in a run of them would fill a commit of its own.

    def _open_turn(self) -> None:
        if not self._in_turn:
            self._turn += 1
            self._in_turn = True
            self._event("turn/start", {})

    def _end_turn(self, status: str, error: str | None = None) -> None:
        if self._in_turn:
            self._event("turn/end", {"status": status} if error is None else {"status": status, "error": error})
            self._in_turn = False

    def _event(self, kind: str, data: Json, line: int | None = None) -> None:
        event = {"type": kind, "turn": self._turn, "data": data} if self._in_turn else {"type": kind, "data": data}
        self._bytes += len(msgspec.json.encode(event))
        self._events.append(event)
        self._lines.append(line)

    async def _commit(self) -> None:
        if not self._unsaved:
            return
        # Any other status would have the gateway answer open tool calls, whose real results may yet follow.
        self._end_turn("completed")
        if self._title is not None and not await self._renamed_by_user():
            self._event("session/update", {"title": self._title})
            self._stored_title, self._progress.title = self._title, digest_of(self._title)
        self._events = list(map(self._redacted.remove_from, self._events))
        self._event("x-import", msgspec.to_builtins(self._progress))
        try:
            done = await self._append()
        except InvalidParams as error:
            refused = (line for event, line in zip(self._events, self._lines, strict=True) if not _is_valid(event))
            line = next(refused, next(filter(None, self._lines), None))
            raise SourceError(f"the gateway refused it: {error}", line) from None
        self.wrote = True
        self.messages += sum("message" in event["data"] for event in self._events)
        self._seq = done["seq"]
        self._events, self._lines, self._bytes, self._title, self._unsaved = [], [], 0, None, False

    async def _append(self) -> Any:
        # baseSeq makes the append fail if an edit or another import has changed the session meanwhile.
        append = partial(self._gateway.call, "session.append", sessionId=self._id, baseSeq=self._seq)
        try:
            return await append(events=self._events)
        except Conflict:
            # Repeated ids are rare, so they are looked for only now, and no run has to remember every id.
            seen: set[str] = set()
            for event in self._events:
                if message := event["data"].get("message"):
                    if message["id"] in seen or await self._stored_message(message["id"]):
                        event.update(
                            type="message/upsert", data={"message": message, "reason": "repeated in the source"}
                        )
                    seen.add(message["id"])
            return await append(events=self._events)

    async def _renamed_by_user(self) -> bool:
        if self._progress.title is not None:
            return digest_of(self._stored_title) != self._progress.title
        if self._stored_title is None:
            return False
        # A summary does not say whether its title was set or is the start of the first prompt.
        async for event in stored_events(self._gateway, self._id):
            if event["type"] == "session/update" and "title" in event["data"]:
                return True
        return False

    async def _stored_message(self, message_id: str) -> Json | None:
        while True:
            try:
                page = await self._gateway.call(
                    "history.window", sessionId=self._id, messageId=message_id, before=0, after=0
                )
            except NotFound:
                return None
            if page["status"] != "preparing":  # The gateway waits before it answers this, so the loop need not.
                return page["items"][0]["message"] if page["items"] else None


def _check_messages(step: Step | None) -> None:
    """Refuse a bad message before it joins a batch, which the gateway would refuse whole."""
    if isinstance(step, Message | Compaction):
        try:
            for message in [step.message] if isinstance(step, Message) else step.messages:
                parse(message, StoredMessage, "message")
        except InvalidParams as error:
            raise SourceError(str(error), step.line) from None


def _is_valid(event: Json) -> bool:
    """Repeats the gateway's checks of one event, because its error has no field that says which event it refused."""
    request = {"params": {"events": [event]}}
    try:
        check_values(request, msgspec.json.encode(request))
        accept_event(parse(event, NewEvent), 0)
    except InvalidParams:
        return False
    return True


def _compacted(context: list[Json], step: Compaction) -> list[Json] | None:
    """The context after a compaction, or None if a user has removed all that it would replace."""
    if (removed := step.removed) is None:
        return list(step.messages)
    first = next((index for index, message in enumerate(context) if message["id"] in removed), None)
    if first is None:
        return None
    return [*context[:first], *step.messages, *(m for m in context[first:] if m["id"] not in removed)]


def _next_digest(digest: str, step: Step) -> str:
    content = [step.message["id"], _texts(step.message)] if isinstance(step, Message) else None
    return digest_of([digest, type(step).__name__, content])


def _texts(message: Json) -> list[str]:
    """Some formats number their messages, so ids alone do not tell two conversations apart."""
    return [block["text"] for block in message["content"] if block["type"] == "text"]
