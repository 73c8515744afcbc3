"""A command's quick exit skips only the unloading of its code."""

import subprocess
import sys

import pytest

PROGRAM = """
import atexit, os, sys, threading
from gateway.cli.overhead import exiting_quickly

class Loaded:
    def __del__(self, write=os.write):
        write(1, b"unloaded ")

def after_the_main_thread():
    threading.main_thread().join()
    print("thread", end=" ")

loaded = Loaded()
sys.stdout = open(1, "w", closefd=False)  # It is buffered, whatever the environment says.
with exiting_quickly():
    atexit.register(print, "atexit", end=" ")
    threading.Thread(target=after_the_main_thread).start()
    %s
"""


@pytest.mark.parametrize(
    ("ending", "status", "printed"),
    [
        ("sys.exit(0)", 0, "thread atexit "),
        ("sys.exit(2)", 2, "thread atexit "),
        ("1 / 0", 1, "thread atexit unloaded "),
    ],
)
def test_the_status_and_all_output_come_through(ending, status, printed):
    done = subprocess.run([sys.executable, "-c", PROGRAM % ending], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, printed)
