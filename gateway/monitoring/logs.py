"""The gateway's log. The JSON format leaves out all conversation text, so it is safe to send to a log collector."""

import json
import logging
import os
import sys
import threading
import traceback
from datetime import UTC, datetime

from persistence.names import Loggable

logger = logging.getLogger(__name__)

_OWN_LOGGERS = ("gateway.", "persistence.", "projections.")
_TEXT_FORMAT = "%(asctime)s %(levelname)s %(message)s"
_WITHHELD = "[withheld]"


def start_logging(format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if format == "json" else logging.Formatter(_TEXT_FORMAT))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    if format == "json":  # Python would print warnings and uncaught errors itself, and they may quote a session.
        logging.captureWarnings(True)
        sys.excepthook = lambda kind, error, trace: _log_uncaught(error)
        threading.excepthook = lambda raised: _log_uncaught(raised.exc_value)
        sys.unraisablehook = lambda raised: _log_uncaught(raised.exc_value)


def _log_uncaught(error: BaseException | None) -> None:
    logger.error("An exception was not caught", exc_info=error)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
            "source": f"{record.filename}:{record.lineno}",
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = _error_name(error)
            line["stack"] = [
                f"{frame.f_code.co_filename}:{number} in {frame.f_code.co_name}"
                for frame, number in traceback.walk_tb(error.__traceback__)
            ]
        return json.dumps(line)


def _message(record: logging.LogRecord) -> str:
    """Any text in our own messages may quote a session, so only numbers, paths and Loggable text are shown.

    A library's message is withheld whole, because it may have values built in, as asyncio's has for a failed task.
    """
    if not (record.name.startswith(_OWN_LOGGERS) and isinstance(record.msg, str) and isinstance(record.args, tuple)):
        return _WITHHELD
    try:
        return record.msg % tuple(map(_redact, record.args))
    except (TypeError, ValueError):  # If this error reached `logging`, it would print the values.
        return record.msg


def _redact(value: object) -> object:
    if isinstance(value, BaseException):
        return _error_name(value)
    if isinstance(value, int | float | Loggable | os.PathLike):
        return value
    return _WITHHELD


def _error_name(error: BaseException) -> str:
    name = type(error).__name__
    return f"{name} ({os.strerror(error.errno)})" if isinstance(error, OSError) and type(error.errno) is int else name
