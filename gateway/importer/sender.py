"""Appends to a session the steps of a transcript that it does not have yet."""

from collections.abc import Iterator

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json
from gateway.formats.steps import Compaction, Message, Running, Step, TurnEnd, Withdraw, digest_of
from gateway.formats.tools import READERS_VERSION
from gateway.importer.outgoing import Outgoing
from gateway.importer.progress import Progress, Resumption, Tally
from gateway.importer.reading import Reading, pause
from gateway.importer.stored import GROWN, REPEATED, REWOUND, stored_events
from gateway.remote import Remote
from persistence.frames import FRAME_BYTES
from persistence.schema.events import MESSAGE_EVENT_BY_ROLE
from projections.folds.origin import ORIGIN_EVENT

# Once a commit is this large, it ends with the current turn. The rest of a frame is left for that turn.
_BATCH_BYTES = FRAME_BYTES * 3 // 4
TURN_BYTES = 8 * 2**20  # A turn that is larger than this is split.
_TITLE_LENGTH = 500


class Sender:
    """Sends one transcript to one session. `peek` is the result of `session.peek` for that session."""

    def __init__(self, gateway: Remote, peek: Json, reading: Reading) -> None:
        self.progress = Progress.of(peek)
        self.outgoing = Outgoing(gateway, peek, self.progress, reading.file.skip)
        self.tally = Tally(Resumption())
        self.ids: set[str] = set()  # Messages that are known to be in the history.
        self.stand_ins: dict[str, str] = {}  # Those of the last run that this one has not come to yet.
        self.must_merge = False  # as in Progress
        self._gateway, self._peek, self._reading = gateway, peek, reading
        self._title: str | None = peek["session"]["title"]
        self._context: tuple[list[Json], int] | None = None  # A run of compactions becomes one event.

    @property
    def can_append(self) -> bool:
        """This does not cover a change to the history since the last import, which shows as a Conflict."""
        return self._is_same_log() and not self.progress.must_merge and self.progress.snapshot == self._reading.snapshot

    async def skip_stored(self, *, from_bookmark: bool) -> Iterator[Step] | None:
        """The steps after those that were imported, or None if the transcript no longer begins with those."""
        progress = self.progress
        start = progress.bookmark if from_bookmark else Resumption()
        self.tally, steps = Tally(start), self._reading.steps(progress, start.state)
        while self.tally.steps < progress.steps and not self.tally.unfinished and (step := next(steps, None)):
            self.tally.count(step)
            await pause(self.tally.steps)
        if (self.tally.steps, self.tally.checksum) != (progress.steps, progress.checksum):
            return None
        self.stand_ins, self.outgoing.base_seq = dict(progress.stand_ins), progress.seq
        return steps

    async def send(self, steps: Iterator[Step]) -> None:
        """If the file turns out to be damaged, all that precedes the damage is stored before the error is raised."""
        running: list[str] = []
        outgoing = self.outgoing
        try:
            for step in steps:
                if isinstance(step, Running):
                    running = step.call_ids
                elif isinstance(step, Compaction):
                    await self._compact(step)
                else:
                    self._add(step)
                self.tally.count(step)
                if outgoing.size > (TURN_BYTES if outgoing.in_turn else _BATCH_BYTES):
                    await self._commit()
                await pause(self.tally.steps)
        except SourceError:
            if outgoing.size:
                await self._commit()
            raise
        await self._finish(running)

    async def commit_merged_part(self) -> None:
        self.outgoing.end_turn()
        self.progress.must_merge = True
        await self.outgoing.commit(self.progress)

    def _add(self, step: Step) -> None:
        outgoing = self.outgoing
        if isinstance(step, Message):
            self._add_context()
            self._add_message(step)
        elif isinstance(step, TurnEnd):
            if step.error is not None and not self.tally.unfinished:
                outgoing.open_turn()
            outgoing.end_turn(step.status, step.error)
        elif isinstance(step, Withdraw) and step.message_ids:
            self._add_context()
            self._withdraw_stand_ins()
            outgoing.end_turn()
            outgoing.add("message/retract", {"messageIds": list(dict.fromkeys(step.message_ids)), "reason": REWOUND})
            self.ids.difference_update(step.message_ids)

    def _add_message(self, step: Message) -> None:
        outgoing, message = self.outgoing, step.message
        id = message["id"]
        if self.stand_ins and id == next(iter(self.stand_ins)):
            if self.stand_ins.pop(id) != digest_of(message):
                outgoing.open_turn()
                outgoing.add("message/upsert", {"message": message, "reason": GROWN}, step.line, messages=1)
        else:
            self._withdraw_stand_ins()
            outgoing.open_turn()
            if id in self.ids:
                outgoing.add("message/upsert", {"message": message, "reason": REPEATED}, step.line, messages=1)
            else:
                data = {"message": message} if step.usage is None else {"message": message, "usage": step.usage}
                outgoing.add(MESSAGE_EVENT_BY_ROLE[message["role"]].TYPE, data, step.line, messages=1)
        self.ids.add(id)

    def _withdraw_stand_ins(self) -> None:
        if self.stand_ins:
            self.outgoing.add("message/retract", {"messageIds": list(self.stand_ins), "reason": GROWN})
            self.stand_ins = {}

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
        if (compacted := _compacted(context, step)) is not None:
            self._context = compacted, step.line

    def _add_context(self) -> None:
        if self._context:
            (messages, line), self._context = self._context, None
            if not self.outgoing.turn:  # A session that has had no turn takes no messages outside one.
                self.outgoing.open_turn()
            self.outgoing.add("context/replace", {"messages": messages, "reason": "compaction"}, line)

    async def _finish(self, running: list[str]) -> None:
        outgoing, progress = self.outgoing, self.progress
        self._add_context()
        has_grown = outgoing.size or outgoing.wrote or self.tally.steps != progress.steps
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
        if outgoing.size or self.tally.steps != progress.steps or not self._is_same_log():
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
        if (
            self.tally.title is None and not self.tally.is_from_start
        ):  # A reading from a bookmark need not come to a title.
            return
        title = (self.tally.title or "").strip()[:_TITLE_LENGTH] or None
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
        outgoing, progress, tally = self.outgoing, self.progress, self.tally
        self._add_context()
        if not running:
            outgoing.end_turn()
        progress.steps, progress.checksum, progress.bookmark = tally.steps, tally.checksum, tally.bookmark
        progress.stand_ins = tally.stand_ins | self.stand_ins
        progress.running, progress.turn = running or [], outgoing.turn if running else 0
        progress.log_id, progress.must_merge = self._peek["logId"], self.must_merge
        self._reading.describe(progress)
        await outgoing.commit(progress)


def _compacted(context: list[Json], step: Compaction) -> list[Json] | None:
    """The context after a compaction, or None if a user has removed all that it would replace."""
    if (removed := step.removed) is None:
        return list(step.messages)
    first = next((index for index, message in enumerate(context) if message["id"] in removed), None)
    if first is None:
        return None
    return [*context[:first], *step.messages, *(m for m in context[first:] if m["id"] not in removed)]
