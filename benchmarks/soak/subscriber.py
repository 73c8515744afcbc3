"""A subscriber that must be sent each event of a session once, and in order."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import orjson

from benchmarks.corpus import Json, WrongAnswer
from benchmarks.soak.ledger import Session, of_event
from benchmarks.soak.proxy import PATIENCE_SECONDS, Proxy
from benchmarks.soak.waits import SUBSCRIBER, Waits
from benchmarks.soak.wire import Address, Refused, request

_SAMPLE_SECONDS = 0.2


class Subscriber:
    def __init__(self, session: Session) -> None:
        self._session, self._seq, self._progress = session, -1, asyncio.Event()

    def hear(self, event: Json) -> None:
        session, seq = self._session, event["seq"]
        if seq != self._seq + 1:
            fault = "a repeat" if seq <= self._seq else "a gap"
            raise WrongAnswer(f"the subscriber of {session} got {fault}: event {seq} after {self._seq}")
        if seq > session.seq or of_event(event) != session.events[seq]:
            raise WrongAnswer(f"the subscriber of {session} got an event that was not written there: {event}")
        self._seq = seq
        self._progress.set()

    @asynccontextmanager
    async def following(self, proxy: Proxy, side: int, waits: Waits) -> AsyncIterator[None]:
        """The block ends only once the subscriber has all that was written."""
        async with asyncio.TaskGroup() as tasks:
            helpers = tasks.create_task(self._follow(proxy, side)), tasks.create_task(self._time_deliveries(waits))
            yield
            await self._catch_up(waits)
            for helper in helpers:
                helper.cancel()

    async def _time_deliveries(self, waits: Waits) -> None:
        """A replica that silently stops delivering would otherwise show only at the end of the session."""
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            await self._catch_up(waits)

    async def _catch_up(self, waits: Waits) -> None:
        seq = self._session.seq
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                with waits.timing(SUBSCRIBER):
                    while self._seq < seq:
                        self._progress.clear()
                        await self._progress.wait()
        except TimeoutError:
            raise WrongAnswer(f"the subscriber of {self._session} got nothing after event {self._seq}") from None

    async def _follow(self, proxy: Proxy, side: int) -> None:
        while True:
            address, socket = await proxy.persist(side, f"subscribing to {self._session}", self._subscribe)
            with suppress(Refused, aiohttp.ClientError, OSError):
                async with socket:
                    await self._listen(address, socket)
            side += 1

    async def _subscribe(self, address: Address) -> tuple[Address, "aiohttp.ClientWebSocketResponse[Any]"]:
        socket = await address.connect(self._session.owner)
        try:
            params = {"sessionId": self._session.id, "afterSeq": self._seq}
            await socket.send_json(request(0, "session.subscribe", params))
            if (frame := await socket.receive()).type is not aiohttp.WSMsgType.TEXT:
                raise ConnectionResetError
            await address.result_of(orjson.loads(frame.data))
        except BaseException:
            await socket.close()
            raise
        return address, socket

    async def _listen(self, address: Address, socket: "aiohttp.ClientWebSocketResponse[Any]") -> None:
        while (frame := await socket.receive()).type is aiohttp.WSMsgType.TEXT:
            note = orjson.loads(frame.data)
            if note["method"] == "session.closed":
                await address.fail(note["params"]["kind"], f"it closed the subscription to {self._session}")
            for event in note["params"]["events"]:
                self.hear(event)
