"""Renders Markdown in processes that start on first use. A thread would hold the GIL, and could not be stopped."""

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from html import escape
from typing import Literal

import msgspec

from gateway.rendering.fragments import preformatted
from persistence.fairness import FairSemaphore

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 500_000
_MAX_HTML = 4 * 2**20  # A short text can expand to huge HTML by using one link reference many times.
_MAX_HTML_FOR_A_CALL = 32 * 2**20
_SHORT_CHARACTERS = 10_000
_QUICK_CPU_SECONDS = 0.1


class Renderer:
    """A text that is too long or too slow comes back as escaped plain text.

    Short texts have a process of their own, so they never wait for a long one. Length does not tell how slow a text
    is, so a short one that takes more than a moment there is begun again among the long ones.
    """

    def __init__(self, seconds_per_text: float = 3) -> None:
        self.quick, self.slow = _Worker(seconds_per_text, _QUICK_CPU_SECONDS), _Worker(seconds_per_text)

    async def render(self, texts: Sequence[str], scope: str, *, seconds: float = float("inf")) -> list[str]:
        """Owners take turns, one text at a time. After `seconds`, or once the HTML is huge, the rest stay plain."""
        deadline, room = time.monotonic() + seconds, _MAX_HTML_FOR_A_CALL
        rendered: dict[int, str | None] = {}
        for worker, longest in ((self.quick, _SHORT_CHARACTERS), (self.slow, MAX_CHARACTERS)):
            for at, text in enumerate(texts):
                if at not in rendered and len(text) <= longest and room > 0:
                    try:
                        rendered[at] = await worker.render(text, scope, deadline)
                        room -= len(rendered[at] or "")
                    except _GaveUp as error:
                        if worker is self.slow:
                            cause = error.__cause__ if isinstance(error.__cause__, OSError) else "the renderer gave up"
                            logger.warning("A text of %d characters is shown without Markdown: %s", len(text), cause)
        return [await _plain(text) if (html := rendered.get(at)) is None else html for at, text in enumerate(texts)]

    async def stop(self) -> None:
        """End the processes. The next text starts them again."""
        await asyncio.gather(self.quick.stop(), self.slow.stop())


async def _plain(text: str) -> str:
    """Escaping takes 5 ms or more for each million characters, so other calls get a turn in between."""
    pieces = []
    for start in range(0, len(text), MAX_CHARACTERS):
        pieces.append(escape(text[start : start + MAX_CHARACTERS]))
        await asyncio.sleep(0)
    return preformatted("".join(pieces))


class _GaveUp(Exception):
    """The process ran out of time, died, or gave too much HTML."""


class _Worker:
    """One process, and the texts that wait for it."""

    def __init__(self, seconds: float, cpu_seconds: float = 0) -> None:
        self._limits = str(seconds), str(cpu_seconds)  # for each text
        self._turns = FairSemaphore(1)
        self._thread = ThreadPoolExecutor(1, "markdown")  # Only this thread uses the process, so it needs no lock.
        self._process: subprocess.Popen[bytes] | None = None

    async def render(self, text: str, scope: str, deadline: float) -> str | None:
        """None if the text's turn came too late, or if it nests too deeply."""
        async with self._turns.slot(scope):
            if time.monotonic() >= deadline:
                return None
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._render_or_kill, text)

    async def stop(self) -> None:
        if self._process:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._kill_process)

    def _render_or_kill(self, text: str) -> str | None:
        try:
            return self._render_in_process(text)
        except (OSError, msgspec.DecodeError) as error:
            self._kill_process()
            raise _GaveUp from error

    def _render_in_process(self, text: str) -> str | None:
        if self._process is None or self._process.poll() is not None:
            self._kill_process()
            self._process = subprocess.Popen(
                # `-P` and PYTHONPATH make the worker import the same code as we did, whatever the working directory.
                [sys.executable, "-P", "-m", "gateway.rendering.worker", *self._limits],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # A traceback could quote the text, and would bypass our log.
            )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(msgspec.json.encode(text) + b"\n")
        self._process.stdin.flush()
        html: str | Literal[False] | None = msgspec.json.decode(self._process.stdout.readline(_MAX_HTML))
        if html is False:
            raise _GaveUp
        return html

    def _kill_process(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


RENDERER = Renderer()
