"""Which tool calls of a turn have been started and answered. A change costs the same however many there are."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from heapq import heappop, heappush
from itertools import count

import msgspec
from msgspec.structs import replace

from persistence.schema.messages import Message, ToolCall, ToolResult

# Answered calls are remembered so that editing their messages does not reopen them, but not without end.
_ANSWERED_KEPT = 64
_EARLY_KEPT = 256


class Call(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: str
    message_id: str
    started: bool = False
    answered_by: str | None = None


class Outline(msgspec.Struct, frozen=True, gc=False):
    """A message without its text."""

    id: str
    tools: list[tuple[str, bool]]  # the call id of each tool block, and whether the block is the call or its result


def outline_of(message: Message) -> Outline:
    tools = []
    for block in message.content:
        if type(block) is ToolCall:
            tools.append((block.id, True))
        elif type(block) is ToolResult:
            tools.append((block.call_id, False))
    return Outline(message.id, tools)


class ToolCalls:
    """A working copy, which is changed in place. Calls are numbered in their order, because ids can repeat."""

    def __init__(self, calls: Iterable[Call], early: Iterable[str]) -> None:
        self.calls: dict[int, Call] = {}
        self.early = list(early)  # ids of tools started before the message that calls them has arrived
        self._numbers = count()
        self._answered: set[int] = set()
        # These three may still list a call that has since been answered or dropped.
        self._open: defaultdict[str, list[int]] = defaultdict(list)  # by id, as heaps of negated numbers
        self._unstarted: defaultdict[str, list[int]] = defaultdict(list)  # by id
        self._made_by: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)  # by message id, then by id
        self._may_start: set[str] = set()  # the ids that the present change has opened or started
        for call in calls:
            self._add(call)

    def start(self, call_id: str) -> None:
        self.early.append(call_id)
        self._may_start.add(call_id)
        self._start_early()

    def append(self, message: Outline) -> None:
        self._read(message)
        self._start_early()

    def edit(self, message: Outline) -> None:
        made, known = {id for id, is_call in message.tools if is_call}, self._made_by[message.id]
        for id in list(known):
            while known[id] and known[id][-1] not in self.calls:
                known[id].pop()
            if id not in made or not known[id]:
                self._drop(known.pop(id))
        self._unanswer({message.id})
        fresh = [(id, is_call) for id, is_call in message.tools if not (is_call and id in known)]
        self.append(Outline(message.id, fresh))

    def retract(self, message_ids: Collection[str]) -> None:
        for message_id in message_ids:
            for numbers in self._made_by.pop(message_id, {}).values():
                self._drop(numbers)
        self._unanswer(set(message_ids))
        self._start_early()

    def replace_all(self, messages: Iterable[Outline]) -> None:
        started = {call.id for call in self.calls.values() if call.started}
        self._drop(list(self.calls))
        for message in messages:
            self._read(message)
        self._mark_started(started)
        self._start_early()

    def _read(self, message: Outline) -> None:
        for id, is_call in message.tools:
            if is_call:
                self._add(Call(id, message.id))
            else:
                self._answer(id, message.id)

    def _add(self, call: Call) -> None:
        self.calls[number := next(self._numbers)] = call
        self._made_by[call.message_id].setdefault(call.id, []).append(number)
        if not call.started:
            self._unstarted[call.id].append(number)
        if call.answered_by is None:
            self._note_open(number)
        else:
            self._answered.add(number)

    def _answer(self, call_id: str, message_id: str) -> None:
        if len(self._answered) > _ANSWERED_KEPT:
            self._drop([min(self._answered)])
        # Some models use one id again and again, so the latest open call is the one that is meant.
        if self._is_open(call_id):
            number = -heappop(self._open[call_id])
            self.calls[number] = replace(self.calls[number], answered_by=message_id)
            self._answered.add(number)

    def _unanswer(self, message_ids: set[str]) -> None:
        for number in [number for number in self._answered if self.calls[number].answered_by in message_ids]:
            self.calls[number] = replace(self.calls[number], answered_by=None)
            self._answered.remove(number)
            self._note_open(number)

    def _drop(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.calls.pop(number, None)
            self._answered.discard(number)

    def _note_open(self, number: int) -> None:
        heappush(self._open[self.calls[number].id], -number)
        self._may_start.add(self.calls[number].id)

    def _is_open(self, call_id: str) -> bool:
        heap = self._open.get(call_id)
        while heap and -heap[0] not in self.calls:
            heappop(heap)
        return bool(heap)

    def _start_early(self) -> None:
        if begun := set(filter(self._is_open, self._may_start.intersection(self.early))):
            self._mark_started(begun)
            self.early = [id for id in self.early if id not in begun]
        del self.early[:-_EARLY_KEPT]
        self._may_start = set()

    def _mark_started(self, call_ids: Iterable[str]) -> None:
        for call_id in call_ids:
            for number in self._unstarted.pop(call_id, ()):
                if number in self.calls:
                    self.calls[number] = replace(self.calls[number], started=True)
