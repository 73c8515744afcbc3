"""Who may talk to the gateway: the token and its access, Host and Origin checks, and CORS."""

import base64
import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from gateway.access import ANYONE, OPERATOR, READ, Access
from gateway.auth.limits import Limits
from gateway.auth.refusals import too_many, unauthorized
from gateway.caller import LOCAL, SHARED, Caller
from gateway.extras import require_extra
from gateway.rpc.table import ROUTES
from gateway.settings import Settings
from gateway.transport.refusals import refusal
from persistence.errors import Forbidden, InvalidParams

SUBPROTOCOL = "sessiongate"
CALLER = web.RequestKey("caller", Caller)
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Guards:
    def __init__(self, settings: Settings, token: str) -> None:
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
        if _access_needed(request) is ANYONE:
            return await handler(request)
        offered = _offered_tokens(request)
        if any(hmac.compare_digest(token.encode(errors="replace"), self._token) for token in offered):
            return await _handle_for(LOCAL if self._is_local(request) else SHARED, request, handler)
        if not (self._verify and offered):
            raise unauthorized("send the gateway's token as `Authorization: Bearer TOKEN`")
        user, access, expires = await self._verify(offered[0])
        with self._limits.connection(user) as quota:
            # A JSON-RPC request may hold a batch, so the dispatcher counts its calls one by one instead.
            if (request.method, request.path) != ("POST", "/rpc") and (overloaded := quota.charge()):
                raise too_many(str(overloaded))
            return await _handle_for(Caller(access, user, expires, quota.charge), request, handler)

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


async def _handle_for(caller: Caller, request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        caller.require(_access_needed(request), f"{request.method} {request.path}")
        request[CALLER] = _as_owner(caller, request.query.getall("owner")) if "owner" in request.query else caller
    except (Forbidden, InvalidParams) as error:
        return refusal(error)
    return await handler(request)


def _access_needed(request: web.Request) -> Access:
    if not (resource := request.match_info.route.resource):
        return READ  # There is no such route, which any token may be told.
    verb = "GET" if request.method == "HEAD" else request.method
    return ROUTES.get(f"{verb} {resource.canonical}", OPERATOR)  # A route that was left out is open to no user.


def _as_owner(caller: Caller, owners: list[str]) -> Caller:
    caller.require(OPERATOR, "acting as an `owner`")
    if len(owners) > 1 or not owners[0]:
        raise InvalidParams("give `owner` once, as the `sub` of a user's token")
    return Caller(OPERATOR, owners[0])


def _verifier(settings: Settings) -> Callable[[str], Awaitable[tuple[str, Access, float | None]]] | None:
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
