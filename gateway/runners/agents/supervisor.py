"""A small program that runs an agent, and ends it with all that it started.

The gateway cannot do that itself when it is killed. But this program's stdin then closes, on every system, just as it
does when the gateway ends the agent on purpose.
"""

import ctypes
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO

import psutil

GRACE_SECONDS = 2  # in which an agent can save its session after its stdin has closed
_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    if sys.platform == "linux":
        # Agents detach their commands. With this, one whose parent has ended becomes our child, and can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: _kill(_descendants()))
    agent = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE)
    # The queue lets the end of our stdin be seen even while the agent has stopped reading.
    unsent = queue.SimpleQueue[bytes]()
    started: list[psutil.Process] = []
    threading.Thread(target=_read, args=(unsent, started), daemon=True).start()
    threading.Thread(target=_write, args=(unsent, agent.stdin), daemon=True).start()
    status = _wait(agent)
    _kill(started)
    while left := _descendants():  # One may start another while they are being killed.
        _kill(left)
        if psutil.wait_procs(left, GRACE_SECONDS)[1]:  # These belong to another user, as after sudo.
            break
    os._exit(status if status >= 0 else 128 - status)


def _read(unsent: queue.SimpleQueue[bytes], started: list[psutil.Process]) -> None:
    with suppress(OSError):
        while data := os.read(0, 2**16):
            unsent.put(data)
    started += _descendants()  # On other systems than Linux, they cannot be found once the agent has ended.
    unsent.put(b"")
    time.sleep(GRACE_SECONDS)
    _kill(_descendants())


def _write(unsent: queue.SimpleQueue[bytes], stdin: IO[bytes]) -> None:
    with suppress(OSError), stdin:
        while data := unsent.get():
            stdin.write(data)
            stdin.flush()


def _wait(agent: subprocess.Popen[bytes]) -> int:
    if sys.platform != "linux":
        return agent.wait()
    while True:  # The children that we adopt must be waited for too, or they would seem to run on.
        pid, status = os.wait()
        if pid == agent.pid:
            return os.waitstatus_to_exitcode(status)


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    main()
