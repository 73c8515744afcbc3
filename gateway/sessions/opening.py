"""Opening a session: its summary, projections, drafts and newest page, all as of one seq."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict

from gateway.sessions.actor import Operation
from gateway.sessions.commit import Commit
from gateway.sessions.summary import OneSession
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.errors import Gone, StorageError
from persistence.schema.events import ApprovalOption, ChunkKind, EndSeed
from persistence.schema.shapes import Shape
from persistence.store import Log
from projections.folds.agent import AGENT
from projections.folds.approvals import APPROVALS
from projections.folds.history_marks import HISTORY_MARKS
from projections.folds.turn import TURN, Turn
from projections.history import History, Page


class Approval(Shape):
    id: str
    call_id: str | None
    title: str
    options: list[ApprovalOption]


class Peeked(OneSession):
    seq: int
    turn: int
    projections: dict[str, Any]
    log_id: str  # It changes when the events do, as in a redaction or a repair.
    agent: str | None
    approvals: list[Approval]


class DraftText(Shape):
    message_id: str
    kind: ChunkKind
    text: str


class Opened(Peeked):
    drafts: list[DraftText]
    history: Page


async def peek(writer: Writer) -> Peeked:
    state = writer.readable()
    state.listing.check_format()
    await state.fold_new_projections()
    views = writer.registry.views(state.states) if state.header.identity else {}
    turn, agent = TURN.of(state.states).number, AGENT.of(state.states).chosen
    waiting = APPROVALS.of(state.states).waiting
    approvals = [Approval(one.id, one.call_id or None, one.title, one.options) for one in waiting]
    return Peeked(await writer.summary(), state.seq, turn, views, state.header.identity, agent, approvals)


def open_session(
    post: Callable[[Operation], Awaitable[Any]], history_of: Callable[[Log], History], limit: int
) -> Awaitable[Opened]:
    """The page is read outside the actor, so that a wait for indexing holds up no write."""

    async def add_page(looking: Awaitable[tuple[Log, Peeked, Turn]]) -> Opened:
        log, peeked, turn = await looking
        try:
            page = await history_of(log).page(log, limit, as_of=peeked.seq)
        except Gone:  # The log may only have been compacted or repaired.
            return await open_session(post, history_of, limit)
        drafts = [DraftText(d.message_id, d.kind, d.text) for d in turn.open.drafts] if turn.open else []
        return Opened(**asdict(peeked), drafts=drafts, history=page)

    return add_page(post(_mark_and_peek))


async def _mark_and_peek(writer: Writer) -> tuple[Log, Peeked, Turn]:
    """Opening a session that had no writer resumes it. An `EndSeed` event records where its earlier history ends."""
    was_cold = not writer.opened_or_written

    def mark(commit: Commit) -> None:
        if was_cold and commit.seq > HISTORY_MARKS.of(commit.states).end_seed_seq:
            commit.add(EndSeed())

    if not writer.readable().fault:
        with suppress(StorageError):  # A session on a full disk can still be opened.
            await writer.commit(Write(mark))
    state = writer.readable()
    return state.log, await peek(writer), TURN.of(state.states)
