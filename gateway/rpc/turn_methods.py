"""Methods that start and stop turns, and follow what happens."""

from collections.abc import Awaitable
from functools import partial
from typing import TypedDict

from gateway.rpc.errors import InvalidRequest
from gateway.rpc.table import Call, Guarded, NoParams, OfSession, Seq, Subscriptions, method
from gateway.sessions.actor import Actor, Write
from gateway.sessions.commit import Commit
from persistence.errors import TurnOpen
from persistence.schema.events import TurnEnd, TurnStart, UserMessage
from persistence.schema.messages import Block, NewMessage, new_id
from persistence.schema.shapes import Id, Natural, Shape
from projections.folds.turn import TURN

_LIST = "list"


class Prompted(TypedDict):
    seq: int
    turn: int
    messageId: str


class Stopped(Shape):
    seq: int
    stopped: bool


class Subscribed(Shape):
    subscribed: bool


class PromptParams(Guarded):
    content: str | list[Block]
    message_id: Id | None = None


class StopParams(OfSession):
    turn: Natural | None = None
    discard: bool = False


class SubscribeParams(OfSession):
    after_seq: Seq


@method("session.prompt", queued=True, errors=[TurnOpen])
def prompt(call: Call, params: PromptParams) -> Awaitable[Prompted]:
    """Start a turn with a prompt, in one commit. The gateway's model answers it; with none, an outside agent may.

    During a turn, the answer is `turn_open`.
    """
    message = NewMessage("user", params.content, params.message_id or new_id()).complete()
    start = TurnStart(call.gateway.services.policy.runner) if call.gateway.settings.model else TurnStart()

    def decide(commit: Commit) -> Prompted:
        turn = commit.start_turn(start)
        commit.add(UserMessage(message), turn)
        return {"seq": commit.seq, "turn": turn, "messageId": message.id}

    return call.write(params, decide, [message.id] if params.message_id else [])


@method("session.stop", queued=True)
def stop(call: Call, params: StopParams) -> Awaitable[Stopped]:
    """Close the open turn as cancelled, keeping what was streamed. `discard` also retracts what the turn added."""

    def decide(commit: Commit, discard: list[str] | None = None) -> Stopped:
        stopping = commit.turn.open is not None and params.turn in (None, commit.turn.number)
        if stopping:
            commit.close_turn(TurnEnd("cancelled"), discard)
        return Stopped(commit.seq, stopping)

    async def stop_and_discard(actor: Actor) -> object:
        ledger = actor.writable()
        seen, turn = ledger.seq, TURN.of(ledger.states).open
        added = await ledger.ids_new_since(turn.start_seq) if turn else []
        # Another replica may add to the turn meanwhile, and then the list must be made again.
        done = await actor.commit(Write(lambda commit: decide(commit, added) if ledger.seq == seen else None))
        return done or await stop_and_discard(actor)

    return call.post(params.session_id, stop_and_discard if params.discard else Write(decide))


@method("session.subscribe", errors=[InvalidRequest])
async def subscribe(call: Call, params: SubscribeParams) -> Subscribed:
    """Be sent `session.committed` with every event after `afterSeq`, once and in order. WebSocket only.

    The result has `subscribed: true`. Over HTTP, the answer is `invalid_request`.
    """
    entry = await call.entry(params.session_id)
    if entry.listing.fault and entry.listing.fault.total:
        raise entry.listing.fault.error()
    _socket(call).start(f"session {params.session_id}", partial(call.gateway.feeds.follow, entry, params.after_seq))
    return Subscribed(True)


@method("session.unsubscribe", errors=[InvalidRequest])
async def unsubscribe(call: Call, params: OfSession) -> Subscribed:
    """End this connection's subscription to a session.

    The result has `subscribed: false`. Over HTTP, the answer is `invalid_request`.
    """
    _socket(call).stop(f"session {params.session_id}")
    return Subscribed(False)


@method("list.subscribe", errors=[InvalidRequest])
async def subscribe_to_list(call: Call, params: NoParams) -> Subscribed:
    """Be sent `list.changed` and `list.removed`. Quick changes to one session may come as one. WebSocket only.

    The result has `subscribed: true`. Over HTTP, the answer is `invalid_request`.
    """
    _socket(call).start(_LIST, *call.gateway.feeds.watch_list(call.caller.scope))
    return Subscribed(True)


@method("list.unsubscribe", errors=[InvalidRequest])
async def unsubscribe_from_list(call: Call, params: NoParams) -> Subscribed:
    """End this connection's subscription to the list.

    The result has `subscribed: false`. Over HTTP, the answer is `invalid_request`.
    """
    _socket(call).stop(_LIST)
    return Subscribed(False)


def _socket(call: Call) -> Subscriptions:
    if call.subscriptions is None:
        raise InvalidRequest(f"{call.method} needs a WebSocket: connect to GET /rpc")
    return call.subscriptions
