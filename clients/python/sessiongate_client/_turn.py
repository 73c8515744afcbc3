"""Running a turn as an outside agent."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Literal
from uuid import uuid4

from . import types as t
from ._errors import Conflict, GatewayError, NotFound, TurnClosed, TurnOpen, Unreachable

if TYPE_CHECKING:
    from ._client import Client

_RUNNER = "python-client"
_CLOSING_SECONDS = 5
_Kind = Literal["text", "reasoning"]


class Turn:
    """An open turn, from `Client.turn`. Each method returns once its write is on disk, or raises `TurnClosed`."""

    def __init__(self, client: Client, session_id: str, number: int, prompt: t.Message | None) -> None:
        self.session_id = session_id
        self.number = number
        self.prompt = prompt
        self.stopped = asyncio.Event()
        """Set when the turn is ended from outside: by Stop, a timeout, or the loss of the session."""
        self.status: str | None = None
        """How the turn ended, once that is known."""
        self.usage: t.Object | None = None
        """Set this to have it stored with the turn's end."""
        self._client = client
        self._session_is_gone = False
        self._message_id = uuid4().hex
        self._held_surrogates: dict[_Kind, str] = {}

    async def chunk(self, text: str, kind: _Kind = "text") -> None:
        """Extend the reply. It becomes a message at `message`, or when the turn ends."""
        text = self._held_surrogates.pop(kind, "") + text
        if "\ud800" <= text[-1:] <= "\udbff":  # Half of a surrogate pair is held until the other half comes.
            text, self._held_surrogates[kind] = text[:-1], text[-1]
        if text:
            await self.append("assistant/chunk", {"messageId": self._message_id, "kind": kind, "text": text})

    async def message(self, content: t.Content, *, usage: t.Object | None = None) -> None:
        """Store a whole reply in place of the chunks so far. Later chunks begin another."""
        message = {"id": self._message_id, "role": "assistant", "content": content}
        await self.append("assistant/message", {"message": message} | ({"usage": usage} if usage else {}))
        self._message_id, self._held_surrogates = uuid4().hex, {}

    async def tool_start(self, call_id: str) -> None:
        """Record that the tool of a `tool-call` block is about to run."""
        await self.append("tool/start", {"callId": call_id})

    async def tool_result(self, call_id: str, content: t.Content, *, is_error: bool = False) -> None:
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        result = {"type": "tool-result", "callId": call_id, "content": blocks} | ({"isError": True} if is_error else {})
        await self.append("tool/result", {"message": {"role": "tool", "content": [result]}})

    async def append(self, type: str, data: t.Object) -> None:
        """Store any event in this turn."""
        if self._session_is_gone:  # A new session may have its id, and a turn with our number.
            raise NotFound(f"session {self.session_id!r} was deleted during turn {self.number}")
        try:
            await self._client.session_append(self.session_id, [{"type": type, "turn": self.number, "data": data}])
        except TurnClosed:
            self.stopped.set()
            raise

    async def _end(self, status: str, error: str | None = None) -> None:
        for kind in list(self._held_surrogates):
            del self._held_surrogates[kind]
            await self.chunk("\ufffd", kind)
        data = {"status": status, "error": error, "usage": self.usage}
        await self.append("turn/end", {name: value for name, value in data.items() if value is not None})
        self.status = status

    async def _send_heartbeats(self, seconds: float) -> None:
        while not self.stopped.is_set():
            await asyncio.sleep(seconds)
            with suppress(GatewayError):  # If the failure lasts, the agent's next write will report it.
                await self.append("turn/heartbeat", {})

    async def _watch_for_end(self, began: t.Peeked) -> None:
        seq, log_id = began["seq"], began.get("logId")  # A gateway of an earlier release gives no id.
        while True:
            try:
                with suppress(NotFound):
                    async with aclosing(self._client.subscribe(self.session_id, seq, log_id=log_id)) as events:
                        async for event in events:
                            seq = event["seq"]
                            if event["type"] == "turn/end":
                                self.status = event["data"]["status"]
                                return
                # The log is gone. A redaction puts another in its place, in which the turn is still open.
                now = await self._client.session_peek(self.session_id)
                self._session_is_gone = now["session"]["createdAt"] != began["session"]["createdAt"]
                if self._session_is_gone or not now["session"]["running"] or now["turn"] != self.number:
                    return
                seq, log_id = now["seq"], now.get("logId")
            except Unreachable:
                await asyncio.sleep(1)  # A long tool may outlast the outage, and must still learn of a stop.
            except GatewayError as error:
                self._session_is_gone = isinstance(error, NotFound)
                return


@asynccontextmanager
async def run_turn(
    client: Client, session_id: str, prompt: t.Content | None, number: int | None, timeout: float, heartbeat: float
) -> AsyncIterator[Turn]:
    if timeout <= 0 or heartbeat <= 0:
        raise ValueError("timeout and heartbeat must be positive")
    if prompt is not None and number is not None:
        raise ValueError("give a prompt to start a turn or a number to take one over, not both")
    turn, began, timeout = await _begin(client, session_id, prompt, number, timeout)

    def mark_stopped(watching: asyncio.Task[None]) -> None:
        turn.stopped.set()

    watching = asyncio.create_task(turn._watch_for_end(began))
    watching.add_done_callback(mark_stopped)
    heartbeats = asyncio.create_task(turn._send_heartbeats(min(heartbeat, timeout / 4)))
    try:
        try:
            yield turn
        finally:
            watching.remove_done_callback(mark_stopped)
            heartbeats.cancel()
        await turn._end("completed")
    except BaseException as error:
        if isinstance(error, TurnClosed) and turn.stopped.is_set():
            await asyncio.wait([watching], timeout=_CLOSING_SECONDS)
            if turn.status == "cancelled":
                return  # The user stopped the turn, which is not an error.
            raise
        # The agent's own error matters more than a failure to record it. The timeout then closes the turn.
        with suppress(GatewayError, TimeoutError):
            if isinstance(error, Exception) and not isinstance(error, Unreachable):
                await turn._end("failed", f"{type(error).__name__}: {error}")
            else:
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await turn._end("interrupted")
        raise
    finally:
        watching.cancel()
        await asyncio.wait([watching, heartbeats])


async def _begin(
    client: Client, session_id: str, prompt: t.Content | None, number: int | None, timeout: float
) -> tuple[Turn, t.Peeked, float]:
    """The turn, the session as it was when we began or joined it, and its timeout."""
    state = await client.session_peek(session_id)
    last, running = state["turn"], state["session"]["running"]
    if number is not None and not (running and number == last):
        raise TurnClosed(f"turn {number} of session {session_id!r} is not open")
    if running and prompt is None:
        start, prompt_message = await _find_turn_start(client, session_id, state["seq"])
        if "runner" in start and number is None:
            raise TurnOpen(f"turn {last} of session {session_id!r} is being run by {start['runner']}")
        turn = Turn(client, session_id, last, prompt_message)
        if number is not None or await _claim(client, session_id, last) <= state["seq"]:
            # The turn may have used up most of its timeout, and a repeated claim stores no new sign of life.
            await turn.append("turn/heartbeat", {})
        return turn, state, start.get("timeoutMs", timeout * 1000) / 1000

    # We avoid `session.prompt`, because the gateway's own model would answer it.
    start = {"runner": _RUNNER, "timeoutMs": max(1, round(timeout * 1000))}
    events: list[t.NewEvent] = [{"type": "turn/start", "turn": last + 1, "data": start}]
    prompt_message = None
    if prompt is not None:
        blocks: list[t.Block] = [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt
        prompt_message = t.Message(id=uuid4().hex, role="user", content=blocks)
        events.append({"type": "user/message", "turn": last + 1, "data": {"message": prompt_message}})
    state["seq"] = (await client.session_append(session_id, events))["seq"]
    return Turn(client, session_id, last + 1, prompt_message), state, timeout


async def _claim(client: Client, session_id: str, number: int) -> int:
    """Shut out workers, and return the claim's `seq`.

    Every call sends the same request, so that of an agent which has crashed and come back counts as a retry.
    """
    heartbeat: t.NewEvent = {"type": "turn/heartbeat", "turn": number, "data": {}}
    try:
        return (await client.session_append(session_id, [heartbeat], op_id=f"claim-turn-{number}"))["seq"]
    except Conflict:
        raise TurnOpen(f"turn {number} of session {session_id!r} has been claimed; give its number to run it") from None


async def _find_turn_start(client: Client, session_id: str, seq: int) -> tuple[t.Object, t.Message | None]:
    """The data of the last `turn/start` up to `seq`, and the prompt of that turn. Looks back further at each try."""
    lookback = 2
    while True:
        after, start, prompt = max(seq - lookback, -1), None, None
        async with aclosing(client.events(session_id, after)) as events:
            async for event in events:
                if event["seq"] > seq:
                    break
                if event["type"] == "turn/start":
                    start, prompt = event["data"], None
                elif event["type"] == "turn/retry":
                    prompt_id, at = event["data"]["promptId"], event["seq"]
                    page = await client.history_window(session_id, prompt_id, before=0, after=0, as_of_seq=at)
                    prompt = page["items"][0]["message"]
                elif event["type"] == "user/message":
                    prompt = prompt or event["data"]["message"]
        if start is not None or after == -1:
            return start or {}, prompt
        lookback *= 4
