"""Calls that outlast an outage, with each session's writes kept in order."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self, TypeVar, cast
from uuid import uuid4

from ._errors import Closed, Conflict, GatewayError, NotFound, OutcomeUnknown, Overloaded, StorageError, Unreachable
from ._link import Link, Outage, encode

_PASSING = (Unreachable, StorageError, Overloaded)
_AT_ONCE = 64
_Write = asyncio.Task[dict[str, Any]]
_Result = TypeVar("_Result")


class Calls:
    # The generated subclass fills these in. A method that is in neither is treated as a write that cannot be repeated.
    _READ_ONLY: ClassVar[frozenset[str]]
    _TAKE_OP_ID: ClassVar[frozenset[str]]

    def __init__(self, url: str | None = None, token: str | None = None, *, retry_for: float = 30) -> None:
        """`retry_for` is how many seconds of an outage a call or a subscription sits out before it fails."""
        self._link = Link(url, token, retry_for)
        self._last_writes: dict[str, _Write] = {}
        self._connections = asyncio.Semaphore(_AT_ONCE)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Calls and subscriptions that are under way fail."""
        await self._link.close()
        await asyncio.gather(*self._last_writes.values(), return_exceptions=True)

    async def call(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Any method, with its parameters named as on the wire."""
        name = "opId" if method in self._TAKE_OP_ID else "sessionId" if method == "session.create" else None
        # If the caller's own id for a fork turns out to be in use, nothing tells whose session that is.
        own_fork = method == "session.fork" and params.get("newSessionId") is None
        if own_fork:
            name = "newSessionId"
        if name and params.get(name) is None:
            params[name] = uuid4().hex
        body, lane = encode(method, params), repr(params.get("sessionId") or uuid4())
        earlier = self._last_writes.get(lane)
        if method in self._READ_ONLY:
            if earlier:
                await asyncio.wait([earlier])
            return await self._send(body, write=False, repeatable=True)

        repeatable = bool(name) or (method == "session.stop" and params.get("turn") is not None)
        write = asyncio.create_task(self._write(earlier, body, repeatable))
        self._last_writes[lane] = write
        write.add_done_callback(partial(self._forget, lane))
        try:
            # A write goes on if its caller is cancelled, or the next one could overtake it.
            return await asyncio.shield(write)
        except Conflict:
            if own_fork:  # Nobody else knows that id: if it exists, an attempt whose answer was lost made it.
                with suppress(NotFound):
                    return {"session": (await self.call("session.peek", sessionId=params["newSessionId"]))["session"]}
            raise

    async def _call_typed(
        self, result_type: type[_Result], method: str, params: dict[str, Any], nullable: Collection[str] = ()
    ) -> _Result:
        """A parameter that is None is left out. A `nullable` one is sent as null instead, and left out if `...`."""
        given = {name: value for name, value in params.items() if value is not (... if name in nullable else None)}
        while isinstance(result := await self.call(method, **given), dict) and result.get("status") == "preparing":
            await asyncio.sleep(0.05)  # A short pause is enough, because the gateway waits before it answers this.
        return cast(_Result, result)

    def _forget(self, lane: str, write: _Write) -> None:
        if self._last_writes.get(lane) is write:
            del self._last_writes[lane]

    async def _write(self, earlier: _Write | None, body: bytes, repeatable: bool) -> dict[str, Any]:
        if earlier:
            await asyncio.wait([earlier])
            # The writes behind one that was given up fail with it, or the session would have a hole.
            if isinstance(error := earlier.exception(), _PASSING):
                raise (Unreachable if isinstance(error, Unreachable) else type(error))(str(error))
        return await self._send(body, write=True, repeatable=repeatable)

    async def _send(self, body: bytes, *, write: bool, repeatable: bool) -> dict[str, Any]:
        outage, doubtful = Outage(self._link.retry_for), False
        while True:
            failure: GatewayError
            try:
                async with self._connections:
                    result: dict[str, Any] = await self._link.post(body)
                return result
            except (*_PASSING, Closed) as error:
                failure = error
            doubtful |= write and isinstance(failure, OutcomeUnknown)
            risky = not repeatable and isinstance(failure, OutcomeUnknown | StorageError)
            if not (risky or self._link.closed) and await outage.wait():
                continue
            if doubtful:
                raise OutcomeUnknown(f"{failure}; the write may or may not have taken effect")
            if self._link.closed:
                raise Closed("the client was closed")
            raise Unreachable(str(failure)) if isinstance(failure, OutcomeUnknown) else failure
