"""The plans of the writes that move a session to another branch: replacing a prompt, retrying and restoring."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec import UNSET

from gateway.sessions import writes
from gateway.sessions.commit import Commit
from gateway.sessions.writes import Prompted, StartTurn, Write, Written
from persistence.errors import Conflict, InvalidParams, NotFound
from persistence.schema.deltas import place_at
from persistence.schema.events import ContextReplace, Edit, HistoryReplace, Retract, TurnRetry, Upsert, messages_written
from persistence.schema.messages import Message, decode_message
from persistence.schema.sizes import MAX_EVENT_BYTES
from projections.context_rows import context_bodies
from projections.exchanges import last_exchange
from projections.history import rows_of
from projections.history_rows import MessageRow, id_in
from projections.index import TooLarge, View
from projections.mark_rows import RESTORED
from projections.row_slices import ids_of, messages_of, rows_from

_EDIT, _NEW_CONTEXT = "edit", "the context covered withdrawn messages"


async def replace_prompt(prompt_id: str, start_turn: StartTurn, message: Message, view: View) -> Write:
    rows = rows_of(view)
    if (place := (await rows.places([prompt_id], view.seq)).get(prompt_id)) is None:
        raise NotFound(f"no message {prompt_id!r} in the history of session {view.listing.id!r}")
    tail = await rows_from(rows, view.seq, place)
    if not (await _load(view, tail[:1]))[0].is_prompt:
        raise InvalidParams(f"the message {prompt_id!r} is not a prompt - at `$.replaces`")
    ids, kept = await ids_of(rows, tail), None
    if await _is_summarised(view, place, ids):
        kept = await _load(view, (await rows_from(rows, view.seq, 0))[: -len(tail)])

    def decide(commit: Commit) -> Prompted:
        _add_unchecked([Retract([*ids, *_ids(_left_by_closing(commit))], _EDIT)], commit)
        if kept is not None:
            _add_unchecked([HistoryReplace(kept, _NEW_CONTEXT)], commit)
        return writes.prompt(start_turn, message, commit)

    return Write(decide, [*ids, message.id])


async def retry(start_turn: StartTurn, view: View) -> Write:
    """This only names the old reply. `Commit` withdraws it once there is a new one."""
    rows = rows_of(view)
    if not (exchange := await last_exchange(rows, view.seq)):
        raise NotFound(f"session {view.listing.id!r} has no prompt to answer")
    ids, history = await ids_of(rows, [*exchange.prompt, *exchange.reply]), None
    if await _is_summarised(view, exchange.prompt[0].place, ids):
        history = await _load(view, await rows_from(rows, view.seq, 0))

    def decide(commit: Commit) -> Prompted:
        closing = _left_by_closing(commit)
        if history is not None:
            _add_unchecked([HistoryReplace([*history, *closing], _NEW_CONTEXT)], commit)
        turn = start_turn(commit)
        commit.add(TurnRetry(exchange.prompt_id, [*ids[len(exchange.prompt) :], *_ids(closing)]), turn)
        return {"seq": commit.seq, "turn": turn, "messageId": exchange.prompt_id}

    return Write(decide)


class _Difference(NamedTuple):
    """How the history has to change to be what it was at an earlier seq."""

    start: int  # No message before this place has changed since then.
    from_start: list[Message]  # the wanted history, from that place on
    to_retract: list[str]  # the present history, after what the two have in common
    to_write: list[Message]  # the wanted history, after that
    shares_more: bool  # Those two ends have a message in common, as when one was removed from the middle.
    is_summarised: bool  # A summary may cover what is to be retracted.


async def restore(seq: int, view: View) -> Write:
    """If the two histories only end differently, as branches do, this reads and writes nothing but those ends."""
    if seq > view.seq:
        raise Conflict(f"the log has not reached seq {seq}; it ends at {view.seq}")
    difference = await _difference(view, seq)
    if difference.shares_more or difference.is_summarised:
        return Write(partial(_add_unchecked, await _whole_replacement(view, seq, difference)))
    return Write(partial(_swap_ends, difference), [*difference.to_retract, *_ids(difference.to_write)])


async def _difference(view: View, seq: int) -> _Difference:
    rows = rows_of(view)
    was_replaced = (await rows.last_replacement(view.seq)).seq > seq
    start = 0 if was_replaced else min(await rows.first_place_changed(seq), place_at(seq + 1))
    wanted, present = await _load(view, await rows_from(rows, seq, start)), await rows_from(rows, view.seq, start)
    ids = await ids_of(rows, present)
    unchanged = await _unchanged(view, wanted, dict(zip(ids, present, strict=True)))
    pairs = list(zip(_ids(wanted), ids, strict=False))
    common = next((at for at, (one, other) in enumerate(pairs) if one != other or one not in unchanged), len(pairs))
    is_summarised = common < len(ids) and await _is_summarised(view, present[common].place, ids[common:])
    return _Difference(start, wanted, ids[common:], wanted[common:], len(unchanged) > common, is_summarised)


def _swap_ends(difference: _Difference, commit: Commit) -> Written:
    ids = [*difference.to_retract, *_ids(_left_by_closing(commit))]
    retraction = [Retract(ids, RESTORED)] if ids else []
    return _add_unchecked([*retraction, *(Upsert(message, RESTORED) for message in difference.to_write)], commit)


async def _whole_replacement(view: View, seq: int, difference: _Difference) -> list[Edit]:
    """Replacing the history discards a summary, so one that still holds is written again."""
    rows, start = rows_of(view), difference.start
    before = [row for row in await rows_from(rows, seq, 0) if row.place < start] if start else []
    edits: list[Edit] = [HistoryReplace([*await _load(view, before), *difference.from_start], RESTORED)]
    if rows.context_seq >= 0 and not difference.is_summarised:
        ends = {*difference.to_retract, *_ids(difference.to_write)}
        async with context_bodies(view, with_old_reply=True) as bodies:
            kept = [decode_message(body) async for body in bodies if id_in(body) not in ends]
        edits.append(ContextReplace([*kept, *difference.to_write], RESTORED))
    return edits


async def _unchanged(view: View, wanted: list[Message], present: dict[str, MessageRow]) -> set[str]:
    """The ids of the wanted messages that the history has just as they are."""
    both = {message.id: message for message in wanted if message.id in present}
    return {one.id async for one in messages_of(rows_of(view), [present[id] for id in both]) if one == both[one.id]}


async def _is_summarised(view: View, place: int, ids: list[str]) -> bool:
    """Whether a summary in the context may cover the messages that end the history, from this place on.

    Retracting them would leave it there. Only a replacement of the history makes the context the history again.
    """
    context_seq = rows_of(view).context_seq
    if context_seq < 0 or place >= place_at(context_seq + 1):
        return False
    async with context_bodies(view, with_old_reply=True) as bodies:
        return [id_in(body) async for body in bodies][-len(ids) :] != ids


async def _load(view: View, some: Sequence[MessageRow]) -> list[Message]:
    """The messages as they are stored, with their attachments still detached."""
    size = sum(row.size for row in some)
    if size > MAX_EVENT_BYTES:
        raise InvalidParams(
            f"this would write {size >> 20} MiB of the history again, and the limit is {MAX_EVENT_BYTES >> 20} MiB;"
            " fork the session at an earlier seq instead"
        )
    if size > view.most_bytes:
        raise TooLarge(size)
    return [message async for message in messages_of(rows_of(view), some)]


def _add_unchecked(edits: list[Edit], commit: Commit) -> Written:
    """The usual checks would refuse the detached URLs that stored messages hold, because no caller may send one."""
    for data in edits:
        commit.add_unchecked(data.TYPE, data, UNSET)
    return {"seq": commit.seq}


def _left_by_closing(commit: Commit) -> list[Message]:
    """The messages that this commit added when it closed a running imported turn. The plan was made before that."""
    return [message for event in commit.events for message in messages_written(event.data)]


def _ids(messages: list[Message]) -> list[str]:
    return [message.id for message in messages]
