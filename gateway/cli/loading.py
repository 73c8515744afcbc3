"""Importing much code at once, which is most of what a short command does."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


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
