"""Python's own work in loading code and unloading it, which is most of what a short command does."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def loading_code() -> Iterator[None]:
    """Keeps the garbage collector away from what is imported inside. That is many objects, and they all stay."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:  # Freezing keeps garbage too, so a long process must not do it again and again.
            gc.freeze()
        gc.enable()


@contextmanager
def exiting_quickly() -> Iterator[None]:
    """After a `sys.exit` inside, the process ends without taking its modules apart one by one.

    Threads are still waited for, and whatever was registered with `atexit` inside still runs.
    """
    status: object = None

    @atexit.register  # The first to be registered runs last.
    def leave() -> None:
        if isinstance(status, int):
            with suppress(OSError, ValueError):  # The usual exit then reports that output was lost.
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    stream.flush()
                os._exit(status)

    try:
        yield
    except SystemExit as request:
        status = request.code
        raise
