"""What a proxy and a client do between them: a call that one replica refuses goes, unchanged, to the other."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp

from benchmarks.corpus import WrongAnswer
from benchmarks.soak.wire import Address, Refused

T = TypeVar("T")

PATIENCE_SECONDS = 300  # for a call, with all of its attempts
_ATTEMPT_SECONDS = 30
_PAUSE_SECONDS = 0.1  # after each replica has refused


class Proxy:
    """It does not watch `/readyz`, so that a replica which ought to refuse keeps being asked."""

    def __init__(self, addresses: list[Address]) -> None:
        self.addresses = addresses
        self.refusals: Counter[tuple[str, str]] = Counter()  # by replica and cause

    async def call(self, side: int, owner: str, method: str, /, **params: Any) -> Any:
        return await self.persist(side, f"{method} of {owner}", lambda address: address.post(owner, method, params))

    async def persist(self, side: int, what: str, attempt: Callable[[Address], Awaitable[T]]) -> T:
        """Begin with the replica on this side, and go on until one answers."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            for other in range(len(self.addresses)):
                address = self.addresses[(side + other) % len(self.addresses)]
                try:
                    async with asyncio.timeout(_ATTEMPT_SECONDS):
                        return await attempt(address)
                except Refused as refusal:
                    self.refusals[address.name, str(refusal)] += 1
                except TimeoutError:
                    self.refusals[address.name, "silence"] += 1
                except (aiohttp.ClientError, OSError):
                    self.refusals[address.name, "no connection"] += 1
                except WrongAnswer as error:
                    raise WrongAnswer(f"{what}: {error}") from None
            await asyncio.sleep(_PAUSE_SECONDS)
        raise WrongAnswer(f"{what}: no replica answered in {PATIENCE_SECONDS} s")
