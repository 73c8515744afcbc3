"""Checks users' JSON Web Tokens. Import it only when they are in use: it needs the `jwt` extra."""

import time

import jwt

from gateway.access import Access, access_in
from gateway.auth.keys import Key, KeySet
from gateway.auth.refusals import unauthorized
from gateway.settings import Settings

_LATEST_EXPIRY = 2**53
_SKEW_SECONDS = 60  # by which a provider's clock may be ahead of ours


class Verifier:
    def __init__(self, settings: Settings) -> None:
        self._secret = Key(settings.jwt_secret, ["HS256", "HS384", "HS512"])
        self._keys = KeySet(settings.jwks_url) if settings.jwks_url else None
        self._issuer, self._audience = settings.jwt_issuer, settings.jwt_audience

    async def verify(self, token: str) -> tuple[str, Access, float | None]:
        """The token's user, what they may do, and when it expires."""
        try:
            kid = jwt.get_unverified_header(token).get("kid")
            key = await self._keys.find(kid) if self._keys else self._secret
            claims = jwt.decode(
                token,
                key.material,
                key.algorithms,
                # `iat` is not checked, because a provider whose clock is a little fast issues tokens in our future.
                options={"require": ["sub"], "verify_aud": self._audience is not None, "verify_iat": False},
                issuer=self._issuer,
                audience=self._audience,
                leeway=_SKEW_SECONDS,
            )
            user = claims["sub"]
            if not (isinstance(user, str) and user.encode()):
                raise jwt.InvalidTokenError("`sub` must be a string that is not empty")
            expires = min(int(claims["exp"]), _LATEST_EXPIRY) if "exp" in claims else None
            if expires is not None and expires <= time.time():  # The leeway is only meant for `nbf`.
                raise jwt.ExpiredSignatureError
            return user, access_in(claims), expires
        except jwt.ExpiredSignatureError:
            raise unauthorized("the token has expired") from None
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
            raise unauthorized(f"the token is not valid: {error}") from None
