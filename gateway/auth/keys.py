"""An identity provider's public keys (a JWKS), cached."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
import jwt

from gateway.auth.refusals import unavailable

logger = logging.getLogger(__name__)

_KEEP_SECONDS = 300.0
_RETRY_SECONDS = 10.0
_FETCH_SECONDS = 5
# The key decides the algorithm, so a forged token cannot. Symmetric keys are left out: a published one is no secret.
_ALGORITHMS = {
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES256", "ES384", "ES512"],
    "OKP": ["EdDSA"],
}


class Key(NamedTuple):
    material: Any
    algorithms: list[str]


class KeySet:
    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: dict[str | None, Key] = {}
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def find(self, kid: str | None) -> Key:
        stale = time.monotonic() - self._fetched_at > _KEEP_SECONDS
        if kid not in self._keys or (stale and not self._fetching.locked()):
            async with self._fetching:
                if time.monotonic() - self._tried_at >= _RETRY_SECONDS:
                    await self._fetch()
        if kid in self._keys:
            return self._keys[kid]
        if self._fetched_at < self._tried_at:  # Without the keys, the token can be neither accepted nor rejected.
            raise unavailable("the keys at --jwks-url cannot be fetched; try again shortly")
        raise jwt.InvalidTokenError("its `kid` names no signing key at --jwks-url")

    async def _fetch(self) -> None:
        """On failure the old keys stay, so an outage at the provider locks nobody out."""
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_FETCH_SECONDS), raise_for_status=True) as http,
                http.get(self._url) as response,
            ):
                self._keys = _signing_keys((await response.json(content_type=None))["keys"])
            self._fetched_at = self._tried_at = time.monotonic()
        except (aiohttp.ClientError, TimeoutError, ValueError, KeyError, TypeError) as error:
            self._tried_at = time.monotonic()
            logger.warning("No key set could be read from --jwks-url: %s: %s", type(error).__name__, error)


def _signing_keys(published: list[Any]) -> dict[str | None, Key]:
    keys: dict[str | None, Key] = {}
    for jwk in published:
        # Providers also publish keys of other kinds and for other uses, which are skipped.
        with suppress(jwt.PyJWTError, KeyError, TypeError, ValueError):
            algorithms = [name for name in _ALGORITHMS[jwk["kty"]] if jwk.get("alg", name) == name]
            if algorithms and jwk.get("use", "sig") == "sig":
                keys[jwk.get("kid")] = Key(jwt.PyJWK(jwk).key, algorithms)
    if len(keys) == 1:  # A token need not name the only key.
        keys[None] = next(iter(keys.values()))
    return keys
