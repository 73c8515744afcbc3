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
from gateway.monitoring.metrics import UNKNOWN_METHOD
from gateway.rpc import (  # noqa: F401 (importing them fills the table of methods)
    discover,
    history_methods,
    lifecycle_methods,
    render_methods,
    session_methods,
    subscription_methods,
    turn_methods,
    upkeep_methods,
)
from gateway.rpc.errors import InvalidRequest, MethodNotFound, ParseError, error_reply
from gateway.rpc.table import METHODS, Call, Subscriptions
from persistence.errors import Gone, InvalidParams, Overloaded, SessionError, StorageError
from persistence.schema.events import encode
from persistence.schema.limits import MAX_BATCH, MAX_NESTING, check_values
from persistence.schema.shapes import parse

_READ_RETRIES = 5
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
        on_write_failure: Callable[[], Awaitable[None]] | None = None,
        writable: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._gateway, self._caller = gateway, caller
        self._on_write_failure, self._writable = on_write_failure, writable
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._batch_bytes = 0  # The bytes of replies that are waiting for the rest of their batch.
        self._last_writes: dict[str, asyncio.Future[Any]] = {}  # Each session's last unanswered write.
        # After a write fails with a temporary error, the writes sent behind it must fail too, or they would overtake
        # the client's retry. This holds that error for each such session.
        self.failed_writes: dict[str, SessionError] = {}

    def dispatch(self, body: bytes, subscriptions: Subscriptions | None = None) -> Coroutine[Any, Any, bytes | None]:
        """The result must be awaited. It is None if there is nothing to send back."""
        began = perf_counter()
        try:
            request = _decode(body)
        except SessionError as error:
            return self._reply(None, None, partial(_fail, error), UNKNOWN_METHOD, began)
        if isinstance(request, list):
            return self._batch_reply([self._start(one, body, subscriptions, batched=True) for one in request])
        return self._start(request, body, subscriptions)

    def _start(
        self, request: Any, body: bytes, subscriptions: Subscriptions | None, *, batched: bool = False
    ) -> Coroutine[Any, Any, bytes | None]:
        id, session_id, label, began = None, None, UNKNOWN_METHOD, perf_counter()
        rate_error = self._caller.charge()
        try:
            id = _id_of(request)
            if problem := _envelope_problem(request):
                id = None if id is _NOTIFICATION else id
                raise InvalidRequest(problem)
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
            target_id = getattr(params, "session_id", None)
            if rate_error:
                session_id = target_id if method.queued else None  # Writes sent behind a refused one must fail too.
                raise rate_error
            if not method.queued:
                last_write = self._last_writes.get(target_id or "")
                read = partial(self._read, last_write, batched, method.handler, call, params)
                return self._reply(id, None, read, label, began)
            if failure := self.failed_writes.get(target_id or ""):
                raise type(failure)(f"an earlier write to this session failed: {failure}")
            session_id = target_id
            outcome = asyncio.ensure_future(method.handler(call, params))
            if target_id:
                self._last_writes[target_id] = outcome
            return self._reply(id, session_id, outcome, label, began)
        except Exception as error:
            if session_id and isinstance(error, Overloaded):
                self.failed_writes[session_id] = error
            return self._reply(id, session_id, partial(_fail, error), label, began)

    async def _reply(
        self,
        id: Any,
        session_id: str | None,
        outcome: asyncio.Future[Any] | Callable[[], Awaitable[Any]],
        label: str,
        began: float,
    ) -> bytes | None:
        status = "cancelled"
        try:
            result = await (outcome() if callable(outcome) else outcome)
            status = "ok"
            return None if id is _NOTIFICATION else encode({"jsonrpc": "2.0", "id": id, "result": result})
        except Exception as error:
            status = error.kind if isinstance(error, SessionError) else SessionError.kind
            if session_id and isinstance(error, StorageError | Overloaded):
                self.failed_writes[session_id] = error
                if self._on_write_failure:
                    await self._on_write_failure()
            reply = error_reply(None if id is _NOTIFICATION else id, error)
            return None if id is _NOTIFICATION else reply
        finally:
            self._gateway.metrics.calls(label, status).inc()
            self._gateway.metrics.latency(label).observe(perf_counter() - began)
            if session_id and self._last_writes.get(session_id) is outcome:
                del self._last_writes[session_id]

    async def _read(
        self, write: asyncio.Future[Any] | None, batched: bool, handler: Callable[..., Awaitable[Any]], *args: Any
    ) -> Any:
        """A read sees the writes to its session that were sent ahead of it on the same connection."""
        if write:
            await asyncio.wait([write])
        async with self._reads:
            if self._writable:  # Replies would pile up in memory for a client that is not reading them.
                await self._writable()
            if batched and self._batch_bytes > _BATCH_REPLY_BYTES:
                raise Overloaded(f"batch replies passed {_BATCH_REPLY_BYTES >> 20} MiB; send this call again")
            for _ in range(_READ_RETRIES):
                with suppress(Gone):  # A compaction or repair may have replaced the log during the read, so retry.
                    return await handler(*args)
            return await handler(*args)

    async def _batch_reply(self, calls: list[Coroutine[Any, Any, bytes | None]]) -> bytes | None:
        size = 0

        async def counted(call: Coroutine[Any, Any, bytes | None]) -> bytes:
            nonlocal size
            reply = await call or b""
            size += len(reply)
            self._batch_bytes += len(reply)
            return reply

        try:
            replies = [reply for reply in await asyncio.gather(*map(counted, calls)) if reply]
        finally:
            self._batch_bytes -= size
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


def _envelope_problem(request: dict[str, Any]) -> str | None:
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
