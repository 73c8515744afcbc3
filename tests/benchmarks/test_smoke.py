"""The benchmarks still run, and still get right answers, at a tiny scale."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("psutil")


@pytest.mark.parametrize(
    ("sections", "rows"),
    [
        ("growth,rebuild", ["First page of 50, 100 sessions", "Search 1,000 messages, rare word", "allocated blocks"]),
        ("replace,subscribers", ["`history.replace` of 10 messages", "none of 40 lost"]),
    ],
)
def test_a_tiny_run_prints_its_table(tmp_path, sections, rows):
    command = [sys.executable, "-m", "benchmarks", "--scale", "0.001", "--work", tmp_path, "--only", sections]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [row for row in rows if row not in done.stdout] == []
