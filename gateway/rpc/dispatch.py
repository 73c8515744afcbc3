"""JSON-RPC 2.0: running checked calls, and making their replies."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import closing, suppress
from functools import partial
from time import perf_counter
from typing import Any, Protocol

import msgspec

from gateway.caller import Caller
from gateway.core import Gateway
from gateway.monitoring.metrics import UNKNOWN_METHOD
from gateway.rpc.errors import error_reply
from gateway.rpc.requests import NOTIFICATION, Checked, CheckedRequest, check_small
from gateway.rpc.table import METHODS, SPLICE, Call, Subscriptions
from persistence.errors import Gone, Overloaded, SessionError, StorageError
from persistence.schema.events import encode
from persistence.spool import Spooled, SpooledList

_READ_RETRIES = 5
_READS_AT_ONCE = 8
_BATCH_REPLY_BYTES = 32 * 2**20
_BATCH_WRITE_REPLY_BYTES = 2**30
_TEMPORARY = StorageError, Overloaded

Reply = Awaitable[Spooled | None]  # It gives None if there is nothing to send back.


class Exchange(Subscriptions, Protocol):
    """One request on a WebSocket, and its reply."""

    @property
    def must_wait(self) -> bool:
        """Whether the client has yet to take earlier replies. Any more would only pile up behind those."""

    async def wait_for_client(self) -> None: ...

    def note_failed_write(self) -> None: ...


class _Batch:
    def __init__(self, replies: SpooledList) -> None:
        self.replies = replies
        self._lock = asyncio.Lock()

    @property
    def is_full(self) -> bool:
        return self.replies.size > _BATCH_REPLY_BYTES

    async def gather(self, calls: list[Reply]) -> Spooled | None:
        async def keep(index: int, call: Reply) -> None:
            self.replies.put_json(index, await call or b"")

        await asyncio.gather(*itertools.starmap(keep, enumerate(calls)))
        return await self.replies.between(b"", b"") if self.replies.size else None

    async def slow_down(self) -> None:
        """A write that is done cannot be refused. But its reply can be large, and hundreds are ready at once."""
        async with self._lock:
            await asyncio.sleep(0.001)
        if self.replies.size > _BATCH_WRITE_REPLY_BYTES:
            raise StorageError("the call succeeded, but the replies to this batch are too large to keep")


class _Asked(msgspec.Struct):
    """What is needed to answer a call. It has no parameters, so that a write's can be freed once they are stored."""

    id: Any
    label: str
    began: float
    exchange: Exchange | None
    batch: _Batch | None
    queued_for: str | None = None  # The session whose later writes must fail if this call does.


class QueuedWrite(msgspec.Struct):
    """The reply to a write. It can be awaited like any other, or be taken with no task once `outcome` is done."""

    outcome: asyncio.Future[Any]
    take: Callable[[], Spooled | None]
    wait: Callable[[], Reply]

    def __await__(self) -> Generator[Any, None, Spooled | None]:
        return self.wait().__await__()


class Dispatcher:
    """Serves one connection. A request's writes are queued before `start` returns, so they keep their order."""

    def __init__(self, gateway: Gateway, caller: Caller) -> None:
        self._gateway, self._caller, self._budget = gateway, caller, gateway.budget
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        # Each session's last queued call that is not yet answered, and its outcome if it is a write.
        self._last_queued: dict[str, tuple[_Asked, asyncio.Future[Any] | None]] = {}
        # After a write fails with a temporary error, the writes sent behind it must fail too, or they would overtake
        # the client's retry. This holds that error for each such session.
        self.failed_writes: dict[str, SessionError] = {}

    def dispatch(self, body: bytes, exchange: Exchange | None = None) -> Reply:
        """Start a small request. A large one has to be admitted first."""
        return self.start(check_small(body), exchange)

    def start(self, request: CheckedRequest, exchange: Exchange | None = None) -> Reply:
        """The result must be awaited, unless it is a `QueuedWrite` that is taken."""
        if not isinstance(request, list):
            return self._start(request, exchange, None)
        batch = _Batch(SpooledList(self._budget.spools, self._caller.scope, len(request)))
        return batch.gather([self._start(call, exchange, batch) for call in request])

    def _start(self, checked: Checked, exchange: Exchange | None, batch: _Batch | None) -> Reply:
        name, sent, params = checked.method, checked.sent, checked.params
        asked = _Asked(checked.id, name or UNKNOWN_METHOD, perf_counter(), exchange, batch)
        rate_error = self._caller.charge()
        try:
            if name:
                self._caller.require(METHODS[name].needs, name)
            if checked.error:
                raise checked.error
            assert name and sent is not None
            method, call = METHODS[name], Call(self._gateway, name, sent, exchange, self._caller)
            session_id = getattr(params, "session_id", None)
            if rate_error:
                asked.queued_for = session_id if method.queued else None
                raise rate_error
            if not method.queued:
                return self._reply(asked, self._read, call, params, self._writes_ahead(call, session_id))
            if failure := self._earlier_failure(session_id):
                raise type(failure)(f"an earlier write to this session failed: {failure}")
            asked.queued_for = session_id
            posted = method.handler(call, params)
            write = None if method.finishes_later else asyncio.ensure_future(posted)
            if session_id:
                self._last_queued[session_id] = asked, write
            if write is None:
                return self._reply(asked, self._finish_later, posted)
            wait = partial(self._reply, asked, self._write, write)
            return QueuedWrite(write, partial(self._take, asked, write), wait)
        except Exception as refusal:
            if asked.queued_for and isinstance(refusal, Overloaded):
                self.failed_writes[asked.queued_for] = refusal
            return self._reply(asked, _fail, refusal)

    def _earlier_failure(self, session_id: str | None) -> BaseException | None:
        """A write fails a moment before it is answered, and the next one may arrive in between."""
        write = self._last_queued[session_id][1] if session_id in self._last_queued else None
        if write and write.done() and not write.cancelled() and isinstance(write.exception(), _TEMPORARY):
            return write.exception()
        return self.failed_writes.get(session_id or "")

    def _writes_ahead(self, call: Call, session_id: str | None) -> asyncio.Future[Any] | None:
        """A read sees the writes to its session that were sent ahead of it on the same connection."""
        if session_id not in self._last_queued:
            return None
        # An open may be waiting for the client, so the read waits for a place behind it in the queue instead.
        return self._last_queued[session_id][1] or call.post(session_id, lambda _: asyncio.sleep(0))

    async def _reply(
        self, asked: _Asked, answer: Callable[..., Awaitable[Spooled | None]], *args: Any
    ) -> Spooled | None:
        try:
            reply = await answer(asked, *args)
        except Exception as error:
            return self._refuse(asked, error)
        except BaseException:
            self._record(asked, "cancelled")
            raise
        self._record(asked, "ok")
        return reply

    def _take(self, asked: _Asked, write: asyncio.Future[Any]) -> Spooled | None:
        try:
            reply = self._encode(asked, write.result())
        except Exception as error:
            return self._refuse(asked, error)
        self._record(asked, "ok")
        return reply

    def _refuse(self, asked: _Asked, error: Exception) -> Spooled | None:
        self._record(asked, error.kind if isinstance(error, SessionError) else SessionError.kind)
        if asked.queued_for and isinstance(error, _TEMPORARY):
            self.failed_writes[asked.queued_for] = error
            if asked.exchange:
                asked.exchange.note_failed_write()
        text = error_reply(None if asked.id is NOTIFICATION else asked.id, error)
        error.__traceback__ = error.__context__ = None  # Their frames would keep the whole request in memory.
        return None if asked.id is NOTIFICATION else self._budget.spools.hold(self._caller.scope, text)

    def _record(self, asked: _Asked, status: str) -> None:
        metrics, session_id = self._gateway.metrics, asked.queued_for
        metrics.calls[asked.label, status] += 1
        metrics.latency[asked.label].observe(perf_counter() - asked.began)
        if session_id in self._last_queued and self._last_queued[session_id][0] is asked:
            del self._last_queued[session_id]

    async def _write(self, asked: _Asked, write: asyncio.Future[Any]) -> Spooled | None:
        result = await write
        if asked.exchange and asked.exchange.must_wait:
            await asked.exchange.wait_for_client()
        if asked.batch and asked.batch.is_full:
            await asked.batch.slow_down()
        return self._encode(asked, result)

    async def _finish_later(self, asked: _Asked, posted: Coroutine[Any, Any, Any]) -> Spooled | None:
        """The call is already in its session's queue, but its page and drafts are only gathered when it is awaited."""

        async def finish() -> Spooled | None:
            if asked.batch and asked.batch.is_full:
                await asked.batch.slow_down()
            async with self._budget.opens.slot(self._caller.scope, asked.queued_for or ""):
                return self._encode(asked, await posted)

        with closing(posted):
            return await self._in_turn(asked, finish)

    async def _read(self, asked: _Asked, call: Call, params: Any, write: asyncio.Future[Any] | None) -> Spooled | None:
        async def attempt() -> Spooled | None:
            result = await METHODS[call.method].handler(call, params)
            if call.spliced is None or asked.id is NOTIFICATION:
                return self._encode(asked, result)
            return await call.spliced.between(*_envelope(asked.id, result).split(SPLICE))

        async def read() -> Spooled | None:
            if asked.batch and asked.batch.is_full:
                raise Overloaded(f"batch replies passed {_BATCH_REPLY_BYTES >> 20} MiB; send this call again")
            for _ in range(_READ_RETRIES):
                with suppress(Gone):  # A compaction or repair may have replaced the log during the read, so retry.
                    return await attempt()
            return await attempt()

        if write:
            await asyncio.wait([write])
        return await self._in_turn(asked, read)

    async def _in_turn(self, asked: _Asked, read: Callable[[], Awaitable[Spooled | None]]) -> Spooled | None:
        while True:
            async with self._reads:
                if not (asked.exchange and asked.exchange.must_wait):
                    return await read()
            await asked.exchange.wait_for_client()

    def _encode(self, asked: _Asked, result: Any) -> Spooled | None:
        if asked.id is NOTIFICATION:
            return None
        return self._budget.spools.hold(self._caller.scope, _envelope(asked.id, result))


def _envelope(id: Any, result: Any) -> bytes:
    return encode({"jsonrpc": "2.0", "id": id, "result": result})


async def _fail(asked: _Asked, error: Exception) -> None:
    raise error
