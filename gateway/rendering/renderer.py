"""Renders Markdown in a process that starts on first use. A thread would hold the GIL, and could not be stopped."""

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from gateway.rendering.fragments import plain

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 500_000
_MAX_HTML = 4 * 2**20  # A short text can expand to huge HTML by using one link reference many times.


class Renderer:
    """A text that is too long or too slow comes back as escaped plain text."""

    def __init__(self, seconds_per_text: float = 3) -> None:
        self._seconds = seconds_per_text
        self._thread = ThreadPoolExecutor(1, "markdown")  # Only this thread uses the process, so it needs no lock.
        self._process: subprocess.Popen[bytes] | None = None

    async def render(self, texts: Iterable[str], *, seconds: float = float("inf")) -> list[str]:
        """Concurrent callers alternate, one text at a time. A text not begun within `seconds` stays plain."""
        loop, deadline = asyncio.get_running_loop(), time.monotonic() + seconds
        return [await loop.run_in_executor(self._thread, self._render_one, text, deadline) for text in texts]

    async def stop(self) -> None:
        """End the process. The next text starts another."""
        if self._process:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._kill_process)

    def _render_one(self, text: str, deadline: float) -> str:
        if len(text) > MAX_CHARACTERS or time.monotonic() >= deadline:
            return plain(text)
        try:
            html = self._render_in_process(text)
        except (OSError, msgspec.DecodeError) as error:
            cause = error if isinstance(error, OSError) else "the renderer gave up"
            logger.warning("A text of %d characters is shown without Markdown: %s", len(text), cause)
            html = None
            self._kill_process()
        return plain(text) if html is None else html

    def _render_in_process(self, text: str) -> str | None:
        if self._process is None or self._process.poll() is not None:
            self._kill_process()
            self._process = subprocess.Popen(
                # `-P` and PYTHONPATH make the worker import the same code as we did, whatever the working directory.
                [sys.executable, "-P", "-m", "gateway.rendering.worker", str(self._seconds)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # A traceback could quote the text, and would bypass our log.
            )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(msgspec.json.encode(text) + b"\n")
        self._process.stdin.flush()
        html: str | None = msgspec.json.decode(self._process.stdout.readline(_MAX_HTML))
        return html

    def _kill_process(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


RENDERER = Renderer()
