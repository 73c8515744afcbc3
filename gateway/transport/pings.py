"""Telling a client's retries from the writes that it had already sent when one failed.

A ping goes just before the error. A write that arrives before the pong was sent before the client saw the error, so it
must fail too. One that arrives after it may be a retry.
"""

import asyncio
from collections.abc import Callable

_PONG_SECONDS = 1.0  # Some clients never answer pings.


class Pings:
    def __init__(self, allow_writes: Callable[[], None], is_behind: Callable[[], bool]) -> None:
        """`is_behind` says whether the pong could be among what the connection has put off reading."""
        self._allow_writes, self._is_behind = allow_writes, is_behind
        self._failures_untold = 0
        self._count = 0
        self._timer: asyncio.TimerHandle | None = None

    def note_failure(self) -> None:
        self._failures_untold += 1

    def before_error(self) -> bytes:
        """The text of the ping, which is about to be sent."""
        self._count += 1
        self._failures_untold -= 1
        self._start_timer()
        return b"%d" % self._count

    def on_pong(self, text: bytes) -> None:
        if text == b"%d" % self._count and not self._failures_untold:
            self._allow_writes()

    def on_caught_up(self) -> None:
        """The connection reads again, so the pong gets its whole time from now."""
        if self._timer:
            self._start_timer()

    def _start_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_PONG_SECONDS, self._do_without_pong)

    def _do_without_pong(self) -> None:
        if not self._is_behind():  # Otherwise `on_caught_up` is still to come.
            self._timer = None
            if not self._failures_untold:
                self._allow_writes()
