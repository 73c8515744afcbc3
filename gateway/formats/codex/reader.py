"""Reads a Codex thread, which may lie in several files, into steps."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import msgspec

from gateway.formats.codex.conversation import Conversation, State
from gateway.formats.codex.rollouts import FILE_NAME, Rollout, Thread
from gateway.formats.errors import CannotResume, SourceError
from gateway.formats.json_lines import Json
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Compaction, Message, Step, Title, Transcript, digest_of

_OLDEST_HEADER = {"id", "timestamp", "instructions", "git", "cwd"}


def recognises(file: SourceFile) -> bool:
    first = file.first
    if "type" in first:
        # If the header is a bad line, the file's name still tells which thread this is.
        return "payload" in first and (first["type"] == "session_meta" or bool(FILE_NAME.fullmatch(file.path.name)))
    return {"id", "timestamp"} <= first.keys() <= _OLDEST_HEADER


def read(file: SourceFile) -> list[Transcript]:
    thread = Thread(file)
    name = thread.name()
    first, *reverts = (rollout.header for rollout in thread.own)
    header = msgspec.structs.replace(first, formerly=tuple(reverts))
    # The index of names also changes for other threads, so only the name is part of the stamp.
    return [Transcript(header, partial(_steps, thread, name), stamp=digest_of([thread.stamps(), name]))]


def _steps(thread: Thread, name: str | None, bookmark: Json | None) -> Iterator[Step]:
    latest = thread.latest
    if bookmark:
        conversation = Conversation(thread, _state(thread, bookmark))
    else:
        conversation = Conversation(thread)
        # A subagent's task may be encrypted, but its place among the agents says what it is for.
        if isinstance(agent_path := latest.meta.get("agent_path"), str):
            yield Title(latest.line, agent_path)
        yield from _earlier_steps(thread, conversation)
    yield from conversation.read(latest)
    if name:
        yield Title(latest.line, name)
    yield from conversation.finish()


def _state(thread: Thread, bookmark: Json) -> State:
    try:
        state = msgspec.convert(bookmark, State)
    except msgspec.ValidationError:
        raise CannotResume from None
    if state.rollout != thread.latest.id or state.missing > len(thread.missing):
        raise CannotResume  # The thread was reverted since, or an earlier file has turned up.
    return state


def _earlier_steps(thread: Thread, conversation: Conversation) -> Iterator[Step]:
    """All that was said before the latest rollout, which is how the earlier ones were imported in their time."""
    for base, end in thread.inherited:
        yield from _read_other(thread, conversation, base, end)
    for left, revert in pairwise(thread.own):
        yield from _read_other(thread, conversation, left)
        yield from conversation.revert(revert.first_ordinal)
        if conversation.compacted_at >= revert.first_ordinal:
            yield Compaction(revert.line, None, _context_before(thread, revert))


def _read_other(thread: Thread, conversation: Conversation, rollout: Rollout, end: int | None = None) -> Iterator[Step]:
    file = rollout.file
    try:
        yield from conversation.read(rollout, end)
    except SourceError as error:
        file.skip(error.line or rollout.line, str(error))
    for line, cause in file.bad_lines.items():
        thread.report(f"line {line} of {file.path.name}, which holds earlier turns: {cause}")


def _context_before(thread: Thread, revert: Rollout) -> list[Json]:
    """The model's context after a revert that undoes a compaction. It is rare, so the files are simply read again."""
    conversation = Conversation(thread)
    context: list[Json] = []
    for base, end in thread.before(revert):
        for step in _read_other(thread, conversation, base, end):
            if isinstance(step, Compaction):
                context = list(step.messages)
            elif isinstance(step, Message):
                context.append(step.message)
    return context + [step.message for step in conversation.finish() if isinstance(step, Message)]
