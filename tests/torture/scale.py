"""The same tests run small with the suite, and long under `make torture`."""

import os


def sized(quick, long):
    return long if os.environ.get("TORTURE") else quick
