"""Renders Markdown in processes that start on first use. A thread would hold the GIL, and could not be stopped."""

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from html import escape
from typing import Literal, TypeVar

import msgspec

from gateway.rendering.fragments import preformatted
from persistence.fairness import FairSemaphore

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 500_000
_MAX_HTML = 4 * 2**20  # A short text can expand to huge HTML by using one link reference many times.
_MAX_HTML_FOR_A_CALL = 32 * 2**20
_SHORT_CHARACTERS = 10_000
_QUICK_CPU_SECONDS = 0.1
_LEAST_WEIGHT = 200  # A tiny text counts as this many characters, which bounds the number in a batch.

_T = TypeVar("_T")
_Answer = str | Literal[False] | None  # as in worker.py


class Renderer:
    """A text that is too long or too slow comes back as escaped plain text.

    Short texts have a process of their own, so they never wait for a long one. Length does not tell how slow a text
    is, so a short one that takes more than a moment there is begun again among the long ones.
    """

    def __init__(self, seconds_per_text: float = 3) -> None:
        self.quick, self.slow = _Worker(seconds_per_text, _QUICK_CPU_SECONDS), _Worker(seconds_per_text)

    async def render(self, texts: Sequence[str], scope: str, *, seconds: float = float("inf")) -> list[str]:
        """Owners take turns, each with a long text or a few short ones.

        After `seconds`, or once the HTML is huge, the rest stay plain.
        """
        deadline, room = time.monotonic() + seconds, _MAX_HTML_FOR_A_CALL
        rendered: dict[int, str | None] = {}
        for worker, longest in ((self.quick, _SHORT_CHARACTERS), (self.slow, MAX_CHARACTERS)):
            together = longest if worker is self.quick else 0  # A slow text must not take others down with it.
            waiting = [at for at, text in enumerate(texts) if at not in rendered and len(text) <= longest]
            for batch in batches(waiting, lambda at: max(len(texts[at]), _LEAST_WEIGHT), together):
                answers = await worker.render([texts[at] for at in batch], scope, deadline) if room > 0 else []
                for at, html in zip(batch, answers, strict=False):
                    if html is False and worker is self.slow:
                        logger.warning("A text of %d characters is shown without Markdown", len(texts[at]))
                    elif html is not False and room > 0:
                        rendered[at] = html
                        room -= len(html or "")
        return [await _plain(text) if (html := rendered.get(at)) is None else html for at, text in enumerate(texts)]

    async def stop(self) -> None:
        """End the processes. The next text starts them again."""
        await asyncio.gather(self.quick.stop(), self.slow.stop())


def batches(items: Iterable[_T], size_of: Callable[[_T], int], most: int) -> Iterator[list[_T]]:
    """Runs of items whose sizes add up to no more than `most`. A larger item is a run of its own."""
    batch, size = list[_T](), 0
    for item in items:
        if batch and size + size_of(item) > most:
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    if batch:
        yield batch


async def _plain(text: str) -> str:
    """Escaping takes 5 ms or more for each million characters, so other calls get a turn in between."""
    pieces = []
    for start in range(0, len(text), MAX_CHARACTERS):
        pieces.append(escape(text[start : start + MAX_CHARACTERS]))
        await asyncio.sleep(0)
    return preformatted("".join(pieces))


class _Worker:
    """One process, and the texts that wait for it."""

    def __init__(self, seconds: float, cpu_seconds: float = 0) -> None:
        self._limits = str(seconds), str(cpu_seconds)  # for each batch, and for each text
        self._turns = FairSemaphore(1)
        self._thread = ThreadPoolExecutor(1, "markdown")  # Only this thread uses the process, so it needs no lock.
        self._process: subprocess.Popen[bytes] | None = None

    async def render(self, texts: list[str], scope: str, deadline: float) -> list[_Answer]:
        """None if the turn came too late or a text nests too deeply. False if the process gave up on it."""
        async with self._turns.slot(scope):
            if time.monotonic() >= deadline:
                return [None] * len(texts)
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._render_or_kill, texts)

    async def stop(self) -> None:
        if self._process:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._kill_process)

    def _render_or_kill(self, texts: list[str]) -> list[_Answer]:
        try:
            return self._render_in_process(texts)
        except (OSError, msgspec.DecodeError) as error:
            self._kill_process()
            if isinstance(error, OSError):
                logger.warning("The Markdown renderer failed: %s", error)
            return [False] * len(texts)

    def _render_in_process(self, texts: list[str]) -> list[_Answer]:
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
        self._process.stdin.write(msgspec.json.encode(texts) + b"\n")
        self._process.stdin.flush()
        answers: list[_Answer] = msgspec.json.decode(self._process.stdout.readline(_MAX_HTML))
        return answers

    def _kill_process(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


RENDERER = Renderer()
