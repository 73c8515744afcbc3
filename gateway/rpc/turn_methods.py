"""Methods that start and stop turns, and answer what they ask."""

from collections.abc import Awaitable
from functools import partial

from msgspec import UNSET, UnsetType

from gateway.access import CHAT, WRITE
from gateway.rpc.table import Call, Guarded, OfSession, method
from gateway.runners.choice import start_turn
from gateway.sessions import branching, writes
from gateway.sessions.stop import Stopped, stop_and_discard, stop_turn
from gateway.sessions.writes import Prompted, StartTurn, Write, Written
from persistence.errors import Conflict, TurnOpen
from persistence.schema.events import ApprovalAnswer
from persistence.schema.messages import Block, NewMessage, Reasoning, ToolCall, ToolResult, new_id
from persistence.schema.shapes import Id, Natural


class PromptParams(Guarded):
    content: str | list[Block]
    message_id: Id | None = None
    replaces: Id | None = None
    agent: Id | UnsetType | None = UNSET


class RetryParams(Guarded):
    agent: Id | UnsetType | None = UNSET


class ApproveParams(Guarded):
    approval_id: Id
    option_id: Id


class StopParams(OfSession):
    turn: Natural | None = None
    discard: bool = False


@method("session.prompt", needs=CHAT, queued=True, errors=[TurnOpen])
def prompt(call: Call, params: PromptParams) -> Awaitable[Prompted]:
    """Start a turn with a prompt, in one commit. The gateway's model or agent answers, or else an outside agent may.

    `agent` chooses who answers this prompt and later ones, and null goes back to the default.
    With `replaces`, the same commit withdraws that prompt and all after it.
    """
    message = NewMessage("user", params.content, params.message_id or new_id()).complete()
    if any(isinstance(block, Reasoning | ToolCall | ToolResult) for block in message.content):
        # A model would take these for its own words, or for a tool's.
        call.caller.require(WRITE, "a prompt with a reasoning, tool-call or tool-result block")
    start = _turn_starter(call, params.agent)
    if params.replaces is not None:
        return call.write_planned(params, partial(branching.replace_prompt, params.replaces, start, message))
    return call.write(params, partial(writes.prompt, start, message), [message.id] if params.message_id else [])


@method("session.retry", needs=CHAT, queued=True, errors=[TurnOpen])
def retry(call: Call, params: RetryParams) -> Awaitable[Prompted]:
    """Start a turn that answers the last prompt again. The old reply stays until there is a new one."""
    return call.write_planned(params, partial(branching.retry, _turn_starter(call, params.agent)))


@method("session.stop", needs=CHAT, queued=True)
def stop(call: Call, params: StopParams) -> Awaitable[Stopped]:
    """Close the open turn as cancelled, keeping what was streamed. `discard` also retracts what the turn added."""
    if params.discard:
        return call.post(params.session_id, partial(stop_and_discard, params.turn))
    return call.post(params.session_id, Write(partial(stop_turn, params.turn)))


@method("session.approve", needs=CHAT, queued=True, errors=[Conflict])
def approve(call: Call, params: ApproveParams) -> Awaitable[Written]:
    """Answer one of the `approvals` that `session.open` gives. The first answer wins; a later one is a `conflict`."""
    return call.write(params, partial(writes.approve, ApprovalAnswer(params.approval_id, params.option_id)))


def _turn_starter(call: Call, agent: str | UnsetType | None) -> StartTurn:
    return partial(start_turn, call.gateway.settings, call.gateway.policy.runner_id, call.caller.scope, agent)
