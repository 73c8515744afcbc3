"""Sends calls, retries them through an outage, and keeps each session's writes in order."""

import asyncio
import copy
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self, TypeVar, cast
from uuid import uuid4

from ._errors import (
    TEMPORARY_ERRORS,
    Closed,
    Conflict,
    GatewayError,
    NotFound,
    OutcomeUnknown,
    StorageError,
    Unauthorized,
    Unreachable,
)
from ._link import Backoff, Link, encode
from ._tokens import Token

_MAX_CONNECTIONS = 64
_Write = asyncio.Task[dict[str, Any]]
_Result = TypeVar("_Result")


class Calls:
    # The generated subclass fills these in. A method that is in neither is treated as a write that cannot be repeated.
    _READ_ONLY: ClassVar[frozenset[str]]
    _TAKE_OP_ID: ClassVar[frozenset[str]]

    def __init__(self, url: str | None = None, token: Token | None = None, *, retry_for: float = 30) -> None:
        """`token` may be a function, plain or async, which is asked for a new token whenever the last is refused.

        `retry_for` is how many seconds a call or a subscription keeps retrying in an outage before it fails.
        """
        self._start(Link(url, token, retry_for))

    def _start(self, link: Link) -> None:
        self._owns_connections = True
        self._link = link
        self._last_writes: dict[str, _Write] = {}
        self._connections = asyncio.Semaphore(_MAX_CONNECTIONS)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Calls and subscriptions that are under way fail."""
        if self._owns_connections:
            await self._link.close()
            await asyncio.gather(*self._last_writes.values(), return_exceptions=True)

    def as_owner(self, owner: str | None) -> Self:
        """A client that acts for the user whose tokens have this `sub`, or with None for nobody.

        It needs the shared token. It uses this client's connections, so it costs nothing and needs no closing.
        """
        client = copy.copy(self)
        client._link, client._owns_connections = self._link.as_owner(owner), False
        return client

    def _with_own_connections(self) -> Self:
        """A client like this one, for use on another event loop."""
        client = copy.copy(self)
        client._start(self._link.with_own_connections())
        return client

    async def call(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Any method, with its parameters named as on the wire."""
        # A write is safe to retry if it carries an id by which the gateway can recognise the second attempt.
        id_param = "opId" if method in self._TAKE_OP_ID else "sessionId" if method == "session.create" else None
        # A fork is retried only under an id that we made. If the caller's id turned out to be in use, we could not tell
        # whether our first attempt or someone else had made that session.
        generated_fork_id = method == "session.fork" and params.get("newSessionId") is None
        if generated_fork_id:
            id_param = "newSessionId"
        if id_param and params.get(id_param) is None:
            params[id_param] = uuid4().hex
        body, queue_key = encode(method, params), repr((self._link.owner, params.get("sessionId") or uuid4()))
        previous = self._last_writes.get(queue_key)
        if method in self._READ_ONLY:
            if previous:
                await asyncio.wait([previous])
            return await self._send(body, write=False, repeatable=True)

        repeatable = bool(id_param) or (method == "session.stop" and params.get("turn") is not None)
        write = asyncio.create_task(self._write(previous, body, repeatable))
        self._last_writes[queue_key] = write
        write.add_done_callback(partial(self._forget, queue_key))
        try:
            # A write goes on if its caller is cancelled, because otherwise the next write could overtake it.
            return await asyncio.shield(write)
        except Conflict:
            if generated_fork_id:  # Only we know the id, so an attempt whose reply was lost made that session.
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

    def _forget(self, queue_key: str, write: _Write) -> None:
        if self._last_writes.get(queue_key) is write:
            del self._last_writes[queue_key]

    async def _write(self, previous: _Write | None, body: bytes, repeatable: bool) -> dict[str, Any]:
        if previous:
            await asyncio.wait([previous])
            # When we give up on a write, those queued behind it fail too, so that the session has no gap.
            if isinstance(error := previous.exception(), (*TEMPORARY_ERRORS, Unauthorized)):
                raise (Unreachable if isinstance(error, Unreachable) else type(error))(str(error))
        return await self._send(body, write=True, repeatable=repeatable)

    async def _send(self, body: bytes, *, write: bool, repeatable: bool) -> dict[str, Any]:
        backoff, maybe_stored = Backoff(self._link.retry_for), False
        while True:
            failure: GatewayError
            try:
                async with self._connections:
                    result: dict[str, Any] = await self._link.post(body)
                return result
            except (*TEMPORARY_ERRORS, Closed) as error:
                failure = error
            maybe_stored |= write and isinstance(failure, OutcomeUnknown)
            unsafe_to_retry = not repeatable and isinstance(failure, OutcomeUnknown | StorageError)
            if not (unsafe_to_retry or self._link.closed) and await backoff.wait():
                continue
            if maybe_stored:
                raise OutcomeUnknown(f"{failure}; the write may or may not have taken effect")
            if self._link.closed:
                raise Closed("the client was closed")
            raise Unreachable(str(failure)) if isinstance(failure, OutcomeUnknown) else failure
