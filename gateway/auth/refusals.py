"""The HTTP responses to a request that fails authentication or is over a limit."""

from aiohttp import web


def unauthorized(cause: str) -> web.HTTPException:
    text = cause[:300].encode(errors="replace").decode()  # The cause may quote a token, which can hold any bytes.
    return web.HTTPUnauthorized(text=f"{text}\n", headers={"WWW-Authenticate": "Bearer"})


def too_many(cause: str) -> web.HTTPException:
    return web.HTTPTooManyRequests(text=f"{cause}\n", headers={"Retry-After": "1"})


def unavailable(cause: str) -> web.HTTPException:
    return web.HTTPServiceUnavailable(text=f"{cause}\n", headers={"Retry-After": "10"})
