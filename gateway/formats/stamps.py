"""Telling whether a file has changed, without reading it."""

import os
from pathlib import Path

Stamp = str


def stamp_of(path: Path | str) -> Stamp:
    """Empty if there is no such file."""
    try:
        return stamp_from(os.stat(path))
    except OSError:
        return ""


def stamp_from(status: os.stat_result) -> Stamp:
    # A program can set the time of modification back, but not the time of change.
    return f"{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"
