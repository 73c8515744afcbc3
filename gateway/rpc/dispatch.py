"""JSON-RPC 2.0: from the bytes of a request to the bytes of its reply."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

import msgspec

from gateway.caller import Caller
from gateway.core import Gateway
from gateway.monitoring.meters import UNKNOWN_METHOD
from gateway.rpc import (  # noqa: F401 (they fill the table)
    discover,
    history_methods,
    lifecycle_methods,
    render_methods,
    session_methods,
    turn_methods,
    upkeep_methods,
)
from gateway.rpc.errors import InvalidRequest, MethodNotFound, ParseError, error_reply
from gateway.rpc.table import METHODS, Call, Subscriptions
from persistence.errors import Gone, InvalidParams, Overloaded, SessionError, StorageError
from persistence.schema.events import encode
from persistence.schema.limits import MAX_BATCH, MAX_NESTING, check_values
from persistence.schema.shapes import parse

_REWRITES = 5
_NOTIFICATION = object()
_MEMBERS = frozenset(("jsonrpc", "id", "method", "params"))
_READS_AT_ONCE = 8
_BATCH_REPLY_BYTES = 32 * 2**20


class Dispatcher:
    """Serves one connection. A request's writes are queued before `dispatch` returns, so they keep their order."""

    def __init__(
        self,
        gateway: Gateway,
        caller: Caller,
        on_jam: Callable[[], Awaitable[None]] | None = None,
        writable: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._gateway, self._caller = gateway, caller
        self._on_jam, self._writable = on_jam, writable
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._gathered = 0  # bytes of replies that wait for the rest of their batches
        self._queued: dict[str, asyncio.Future[Any]] = {}  # each session's last unanswered write
        # Sessions for which a write failed in passing. What was already sent behind it must fail too.
        self.jammed: dict[str, SessionError] = {}

    def dispatch(self, body: bytes, subscriptions: Subscriptions | None = None) -> Coroutine[Any, Any, bytes | None]:
        """The result must be awaited. It is None if there is nothing to send back."""
        began = perf_counter()
        try:
            request = _decode(body)
        except SessionError as error:
            return self._reply(None, None, partial(_fail, error), UNKNOWN_METHOD, began)
        if isinstance(request, list):
            return self._gather([self._start(one, body, subscriptions, batched=True) for one in request])
        return self._start(request, body, subscriptions)

    def _start(
        self, request: Any, body: bytes, subscriptions: Subscriptions | None, *, batched: bool = False
    ) -> Coroutine[Any, Any, bytes | None]:
        id, session_id, label, began = None, None, UNKNOWN_METHOD, perf_counter()
        over_rate = self._caller.charge()
        try:
            id = _id_of(request)
            if fault := _envelope_fault(request):
                id = None if id is _NOTIFICATION else id
                raise InvalidRequest(fault)
            name, sent = request["method"], request.get("params", {})
            method = METHODS.get(name)
            if method is None:
                raise MethodNotFound(f"no method {name[:100]!r}")
            label = name
            if sent and isinstance(sent, list):
                raise InvalidParams("parameters go by name, in an object")
            check_values(request, body)
            params = parse(sent or {}, method.params)
            call = Call(self._gateway, name, sent, subscriptions, self._caller)
            about = getattr(params, "session_id", None)
            if over_rate:
                session_id = about if method.queued else None  # Writes sent behind a refused one must fail too.
                raise over_rate
            if not method.queued:
                read = partial(self._read, self._queued.get(about or ""), batched, method.handler, call, params)
                return self._reply(id, None, read, label, began)
            if about in self.jammed:
                raise type(self.jammed[about])(f"an earlier write to this session failed: {self.jammed[about]}")
            session_id = about
            outcome = asyncio.ensure_future(method.handler(call, params))
            if about:
                self._queued[about] = outcome
            return self._reply(id, session_id, outcome, label, began)
        except Exception as error:
            if session_id and isinstance(error, Overloaded):
                self.jammed[session_id] = error
            return self._reply(id, session_id, partial(_fail, error), label, began)

    async def _reply(
        self,
        id: Any,
        session_id: str | None,
        outcome: asyncio.Future[Any] | Callable[[], Awaitable[Any]],
        label: str,
        began: float,
    ) -> bytes | None:
        ended = "cancelled"
        try:
            result = await (outcome() if callable(outcome) else outcome)
            ended = "ok"
            return None if id is _NOTIFICATION else encode({"jsonrpc": "2.0", "id": id, "result": result})
        except Exception as error:
            ended = error.kind if isinstance(error, SessionError) else SessionError.kind
            if session_id and isinstance(error, StorageError | Overloaded):
                self.jammed[session_id] = error
                if self._on_jam:
                    await self._on_jam()
            reply = error_reply(None if id is _NOTIFICATION else id, error)
            return None if id is _NOTIFICATION else reply
        finally:
            self._gateway.meters.called(label, ended, began)
            if session_id and self._queued.get(session_id) is outcome:
                del self._queued[session_id]

    async def _read(
        self, write: asyncio.Future[Any] | None, batched: bool, handler: Callable[..., Awaitable[Any]], *args: Any
    ) -> Any:
        """A read sees the writes to its session that were sent ahead of it on the same connection."""
        if write:
            await asyncio.wait([write])
        async with self._reads:
            if self._writable:  # No replies are built for a client that is not taking them.
                await self._writable()
            if batched and self._gathered > _BATCH_REPLY_BYTES:
                raise Overloaded(f"batch replies passed {_BATCH_REPLY_BYTES >> 20} MiB; send this call again")
            for _ in range(_REWRITES):
                with suppress(Gone):  # The log may only have been compacted or repaired under the read.
                    return await handler(*args)
            return await handler(*args)

    async def _gather(self, calls: list[Coroutine[Any, Any, bytes | None]]) -> bytes | None:
        size = 0

        async def counted(call: Coroutine[Any, Any, bytes | None]) -> bytes:
            nonlocal size
            reply = await call or b""
            size += len(reply)
            self._gathered += len(reply)
            return reply

        try:
            replies = [reply for reply in await asyncio.gather(*map(counted, calls)) if reply]
        finally:
            self._gathered -= size
        return b"[%b]" % b",".join(replies) if replies else None


def _decode(body: bytes) -> Any:
    try:
        request = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"))
    except RecursionError:
        raise ParseError(f"nesting is deeper than {MAX_NESTING} levels") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise ParseError(f"the request is not valid JSON with well-formed text: {error}") from None
    if isinstance(request, list) and not 0 < len(request) <= MAX_BATCH:
        raise InvalidRequest(f"a batch holds 1 to {MAX_BATCH} calls, not {len(request)}")
    return request


def _id_of(request: Any) -> Any:
    if not isinstance(request, dict):
        raise InvalidRequest("a call must be an object")
    id = request.get("id", _NOTIFICATION)
    if isinstance(id, bool | list | dict):
        raise InvalidRequest("`id` must be a string, a number or null")
    return id


def _envelope_fault(request: dict[str, Any]) -> str | None:
    if request.get("jsonrpc") != "2.0":
        return '`jsonrpc` must be "2.0"'
    if not isinstance(request.get("method"), str):
        return "`method` must be a string"
    if not isinstance(request.get("params", {}), dict | list):
        return "`params` must be an object"
    if not request.keys() <= _MEMBERS:
        return f"a call has no member {min(request.keys() - _MEMBERS)[:100]!r}; parameters go in `params`"
    return None


async def _fail(error: Exception) -> None:
    raise error
