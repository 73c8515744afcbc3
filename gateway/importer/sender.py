"""Appends to a session the steps of a transcript that it does not have yet."""

import asyncio
from collections.abc import Iterator

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json
from gateway.formats.steps import Bookmark, Compaction, Message, Running, Step, TurnEnd, Withdraw, digest_of
from gateway.formats.tools import READERS_VERSION
from gateway.importer.conversation import compacted
from gateway.importer.outgoing import Outgoing
from gateway.importer.progress import Progress, Resumption, StepCounter
from gateway.importer.reading import STEPS_AT_A_TIME, Reading, pause
from gateway.importer.stored import REPEATED, REWOUND, stored_events
from gateway.remote import Remote
from persistence.frames import FRAME_BYTES
from persistence.schema.events import MESSAGE_EVENT_BY_ROLE
from projections.folds.imports import GROWN, IMPORT_RUNNER
from projections.folds.origin import ORIGIN_EVENT

# Once a commit is this large, it ends with the current turn. The rest of a frame is left for that turn.
_BATCH_BYTES = FRAME_BYTES * 3 // 4
TURN_BYTES = 8 * 2**20  # A turn that is larger than this is split.
_TITLE_LENGTH = 500
_MOST_REMOVED = 20  # Every commit repeats the progress, so it must stay small.


class Sender:
    """Sends one transcript to one session. `peek` is the result of `session.peek` for that session."""

    def __init__(self, gateway: Remote, peek: Json, reading: Reading) -> None:
        self.progress = Progress.of(peek)
        self.outgoing = Outgoing(gateway, peek, self.progress, reading.file.skip)
        self.counter = StepCounter(Resumption())
        self._ids: set[str] = set()  # The messages that are known to be in the history.
        self._stand_ins: dict[str, str] = {}  # The last run's stand-ins that this one has not come to yet.
        self._removed = set(self.progress.removed)
        self._must_merge = self._is_mended = False
        self._may_be_mid_turn = bool(self.outgoing.turn)  # An earlier run closes the turn in which the file paused.
        self._gateway, self._peek, self._reading = gateway, peek, reading
        self._title: str | None = peek["session"]["title"]
        self._context: tuple[list[Json], int] | None = None  # A run of compactions becomes one event.

    @property
    def can_append(self) -> bool:
        """This does not cover a change to the history since the last import, which shows as a Conflict."""
        progress, reading = self.progress, self._reading
        may_be_mended = progress.had_bad_lines and reading.file.has_new_side_file
        is_other_export = progress.snapshot != reading.snapshot
        return self._is_same_log() and not (progress.must_merge or may_be_mended or is_other_export)

    async def skip_stored(self, *, from_bookmark: bool) -> Iterator[Step] | None:
        """The steps after those that were imported, or None if the transcript no longer begins with those."""
        progress = self.progress
        start = progress.bookmark if from_bookmark else Resumption()
        self.counter, steps = StepCounter(start), self._reading.steps(progress, start.state)
        while self.counter.steps < progress.steps and not self.counter.unfinished and (step := next(steps, None)):
            self.counter.count(step)
            await pause(self.counter.steps)
        if (self.counter.steps, self.counter.checksum) != (progress.steps, progress.checksum):
            return None
        self._stand_ins, self.outgoing.base_seq = dict(progress.stand_ins), progress.seq
        return steps

    async def send(self, steps: Iterator[Step]) -> None:
        """If the file turns out to be damaged, all that precedes the damage is stored before the error is raised."""
        running: list[str] = []
        outgoing = self.outgoing
        try:
            for index, step in enumerate(steps, 1):
                if type(step) is Message:  # Unlike isinstance(), this is quick for a step of another type too.
                    self._add_message(step)
                elif type(step) is Running:
                    running = step.call_ids
                elif type(step) is Compaction:
                    await self._compact(step)
                elif type(step) is not Bookmark:
                    self._add(step)
                self.counter.count(step)
                if outgoing.size > (TURN_BYTES if outgoing.in_turn else _BATCH_BYTES):
                    await self._commit()
                if not index % STEPS_AT_A_TIME:
                    await asyncio.sleep(0)
        except SourceError:
            if outgoing.size:
                await self._commit()
            raise
        await self._finish(running)

    def follow_merge(self, history: set[str], removed: set[str], *, must_merge: bool) -> None:
        """Take over from a merge, which has found out what the history holds and what a user has removed."""
        self._is_mended = self.progress.had_bad_lines and not self._reading.file.bad_lines
        is_few = len(removed) <= _MOST_REMOVED
        self._ids, self._removed, self._must_merge = history, removed, must_merge or not is_few
        self.progress.removed, self.progress.had_bad_lines = sorted(removed) if is_few else [], False

    async def commit_merged_part(self) -> None:
        self.outgoing.end_turn()
        self.progress.must_merge = True
        await self.outgoing.commit(self.progress)

    def _add(self, step: Step) -> None:
        outgoing = self.outgoing
        if isinstance(step, TurnEnd):
            self._end_turn(step)
        elif isinstance(step, Withdraw) and step.message_ids:
            self._add_context()
            self._withdraw_stand_ins()
            outgoing.end_turn()
            outgoing.add("message/retract", {"messageIds": list(dict.fromkeys(step.message_ids)), "reason": REWOUND})
            self._ids.difference_update(step.message_ids)

    def _end_turn(self, step: TurnEnd) -> None:
        """A failure or a stop whose turn is already closed gets an empty turn, so that it still leaves a mark."""
        outgoing = self.outgoing
        if not (outgoing.in_turn or self.counter.unfinished):
            if step.error is not None:
                outgoing.open_turn()
            elif step.status == "cancelled" and self._may_be_mid_turn:
                outgoing.open_turn(runner=IMPORT_RUNNER)
        outgoing.end_turn(step.status, step.error)
        self._may_be_mid_turn = False

    def _add_message(self, step: Message) -> None:
        outgoing, message = self.outgoing, step.message
        self._add_context()
        if (id := message["id"]) in self._removed:
            return
        if self._stand_ins and id == next(iter(self._stand_ins)):
            if self._stand_ins.pop(id) != digest_of(message):
                outgoing.open_turn()
                outgoing.add("message/upsert", {"message": message, "reason": GROWN}, step.line, messages=1)
        else:
            self._withdraw_stand_ins()
            outgoing.open_turn()
            if id in self._ids:
                outgoing.add("message/upsert", {"message": message, "reason": REPEATED}, step.line, messages=1)
            else:
                data = {"message": message} if step.usage is None else {"message": message, "usage": step.usage}
                outgoing.add(MESSAGE_EVENT_BY_ROLE[message["role"]].TYPE, data, step.line, messages=1)
        self._ids.add(id)

    def _withdraw_stand_ins(self) -> None:
        if self._stand_ins:
            self.outgoing.add("message/retract", {"messageIds": list(self._stand_ins), "reason": GROWN})
            self._stand_ins = {}

    async def _compact(self, step: Compaction) -> None:
        self._withdraw_stand_ins()
        if step.removed is None:
            context = []
        elif self._context:
            context = self._context[0]
        else:
            # The context comes from the gateway and not from the file, so that users' edits stay in it and the
            # importer never has to hold the messages that it has sent.
            await self._commit()
            context = (await self._gateway.call("history.context", sessionId=self.outgoing.session_id))["messages"]
        messages = {message["id"]: message for message in (*context, *step.messages)}
        if (ids := compacted([message["id"] for message in context], step)) is not None:
            self._context = [messages[id] for id in ids], step.line

    def _add_context(self) -> None:
        if self._context:
            (messages, line), self._context = self._context, None
            if not self.outgoing.turn:  # A session that has had no turn takes no messages outside one.
                self.outgoing.open_turn()
            self.outgoing.add("context/replace", {"messages": messages, "reason": "compaction"}, line)

    async def _finish(self, running: list[str]) -> None:
        outgoing, progress = self.outgoing, self.progress
        self._add_context()
        has_grown = outgoing.size or outgoing.wrote or self.counter.steps != progress.steps
        if has_grown:  # Otherwise this may be a copy that ends a little sooner.
            self._withdraw_stand_ins()
        if running and (has_grown or running != progress.running):
            started = progress.running if outgoing.in_turn and outgoing.turn == progress.turn else []
            outgoing.open_live_turn()
            for call_id in running:
                if call_id not in started:
                    outgoing.add("tool/start", {"callId": call_id})
        self._add_origin()
        await self._add_title()
        if outgoing.size or self.counter.steps != progress.steps or not self._is_same_log() or self._is_mended:
            await self._commit(running)

    def _is_same_log(self) -> bool:
        return (self.progress.log_id, self.progress.readers_version) == (self._peek["logId"], READERS_VERSION)

    def _add_origin(self) -> None:
        header, summary = self._reading.header, self._peek["session"]
        origin = {"tool": header.tool, "relation": header.relation, "parentSessionId": header.parent_id}
        if header.parent_id == summary["sessionId"]:
            origin |= {"relation": None, "parentSessionId": summary["parentSessionId"]}
        if any(summary[field] != value for field, value in origin.items()):
            self.outgoing.add_outside_turn(ORIGIN_EVENT, {"sessionId": summary["sessionId"], **origin})

    async def _add_title(self) -> None:
        # A reading from a bookmark need not come to a title.
        if self.counter.title is None and not self.counter.is_from_start:
            return
        title = (self.counter.title or "").strip()[:_TITLE_LENGTH] or None
        digest = title and digest_of(title)
        if digest != self.progress.title and not await self._renamed_by_user():
            self.outgoing.add_outside_turn("session/update", {"title": title})
            self._title, self.progress.title = title, digest

    async def _renamed_by_user(self) -> bool:
        if self.progress.title is not None:
            return digest_of(self._title) != self.progress.title
        if self._title is None:
            return False
        # A summary does not say whether its title was set or is the start of the first prompt.
        title = None
        async for event in stored_events(self._gateway, self.outgoing.session_id):
            if event["type"] == "session/update":
                title = event["data"].get("title", title)
        return title is not None

    async def _commit(self, running: list[str] | None = None) -> None:
        outgoing, progress, counter = self.outgoing, self.progress, self.counter
        self._add_context()
        if not running:
            outgoing.end_turn()
        progress.steps, progress.checksum, progress.bookmark = counter.steps, counter.checksum, counter.bookmark
        progress.stand_ins = counter.stand_ins | self._stand_ins
        progress.running, progress.turn = running or [], outgoing.turn if running else 0
        progress.log_id, progress.must_merge = self._peek["logId"], self._must_merge
        self._reading.describe(progress)
        await outgoing.commit(progress)
