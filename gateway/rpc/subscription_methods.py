"""Methods that follow a session or the list."""

from functools import partial

from gateway.access import READ
from gateway.rpc.errors import InvalidRequest
from gateway.rpc.table import Call, NoParams, OfSession, Reading, Seq, Subscriptions, method
from persistence.errors import Damaged
from persistence.schema.shapes import Shape


class Subscribed(Shape):
    subscribed: bool


class Following(Subscribed):
    log_id: str  # as in `session.open`


class SubscribeParams(Reading):
    after_seq: Seq


class ListSubscribeParams(Shape):
    stale: bool = False


@method("session.subscribe", needs=READ, errors=[InvalidRequest])
async def subscribe(call: Call, params: SubscribeParams) -> Following:
    """Be sent `session.committed` with every event after `afterSeq`, once and in order. WebSocket only."""
    log = await call.find(params.session_id)
    if listing := await call.gateway.index.listing(log.name):
        listing.check_format()
    try:
        log_id = (await log.header()).identity
    except Damaged:  # The subscription reports that itself.
        log_id = ""
    subscriptions = call.gateway.session_subscriptions
    follow = partial(subscriptions.follow, log, params.session_id, params.after_seq, params.attachments)
    _socket(call).start(f"session {params.session_id}", follow)
    return Following(True, log_id)


@method("session.unsubscribe", needs=READ, errors=[InvalidRequest])
async def unsubscribe(call: Call, params: OfSession) -> Subscribed:
    """End this connection's subscription to a session."""
    _socket(call).stop(f"session {params.session_id}")
    return Subscribed(False)


@method("list.subscribe", needs=READ, errors=[InvalidRequest])
async def subscribe_to_list(call: Call, params: ListSubscribeParams) -> Subscribed:
    """Be sent `list.changed` and `list.removed`. Quick changes to one session may come as one. WebSocket only.

    With `stale`, also be sent `list.stale`.
    """
    _socket(call).start("list", *call.gateway.list_subscriptions.subscribe(call.caller.scope))
    if params.stale:
        _socket(call).start("stale lists", *call.gateway.stale_lists.subscribe(call.caller.scope))
    else:
        _socket(call).stop("stale lists")
    return Subscribed(True)


@method("list.unsubscribe", needs=READ, errors=[InvalidRequest])
async def unsubscribe_from_list(call: Call, params: NoParams) -> Subscribed:
    """End this connection's subscription to the list."""
    _socket(call).stop("list")
    _socket(call).stop("stale lists")
    return Subscribed(False)


def _socket(call: Call) -> Subscriptions:
    if call.subscriptions is None:
        raise InvalidRequest(f"{call.method} needs a WebSocket: connect to GET /rpc")
    return call.subscriptions
