"""Brings a session into line with its transcript when new steps cannot simply be appended.

That is after a user's change, a redaction or a repair, after an earlier release's import, and when the transcript has
changed in the middle. It costs a reading of both. What people have done to the session here always wins.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Compaction, Message, Running, Step, Withdraw
from gateway.importer.comparison import Comparison, Diverged, ShorterCopy
from gateway.importer.conversation import Conversation
from gateway.importer.outgoing import fault_of
from gateway.importer.plan import Plan
from gateway.importer.progress import Progress
from gateway.importer.reading import Reading, pause
from gateway.importer.redacted import RedactedTexts
from gateway.importer.sender import TURN_BYTES, Sender
from gateway.importer.stored import Stored, is_prompt, stored_events
from gateway.remote import Remote
from gateway.sessions.redaction.target import MARK
from persistence.errors import NotFound
from persistence.schema.events import encode
from persistence.schema.gaps import GAP_EVENT
from projections.folds.imports import GROWN, MERGED

_REPLACE_BYTES = TURN_BYTES  # A longer history is replaced by its start, and the rest is added to that.


async def merge(gateway: Remote, peek: Json, reading: Reading, sender: Sender, parts: list[str]) -> None:
    """Merge the part of the transcript that overlaps the session, and have the sender append the rest.

    `parts` are the ids of other sessions that an earlier release made of this conversation.
    """
    with closing(Stored()) as stored, closing(Conversation()) as source:
        await stored.load(gateway, sender.outgoing.session_id)
        comparison, header = Comparison(stored, sender.progress, reading), reading.header
        inherits = comparison.readers_changed and header.relation == "fork"
        for related_id in [*parts, header.parent_id] if inherits and header.parent_id else parts:
            with suppress(NotFound):
                async for event in stored_events(gateway, related_id):
                    stored.redacted.note_related(event)
        await comparison.read()
        await _look_for_unexplained_marks(stored.redacted, reading, sender.progress)
        sender.outgoing.redacted = stored.redacted
        if any(MARK in id for id in stored.order):
            return await _append_despite_redaction(sender, peek)
        comparison.check((peek["projections"].get("importSource") or {}).get("path"))
        continued = stored.has_others_than(comparison.ids)
        rest = await _read_overlap(reading, sender, stored, comparison, source, continued=continued)
        plan = Plan(stored, source, comparison, sender.progress)
        await _write(plan, sender)
        if header.cwd and not (peek["session"]["cwd"] or stored.has_own_labels):  # A repair can lose it.
            sender.outgoing.add_outside_turn("session/update", {"cwd": header.cwd})
        # The sender could not keep a user's changes to a stand-in, nor know the texts that were redacted.
        stand_ins_are_touched = sender.counter.stand_ins and (continued or stored.is_touched)
        must_merge = bool(stored.redacted or stand_ins_are_touched)
        sender.follow_merge(set(plan.history), stored.removed & comparison.ids, must_merge=must_merge)
    await sender.send(rest)


async def _look_for_unexplained_marks(redacted: RedactedTexts, reading: Reading, progress: Progress) -> None:
    """The text may stand in another message, or only in the file's own wording of one."""
    if marked := redacted.unexplained():
        messages = (step.message for step in reading.steps(progress) if isinstance(step, Message))
        rows = (row for _, row in SourceFile(reading.file.path).lines()) if reading.file.first else ()
        with suppress(SourceError):  # The import reports this when it gets that far.
            for index, value in enumerate(chain(messages, rows)):
                redacted.look_for(marked, value)
                await pause(index)


async def _append_despite_redaction(sender: Sender, peek: Json) -> None:
    """A redaction has changed ids, so the messages cannot be matched. New steps can still be added after them."""
    if not (steps := await sender.skip_stored(from_bookmark=False)):
        raise ShorterCopy if sender.counter.steps < sender.progress.steps else Diverged
    sender.outgoing.base_seq = peek["seq"]
    sender.follow_merge(set(), set(), must_merge=True)
    await sender.send(steps)


async def _read_overlap(
    reading: Reading, sender: Sender, stored: Stored, comparison: Comparison, source: Conversation, *, continued: bool
) -> Iterator[Step]:
    """Play into `source` the steps that have to be merged, and return the others."""
    progress, counter = sender.progress, sender.counter
    # The rest of a turn belongs beside its start, even if the session has been carried on here since.
    to_end_of_turn = continued and comparison.last_known_id in stored.history
    step_counts_are_comparable = not (comparison.readers_changed or to_end_of_turn)

    def is_new(step: Step) -> bool:
        if isinstance(step, Message):
            return is_prompt(step.message) or not to_end_of_turn
        return step_counts_are_comparable and not counter.unfinished and counter.steps >= progress.steps

    steps = reading.steps(progress, past=source.order if continued else ())
    for index, step in enumerate(steps):
        if isinstance(step, Running) or (index > comparison.last_known and is_new(step)):
            return chain([step], steps)
        counter.count(step)
        await pause(index)
        if isinstance(step, Withdraw):
            source.remove(step.message_ids)
        elif isinstance(step, Message) and _is_accepted(reading, step.line, [step.message]):
            source.put(step.message)
        elif isinstance(step, Compaction) and _is_accepted(reading, step.line, step.messages):
            source.compact(step)
    return steps


def _is_accepted(reading: Reading, line: int, messages: list[Json]) -> bool:
    """One bad message would have the gateway refuse a whole replacement."""
    if fault := fault_of(encode({"type": "history/replace", "data": {"messages": messages}})):
        reading.file.skip(line, fault)
    return not fault


async def _write(plan: Plan, sender: Sender) -> None:
    """The progress stays as it was until the sender goes on, so a merge that is cut off is simply done again."""
    outgoing, changed = sender.outgoing, plan.changed
    if not outgoing.turn and plan.history:  # A session that has had no turn takes no messages outside one.
        outgoing.open_turn()

    async def put(id: str) -> None:
        outgoing.add("message/upsert", {"message": plan.message(id), "reason": MERGED}, messages=id in changed)
        if outgoing.size > TURN_BYTES:
            await sender.commit_merged_part()

    for id in plan.rewound:  # They are stored and withdrawn, as they would have been by an import of their time.
        await put(id)
    if outgrown := [id for id in plan.dropped if id in plan.outgrown]:
        outgoing.add("message/retract", {"messageIds": outgrown, "reason": GROWN})
    if gone := [*plan.rewound, *(id for id in plan.dropped if id not in plan.outgrown)]:
        outgoing.add("message/retract", {"messageIds": gone, "reason": MERGED})
    if plan.is_in_place:
        for id in changed:
            await put(id)
        return
    start, size = list[Json](), 0
    for id in plan.order:
        if id in plan.gaps or id == plan.late_prompt or size > _REPLACE_BYTES:
            break
        start.append(plan.message(id))
        size += len(encode(start[-1]))
    new = sum(message["id"] in changed for message in start)
    outgoing.add("history/replace", {"messages": start, "reason": MERGED}, messages=new)
    for id in plan.order[len(start) :]:
        if id in plan.gaps:
            outgoing.add_outside_turn(GAP_EVENT, plan.gaps[id].event(0).data)
        elif id == plan.late_prompt:
            outgoing.open_turn()
            outgoing.add("user/message", {"message": plan.message(id)}, messages=1)
        else:
            await put(id)
    if plan.context is not None:
        outgoing.add("context/replace", {"messages": list(map(plan.context_message, plan.context)), "reason": MERGED})
