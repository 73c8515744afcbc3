"""The gateway's log. As JSON it is fit to send to a collector: it holds nothing that was said in a session."""

import json
import logging
import os
import sys
import threading
import traceback
from datetime import UTC, datetime

logger = logging.getLogger(__name__)

_OWN_LOGGERS = ("gateway.", "persistence.", "projections.")
_WITHHELD = "[withheld]"


def start_logging(format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLog() if format == "json" else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    if format == "json":  # Python would print each of these itself, with its text.
        logging.captureWarnings(True)
        sys.excepthook = lambda kind, error, trace: _uncaught(error)
        threading.excepthook = lambda raised: _uncaught(raised.exc_value)
        sys.unraisablehook = lambda raised: _uncaught(raised.exc_value)


def _uncaught(error: BaseException | None) -> None:
    logger.error("An exception was not caught", exc_info=error)


class _JsonLog(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
            "source": f"{record.filename}:{record.lineno}",
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = _kind(error)
            line["stack"] = [
                f"{frame.f_code.co_filename}:{number} in {frame.f_code.co_name}"
                for frame, number in traceback.walk_tb(error.__traceback__)
            ]
        return json.dumps(line)


def _message(record: logging.LogRecord) -> str:
    """Our messages read "what happened to which name: cause", and a cause may quote a session.

    Libraries put values into the message itself, as asyncio does with a failed task, so none of theirs is kept.
    """
    if not (record.name.startswith(_OWN_LOGGERS) and isinstance(record.msg, str) and isinstance(record.args, tuple)):
        return _WITHHELD
    names = record.msg.partition(":")[0].count("%")
    values = tuple(_shown(value, is_name=at < names) for at, value in enumerate(record.args))
    try:
        return record.msg % values
    except (TypeError, ValueError):  # Left to `logging`, this would print the values.
        return record.msg


def _shown(value: object, *, is_name: bool) -> object:
    if isinstance(value, BaseException):
        return _kind(value)
    if isinstance(value, int | float) or (is_name and isinstance(value, str | os.PathLike)):
        return value
    return _WITHHELD


def _kind(error: BaseException) -> str:
    name = type(error).__name__
    return f"{name} ({os.strerror(error.errno)})" if isinstance(error, OSError) and type(error.errno) is int else name
