"""Who may talk to the gateway: the token, Host and Origin checks, and CORS."""

import base64
import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from gateway.auth.limits import Limits
from gateway.auth.refusals import too_many, unauthorized
from gateway.caller import LOCAL, SHARED, Caller
from gateway.extras import require_extra
from gateway.settings import Settings

SUBPROTOCOL = "sessiongate"
CALLER = web.RequestKey("caller", Caller)
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Guards:
    """Every route needs the shared token or a user's, unless its handler is put in `open_handlers`."""

    def __init__(self, settings: Settings, token: str) -> None:
        self.open_handlers: set[Handler] = set()
        self._token = token.encode()
        self._origins = {origin.rstrip("/").lower() for origin in settings.allow_origin}
        self._hosts = {_host_name(host) or host for host in settings.allow_host}
        self._loopback = _is_loopback(settings.host)
        self._verify = _verifier(settings)
        self._limits = Limits(settings.user_connections, settings.user_rate)

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # This stops DNS rebinding, in which another site points its own host name at 127.0.0.1 to pass as our origin.
        host = _host_name(request.headers.get("Host", ""))
        if self._loopback and not (_is_loopback(host) or host in self._hosts):
            raise web.HTTPForbidden(text="this Host is not allowed; see --allow-host\n")
        origin = request.headers.get("Origin")
        if origin is not None and not self._allows(origin.lower(), request):
            raise web.HTTPForbidden(text="this Origin is not allowed; see --allow-origin\n")
        if request.method == "OPTIONS" and origin:
            return web.Response(
                status=204,
                headers={
                    "Access-Control-Allow-Methods": "GET, HEAD, POST",
                    "Access-Control-Allow-Headers": "Authorization, Content-Type, If-None-Match, If-Range, Range",
                    "Access-Control-Max-Age": "600",
                },
            )
        if request.match_info.handler in self.open_handlers:
            return await handler(request)
        offered = _offered_tokens(request)
        if any(hmac.compare_digest(token.encode(errors="replace"), self._token) for token in offered):
            request[CALLER] = LOCAL if self._is_local(request) else SHARED
            return await handler(request)
        if not (self._verify and offered):
            raise unauthorized("send the gateway's token as `Authorization: Bearer TOKEN`")
        user, expires = await self._verify(offered[0])
        with self._limits.connection(user) as quota:
            # A JSON-RPC request may hold a batch, so the dispatcher counts its calls one by one instead.
            if (request.method, request.path) != ("POST", "/rpc") and (refusal := quota.charge()):
                raise too_many(str(refusal))
            request[CALLER] = Caller(user, expires, quota.charge)
            return await handler(request)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Vary"] = "Origin"
        if (origin := request.headers.get("Origin", "")).lower() in self._origins:
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "Accept-Ranges, Content-Range, ETag"

    def _is_local(self, request: web.Request) -> bool:
        """A proxy on this machine also connects by loopback, so any sign of one counts against a request."""
        is_forwarded = any(name.lower().startswith(_PROXY_HEADERS) for name in request.headers)
        page = _host_name(request.headers.get("Origin", "//localhost").partition("//")[2])
        return self._loopback and not self._hosts and not is_forwarded and _is_loopback(page)

    def _allows(self, origin: str, request: web.Request) -> bool:
        # Both schemes are accepted, because a proxy in front of the gateway may have terminated TLS.
        host = request.headers.get("Host", "").lower()
        return origin in self._origins or origin in (f"http://{host}", f"https://{host}")


def _verifier(settings: Settings) -> Callable[[str], Awaitable[tuple[str, float | None]]] | None:
    if not settings.has_users:
        return None
    require_extra("jwt", "--jwt-secret" if settings.jwt_secret else "--jwks-url")
    from gateway.auth.tokens import Verifier

    return Verifier(settings).verify


def _offered_tokens(request: web.Request) -> list[str]:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    offered = [given.strip()] if scheme.lower() == "bearer" else []
    for protocol in ",".join(request.headers.getall("Sec-WebSocket-Protocol", ())).split(","):
        form, _, token = protocol.strip().partition(".")
        if form == "bearer":
            offered.append(token)
        elif form == "bearer-base64url":  # A subprotocol cannot hold characters such as `/` and `=`.
            with suppress(ValueError):
                offered.append(base64.urlsafe_b64decode(token + "==").decode())
    return offered[:2]


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
