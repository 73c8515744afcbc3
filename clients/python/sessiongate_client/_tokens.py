"""The token that requests carry, and getting another from the application when the gateway refuses it."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._errors import Unauthorized, Unreachable

Token = str | Callable[[], str | Awaitable[str]]
_Result = TypeVar("_Result")

_FORM = "printable ASCII with no spaces"
_FETCH_SECONDS = 30
# Seconds before each renewal. A provider's cache may give the old token for a moment longer, if its clock is behind.
_PAUSES = (0, 0.5, 1.5)


class Tokens:
    def __init__(self, token: Token | None) -> None:
        self.given = token
        self._fetch = token if callable(token) else None
        self._token = None if callable(token) else token
        self._fetching = asyncio.Lock()
        if self._token and not _is_well_formed(self._token):
            raise ValueError(f"the token must be {_FORM}")

    async def use(self, attempt: Callable[[str | None], Awaitable[_Result]]) -> _Result:
        """Run `attempt` with the token, and with a new one if that is refused."""
        for pause in _PAUSES if self._fetch else ():
            token = await self._current()
            try:
                return await attempt(token)
            except Unauthorized:  # The gateway did not act on it, so any request may be sent again.
                await asyncio.sleep(pause)
                if self._token == token:  # Another request may have renewed it already.
                    self._token = None
        return await attempt(await self._current())

    async def use_once(self, attempt: Callable[[str | None], Awaitable[_Result]]) -> _Result:
        """For a request that cannot be sent again, and so had better start with a new token."""
        if self._fetch:
            self._token = None
        return await attempt(await self._current())

    async def _current(self) -> str | None:
        if self._fetch and not self._token:
            async with self._fetching:
                self._token = self._token or await _ask(self._fetch)
        return self._token


async def _ask(fetch: Callable[[], str | Awaitable[str]]) -> str:
    try:
        async with asyncio.timeout(_FETCH_SECONDS):
            given = await asyncio.to_thread(fetch)  # One that blocks must not hold up a turn's other work.
            token = await given if inspect.isawaitable(given) else given
    except Exception as error:  # The provider may be down for a moment, so this is retried like any outage.
        raise Unreachable(f"the token function failed: {error!r}") from error
    if not _is_well_formed(token):
        raise Unauthorized(f"the token function must return a string of {_FORM}")
    return token


def _is_well_formed(token: object) -> bool:
    return isinstance(token, str) and bool(re.fullmatch(r"[!-~]+", token))
