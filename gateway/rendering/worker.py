"""The process that renders Markdown.

It reads a JSON array of texts from each line of stdin. For each text it answers with the HTML, with null if it nests
too deeply, or with false if it has used up its CPU time.
"""

import faulthandler
import os
import signal
import sys
from contextlib import suppress
from typing import Literal, NoReturn

import msgspec

from gateway.rendering.markup import to_html


class _OutOfTime(BaseException):
    """No library catches this, because it is not an Exception."""


def _interrupt(*_: object) -> NoReturn:
    raise _OutOfTime


def _render(text: str, cpu_seconds: float) -> str | Literal[False] | None:
    """This limit keeps the process, so the next text need not wait for a new one. Windows has only the watchdog."""
    if sys.platform == "win32" or not cpu_seconds:
        return to_html(text)
    with suppress(_OutOfTime):
        signal.signal(signal.SIGPROF, _interrupt)
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        html = to_html(text)
        signal.setitimer(signal.ITIMER_PROF, 0)
        return html
    return False


def main(seconds: str, cpu_seconds: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The gateway handles Ctrl-C, and then closes our stdin.
    to_html("$a$ https://example.org www.example.org")  # Patterns compile on first use. No text should pay for that.
    with (
        suppress(BrokenPipeError),
        open(os.devnull, "w") as nowhere,
        open(sys.stdout.fileno(), "wb", closefd=False) as answers,
    ):
        for line in sys.stdin.buffer:
            # This watchdog needs no GIL, so it also ends the process while a regular expression is stuck.
            faulthandler.dump_traceback_later(float(seconds), exit=True, file=nowhere)
            html = [_render(text, float(cpu_seconds)) for text in msgspec.json.decode(line)]
            faulthandler.cancel_dump_traceback_later()
            answers.write(msgspec.json.encode(html) + b"\n")
            answers.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
