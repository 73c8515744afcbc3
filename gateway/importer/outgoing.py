"""The events that an import is about to store in one session."""

from collections.abc import Callable

import msgspec

from gateway.formats.errors import TOO_DEEP, SourceError
from gateway.formats.json_lines import Json
from gateway.importer.open_calls import LIVE_SECONDS
from gateway.importer.progress import Progress
from gateway.importer.redacted import RedactedTexts
from gateway.remote import Measured, Remote
from persistence.errors import InvalidParams
from persistence.schema.events import NewEvent, accept_event, encode
from persistence.schema.limits import MAX_REQUEST_BYTES, check_values
from persistence.schema.shapes import parse
from projections.folds.imports import IMPORT_RUNNER, PROGRESS_EVENT

_LARGEST_EVENT = MAX_REQUEST_BYTES - 16 * 2**20  # The rest of a request is for the commit's other events.


class Outgoing:
    """It numbers the turns, and stores the events only if nobody else has changed the history meanwhile."""

    def __init__(self, gateway: Remote, peek: Json, progress: Progress, skip: Callable[[int, str], None]) -> None:
        self.session_id: str = peek["session"]["sessionId"]
        self.seq: int = peek["seq"]
        self.base_seq = self.seq
        self.turn: int = peek["turn"]
        self.in_turn = bool(progress.running) and peek["session"]["running"] and progress.turn == self.turn
        self.size = 0  # of the events that wait, in bytes
        self.messages = 0  # How many have been stored.
        self.wrote = False  # Whether anything but progress has been stored.
        self.redacted = RedactedTexts()
        self._gateway, self._skip = gateway, skip
        self._events: list[tuple[Json, int | None, int]] = []  # Each has its line of the file, and its new messages.
        self._turn_start: int | None = None  # The place among those of the open turn's start.

    def add(self, kind: str, data: Json, line: int | None = None, *, messages: int = 0) -> None:
        event = {"type": kind, "turn": self.turn, "data": data} if self.in_turn else {"type": kind, "data": data}
        self._add(event, line, messages)

    def add_outside_turn(self, kind: str, data: Json) -> None:
        self._add({"type": kind, "data": data}, None, 0)

    def open_turn(self, **data: str) -> None:
        if not self.in_turn:
            self.turn, self.in_turn, self._turn_start = self.turn + 1, True, len(self._events)
            self.add("turn/start", data)

    def open_live_turn(self) -> None:
        """Make the open turn one that can be left open."""
        self.open_turn()
        if self._turn_start is not None:
            data = {"runner": IMPORT_RUNNER, "timeoutMs": LIVE_SECONDS * 1000}
            self._events[self._turn_start] = {"type": "turn/start", "turn": self.turn, "data": data}, None, 0

    def end_turn(self, status: str = "completed", error: str | None = None) -> None:
        """Any other status has the gateway answer the turn's open calls."""
        if self.in_turn:
            self.add("turn/end", {"status": status} if error is None else {"status": status, "error": error})
            self.in_turn, self._turn_start = False, None

    async def commit(self, progress: Progress) -> None:
        """Raises Conflict if the history has changed since `base_seq`, or if it has one of the new messages."""
        try:
            await self._append(progress)
        except InvalidParams as error:
            # Refusals are rare, so the events are checked here only after one.
            faults = [fault_of(encode(event)) if line else None for event, line, _ in self._events]
            if not any(faults):
                line = next((line for _, line, _ in self._events if line), None)
                raise SourceError(f"the gateway refused it: {error}", line) from None
            for (_, line, _), fault in zip(self._events, faults, strict=True):
                if line and fault:
                    self._skip(line, fault)
            self._events = [event for event, fault in zip(self._events, faults, strict=True) if not fault]
            progress.had_bad_lines = True
            await self._append(progress)
        self.wrote |= bool(self._events)
        self.messages += sum([messages for _, _, messages in self._events])
        self._events, self.size, self._turn_start = [], 0, None

    def _add(self, event: Json, line: int | None, messages: int) -> None:
        try:
            event = self.redacted.remove_from(event)
            self.size += len(encode(event))
        except RecursionError:
            return self._skip(line or 0, TOO_DEEP)
        self._events.append((event, line, messages))

    async def _append(self, progress: Progress) -> None:
        progress.seq = self.seq + len(self._events) + 1
        text = encode({"type": PROGRESS_EVENT, "data": progress})
        events = Measured([event for event, _, _ in self._events] + [msgspec.json.decode(text)], self.size + len(text))
        done = await self._gateway.call(
            "session.append", sessionId=self.session_id, baseSeq=self.base_seq, events=events
        )
        self.seq = self.base_seq = done["seq"]


def fault_of(event: bytes) -> str | None:
    """Repeats the gateway's checks of one event, because its error has no field that says which event it refused."""
    if len(event) > _LARGEST_EVENT:
        return f"its message takes more than {_LARGEST_EVENT >> 20} MiB"
    try:
        check_values({"params": {"events": [value := msgspec.json.decode(event)]}}, event)
        accept_event(parse(value, NewEvent), 0)
    except (InvalidParams, msgspec.DecodeError) as error:
        return str(error).replace("$.events[0].data.", "")
    except RecursionError:
        return TOO_DEEP
    return None
