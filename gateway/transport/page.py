"""The web client's files. They hold nothing private, so they need no token."""

import asyncio
import hashlib
from functools import cache
from pathlib import Path

from aiohttp import web

from gateway.rendering.fragments import code_colours

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the JavaScript client inside the package, and a checkout has it beside the package.
_CLIENT = _PACKAGE / "js_client" if (_PACKAGE / "js_client").is_dir() else _PACKAGE.parent / "clients/js/src"
# We avoid `mimetypes`, because on Windows it asks the registry, which may say that a script is text/plain.
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


async def serve_page(request: web.Request) -> web.Response:
    body, suffix = await asyncio.to_thread(_read, request.path)
    # The ETag is a hash of the content, because a wheel's files have the same timestamps in every release.
    tag = hashlib.blake2b(body, digest_size=12).hexdigest()
    headers = _HEADERS | {"ETag": f'"{tag}"'}
    if any(known.value == tag for known in request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    return web.Response(body=body, headers=headers | {"Content-Type": _TYPES[suffix]})


def add_page_routes(router: web.UrlDispatcher) -> None:
    for route in ("/", "/static/{name:.+}", "/client/{name:.+}"):
        router.add_get(route, serve_page)


def _read(route: str) -> tuple[bytes, str]:
    if route == "/static/highlight.css":
        light = code_colours("default", ':root:not([data-theme="dark"])')
        return (light + code_colours("github-dark", ':root[data-theme="dark"]')).encode(), ".css"
    path = _files().get("/static/index.html" if route == "/" else route)
    if path is None:
        raise web.HTTPNotFound
    return path.read_bytes(), path.suffix


@cache
def _files() -> dict[str, Path]:
    """A request only picks from this table, so no crafted path can reach a file outside these folders."""
    return {
        f"/{prefix}/{path.relative_to(folder).as_posix()}": path
        for prefix, folder in (("static", _PACKAGE / "web"), ("client", _CLIENT))
        for path in folder.rglob("*")
        if path.suffix in _TYPES
    }
