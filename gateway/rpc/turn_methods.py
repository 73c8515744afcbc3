"""Methods that start and stop turns, and follow what happens."""

from collections.abc import Awaitable
from functools import partial

from gateway.rpc.errors import InvalidRequest
from gateway.rpc.table import Call, Guarded, NoParams, OfSession, Seq, Subscriptions, method
from gateway.sessions import writes
from gateway.sessions.stop import Stopped, stop_and_discard, stop_turn
from gateway.sessions.writes import Prompted, Write
from persistence.errors import TurnOpen
from persistence.schema.events import TurnStart
from persistence.schema.messages import Block, NewMessage, new_id
from persistence.schema.shapes import Id, Natural, Shape

_LIST = "list"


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
    start = TurnStart(call.gateway.policy.runner_id) if call.gateway.settings.model else TurnStart()
    return call.write(params, partial(writes.prompt, start, message), [message.id] if params.message_id else [])


@method("session.stop", queued=True)
def stop(call: Call, params: StopParams) -> Awaitable[Stopped]:
    """Close the open turn as cancelled, keeping what was streamed. `discard` also retracts what the turn added."""
    if params.discard:
        return call.post(params.session_id, partial(stop_and_discard, params.turn))
    return call.post(params.session_id, Write(partial(stop_turn, params.turn)))


@method("session.subscribe", errors=[InvalidRequest])
async def subscribe(call: Call, params: SubscribeParams) -> Subscribed:
    """Be sent `session.committed` with every event after `afterSeq`, once and in order. WebSocket only.

    The result has `subscribed: true`. Over HTTP, the answer is `invalid_request`.
    """
    log = await call.find(params.session_id)
    if listing := await call.gateway.index.listing(log.name):
        listing.check_format()
    follow = partial(call.gateway.session_subscriptions.follow, log, params.session_id, params.after_seq)
    _socket(call).start(f"session {params.session_id}", follow)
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
    _socket(call).start(_LIST, *call.gateway.list_subscriptions.subscribe(call.caller.scope))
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
