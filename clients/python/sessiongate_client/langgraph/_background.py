"""The event loop on which all savers work.

A client belongs to the loop that first uses it, but a graph may be called with no loop, from several, or synchronously
from inside one. So savers share a loop in a thread of its own, and call the gateway through twins of their clients.
"""

import asyncio
import atexit
import os
import threading
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from .._client import Client

_Result = TypeVar("_Result")
_CLOSING_SECONDS = 5


class Background:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._twins: dict[int, Client] = {}
        self._making_twin = threading.Lock()
        threading.Thread(target=self._loop.run_forever, name="sessiongate", daemon=True).start()

    def submit(self, work: Coroutine[Any, Any, _Result]) -> Future[_Result]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def twin_of(self, client: Client) -> Client:
        """Clients that share their connections, as those from `as_owner` do, get twins that share theirs."""
        link = client._link
        with self._making_twin:
            if (key := id(link.http)) not in self._twins:
                self._twins[key] = client._with_own_connections()
                weakref.finalize(link.http, self._close_twin, key).atexit = False
        return self._twins[key].as_owner(link.owner)

    def close(self) -> None:
        wait([self.submit(twin.close()) for twin in list(self._twins.values())], _CLOSING_SECONDS)

    def _close_twin(self, key: int) -> None:
        self.submit(self._twins.pop(key).close())


_by_process: dict[int, Background] = {}  # A forked process inherits the loop, but not the thread that runs it.
_starting = threading.Lock()


def background() -> Background:
    with _starting:
        if os.getpid() not in _by_process:
            _by_process[os.getpid()] = Background()
    return _by_process[os.getpid()]


@atexit.register
def _close() -> None:
    if running := _by_process.get(os.getpid()):
        running.close()
