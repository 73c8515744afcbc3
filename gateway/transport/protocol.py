"""aiohttp's side of a connection, with the few things that it has no setting for."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong

logger = logging.getLogger(__name__)

_HEADER_BYTES = 128 * 1024  # A JWT that lists a user's groups can be far over the usual 8 KiB.
_MOST_HEADERS = 64  # They are held before any token is checked, so longer ones have to be fewer.


def _without_request_text(record: logging.LogRecord) -> bool:
    """aiohttp quotes the line that it could not parse, and that may be the one with the token."""
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError | web.RequestPayloadError):
        record.msg, record.args, record.exc_info = "Refused malformed HTTP (%s)", (type(error).__name__,), None
    return True


logger.addFilter(_without_request_text)


def abort(transport: asyncio.Transport) -> None:
    """asyncio raises an error when a transport is aborted after it has closed and sent the last of its data."""
    if not transport.is_closing() or transport.get_write_buffer_size():
        transport.abort()


class HttpProtocol(web.RequestHandler):
    def __init__(self, server: web.Server) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            logger=logger,
            access_log=None,  # type: ignore[arg-type]
            max_field_size=_HEADER_BYTES,
            max_headers=_MOST_HEADERS,
        )
        self.writable = asyncio.Event()  # It is clear while the client is not taking what was written.
        self.writable.set()
        self.lost = asyncio.Event()
        self.wrap_parser: Callable[[Any], Any] = lambda parser: parser  # to stand between a WebSocket and its parser

    def set_parser(self, parser: Any, *args: Any, **options: Any) -> None:
        super().set_parser(self.wrap_parser(parser), *args, **options)

    def pause_writing(self) -> None:
        self.writable.clear()
        super().pause_writing()

    def resume_writing(self) -> None:
        self.writable.set()
        super().resume_writing()

    def connection_lost(self, exc: BaseException | None) -> None:
        self.writable.set()
        self.lost.set()
        super().connection_lost(exc)

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        if isinstance(exc, LineTooLong) and exc.args[1] == _HEADER_BYTES:
            status, message = 431, f"a header, such as the one with the token, is over {_HEADER_BYTES >> 10} KiB\n"
        elif isinstance(exc, HttpProcessingError):
            message = f"the request is not valid HTTP ({type(exc).__name__})\n"
        return super().handle_error(request, status, exc, message)
