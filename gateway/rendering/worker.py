"""The process that renders Markdown. It reads a JSON string from each line of stdin, and writes its HTML or null."""

import faulthandler
import os
import signal
import sys
from contextlib import suppress

import msgspec

from gateway.rendering.markup import to_html


def main(seconds: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The gateway handles Ctrl-C, and then closes our stdin.
    with (
        suppress(BrokenPipeError),
        open(os.devnull, "w") as nowhere,
        open(sys.stdout.fileno(), "wb", closefd=False) as answers,
    ):
        for line in sys.stdin.buffer:
            # This watchdog needs no GIL, so it also ends the process while a regular expression is stuck.
            faulthandler.dump_traceback_later(float(seconds), exit=True, file=nowhere)
            html = to_html(msgspec.json.decode(line))
            faulthandler.cancel_dump_traceback_later()
            answers.write(msgspec.json.encode(html) + b"\n")
            answers.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
