"""Running blocking work off the event loop."""

import asyncio
import inspect
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# Parsing holds the GIL, so a thread hands over about this much at a time and lets the event loop run.
_STEP_BYTES = 64 * 1024

# How long the results of a group wait for its last. Answering them one by one would keep the event loop busy, and the
# threads that are still at work would then have to wait for the GIL.
_SHORTEST_WAIT_SECONDS, _WAIT_SECONDS_A_CALL, _LONGEST_WAIT_SECONDS = 0.001, 0.0004, 0.025

_Call = tuple["asyncio.Future[Any]", Callable[..., Any], tuple[Any, ...]]


class _Steps(NamedTuple):
    """What is left of a group's calls. A thread or the event loop may take each, and a deque gives it to only one."""

    to_begin: deque[_Call]
    to_finish: deque[_Call]


class Threads:
    """A pool that is lighter than an executor, which matters because every append makes this trip.

    Results that are ready together wake the event loop once. Cancelling a call does not stop it.
    """

    def __init__(self, most: int, name: str, translate: Callable[[OSError], Exception] = lambda error: error) -> None:
        self._most, self._name, self._translate = most, name, translate
        self._threads: list[threading.Thread] = []
        self._calls: SimpleQueue[_Call | _Steps | None] = SimpleQueue()
        self._gathered: list[_Call] = []  # of `run_in_two_steps`, for the next group
        self._group: set[asyncio.Future[Any]] = set()  # those of the last group that are still at work
        self._timer: asyncio.TimerHandle | None = None  # It runs for as long as that group is waited for.
        self._done: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._unanswered = 0
        self._waking = False

    def run(self, work: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        self._calls.put((future := self._expect(), work, args))
        return future

    def run_in_two_steps(self, begin: Callable[..., Callable[[], T]], *args: Any) -> "asyncio.Future[T]":
        """`begin` does the quick part of a call, and returns a function that does the slow part.

        One thread begins all the calls that were made together, so that many need not pass the GIL around for that.
        Their slow parts then overlap. Such a group is answered together, and the next one gathers meanwhile. If a group
        takes long, each of its calls goes on by itself, and the next group starts.
        """
        if not self._unanswered:
            return self.run(_both_steps, begin, args)
        future = self._expect()
        if not (self._gathered or self._timer):
            future.get_loop().call_soon(self._hand_over)
        self._gathered.append((future, begin, args))
        return future

    def close(self) -> None:
        """Waits for the calls that were made."""
        calls, self._gathered = self._gathered, []
        self._calls.put(_Steps(deque(calls), deque()))
        for _ in self._threads:
            self._calls.put(None)
        while self._threads:
            self._threads.pop().join()
        while not self._calls.empty():  # These second steps were queued behind the signals to stop.
            self._do(self._calls.get())

    def _expect(self) -> "asyncio.Future[Any]":
        """Count one more call, and make sure that it has a thread if it may have one."""
        future = asyncio.get_running_loop().create_future()
        if len(self._threads) < self._most and len(self._threads) <= self._unanswered:  # Every thread is busy.
            thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
            thread.start()
            self._threads.append(thread)
        self._unanswered += 1
        return future

    def _hand_over(self) -> None:
        calls, self._gathered = self._gathered, []
        if len(calls) == 1:
            future, begin, args = calls[0]
            self._calls.put((future, _both_steps, (begin, args)))
        elif calls:
            self._group = {future for future, _, _ in calls}
            seconds = min(_SHORTEST_WAIT_SECONDS + len(calls) * _WAIT_SECONDS_A_CALL, _LONGEST_WAIT_SECONDS)
            self._calls.put(steps := _Steps(deque(calls), deque()))
            self._timer = calls[0][0].get_loop().call_later(seconds, self._stop_waiting, steps)

    def _stop_waiting(self, steps: _Steps) -> None:
        """The thread that begins the calls may be stuck in one of them."""
        self._group = set()
        for call in _taken_from(steps.to_finish):
            self._calls.put(call)
        for future, begin, args in _taken_from(steps.to_begin):
            self._calls.put((future, _both_steps, (begin, args)))
        self._answer()

    def _serve(self) -> None:
        while self._do(self._calls.get()):
            pass

    def _do(self, call: _Call | _Steps | None) -> bool:
        """This is a method of its own so that an idle thread holds on to nothing of its last call."""
        if isinstance(call, _Steps):
            self._begin_all(call)
        elif call:
            future, work, args = call
            try:
                result = work(*args)
            except BaseException as error:
                self._report(future, None, error)
            else:
                self._report(future, result, None)
        return call is not None

    def _begin_all(self, steps: _Steps) -> None:
        for future, begin, args in _taken_from(steps.to_begin):
            try:
                steps.to_finish.append((future, begin(*args), ()))
            except BaseException as error:
                self._report(future, None, error)
        for call in _taken_from(steps.to_finish):
            self._calls.put(call)

    def _report(self, future: "asyncio.Future[Any]", result: Any, error: BaseException | None) -> None:
        self._done.append((future, result, self._translate(error) if isinstance(error, OSError) else error))
        waits_for_others = False
        if future in (group := self._group):
            group.discard(future)
            waits_for_others = bool(group)
        if not (waits_for_others or self._waking):
            self._waking = True
            future.get_loop().call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._waking = False  # Cleared first, so that any later result is seen below or wakes us again.
        while self._done:
            future, result, error = self._done.popleft()
            self._unanswered -= 1
            if future.done():
                continue
            if error:
                future.set_exception(error)
            else:
                future.set_result(result)
        if self._timer and not self._group:
            self._timer.cancel()
            self._timer = None
            self._hand_over()


def _taken_from(calls: deque[_Call]) -> Iterator[_Call]:
    with suppress(IndexError):
        while True:
            yield calls.popleft()


def _both_steps(begin: Callable[..., Callable[[], T]], args: tuple[Any, ...]) -> T:
    return begin(*args)()


async def iterate_in_thread(
    items: Generator[T, None, None],
    size_of: Callable[[T], int],
    run: Callable[[Callable[[], list[T]]], Awaitable[list[T]]] = asyncio.to_thread,
) -> AsyncGenerator[T, None]:
    """Stream a blocking generator. If it fails, the items before the failure still arrive."""
    busy = threading.Lock()  # A cancelled step may still be running when the generator is closed.
    failure: Exception | None = None

    def step() -> list[T]:
        nonlocal failure
        taken, size = [], 0
        with busy:
            if failure:
                raise failure
            try:
                for item in items:
                    taken.append(item)
                    if (size := size + size_of(item)) >= _STEP_BYTES:
                        break
            except Exception as error:
                if not taken:
                    raise
                failure = error
        return taken

    try:
        while failure or inspect.getgeneratorstate(items) != inspect.GEN_CLOSED:
            for item in await run(step):
                yield item
    finally:
        with busy:
            items.close()
