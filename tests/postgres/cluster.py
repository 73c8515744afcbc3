"""A PostgreSQL server of the tests' own, where one is installed."""

import os

import pytest

from benchmarks.cluster import find_programs, temporary_cluster


def running_cluster(primary=None):
    """With a `primary`, it is a standby of that."""
    if not (programs := find_programs()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's initdb was not found")
    return temporary_cluster(programs, primary)
