"""The benchmark of the commands runs, and gets right answers, at a tiny scale."""

import pytest

pytest.importorskip("psutil")

from benchmarks import commands
from benchmarks.run import Run
from benchmarks.servers import PROGRAM


def test_each_command_is_compared_with_and_without_a_gateway(tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "_CALLS", 1)
    commands.start_to_exit(run := Run(tmp_path, 0.001, None, runs=1, earlier=PROGRAM))
    assert [row.work for row in run.rows if "a pipe" in row.work and row.ratios()] == [
        f"`sessiongate {command}` to a pipe, 2 sessions, {gateway} running"
        for gateway in ("no gateway", "a gateway")
        for command in ("list", "search")
    ]
