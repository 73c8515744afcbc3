"""The HTTP answers to a request that is not let in."""

from aiohttp import web


def unauthorized(cause: str) -> web.HTTPException:
    text = cause[:300].encode(errors="replace").decode()  # It may quote the token's header.
    return web.HTTPUnauthorized(text=f"{text}\n", headers={"WWW-Authenticate": "Bearer"})


def too_many(cause: str) -> web.HTTPException:
    return web.HTTPTooManyRequests(text=f"{cause}\n", headers={"Retry-After": "1"})


def unavailable(cause: str) -> web.HTTPException:
    return web.HTTPServiceUnavailable(text=f"{cause}\n", headers={"Retry-After": "10"})
