"""Methods that start and stop turns."""

from collections.abc import Awaitable
from functools import partial

from gateway.rpc.table import Call, Guarded, OfSession, method
from gateway.sessions import branching, writes
from gateway.sessions.stop import Stopped, stop_and_discard, stop_turn
from gateway.sessions.writes import Prompted, StartTurn, Write
from persistence.errors import TurnOpen
from persistence.schema.events import TurnStart
from persistence.schema.messages import Block, NewMessage, new_id
from persistence.schema.shapes import Id, Natural


class PromptParams(Guarded):
    content: str | list[Block]
    message_id: Id | None = None
    replaces: Id | None = None


class RetryParams(Guarded):
    pass


class StopParams(OfSession):
    turn: Natural | None = None
    discard: bool = False


@method("session.prompt", queued=True, errors=[TurnOpen])
def prompt(call: Call, params: PromptParams) -> Awaitable[Prompted]:
    """Start a turn with a prompt, in one commit. The gateway's model answers it; with none, an outside agent may.

    With `replaces`, the same commit withdraws that prompt and all after it.
    """
    message = NewMessage("user", params.content, params.message_id or new_id()).complete()
    start_turn = _turn_starter(call)
    if params.replaces is not None:
        return call.write_planned(params, partial(branching.replace_prompt, params.replaces, start_turn, message))
    return call.write(params, partial(writes.prompt, start_turn, message), [message.id] if params.message_id else [])


@method("session.retry", queued=True, errors=[TurnOpen])
def retry(call: Call, params: RetryParams) -> Awaitable[Prompted]:
    """Start a turn that answers the last prompt again. The old reply stays until there is a new one."""
    return call.write_planned(params, partial(branching.retry, _turn_starter(call)))


@method("session.stop", queued=True)
def stop(call: Call, params: StopParams) -> Awaitable[Stopped]:
    """Close the open turn as cancelled, keeping what was streamed. `discard` also retracts what the turn added."""
    if params.discard:
        return call.post(params.session_id, partial(stop_and_discard, params.turn))
    return call.post(params.session_id, Write(partial(stop_turn, params.turn)))


def _turn_starter(call: Call) -> StartTurn:
    """How a prompt or a retry starts its turn, which says who is to answer."""
    start = TurnStart(call.gateway.policy.runner_id) if call.gateway.settings.model else TurnStart()
    return lambda commit: commit.start_turn(start)
