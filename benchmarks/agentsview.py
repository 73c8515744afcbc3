"""agentsview, another archive of agents' transcripts. It runs with a scratch home and no network."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus import Json
from benchmarks.servers import ROOT

_ONLY_LOOPBACK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def why_not_isolated() -> str | None:
    if not shutil.which("unshare"):
        return "there is no `unshare` command"
    tried = subprocess.run([*_ONLY_LOOPBACK, "true"], capture_output=True, text=True)
    return tried.stderr.strip() if tried.returncode else None


@dataclass
class Agentsview:
    program: Path

    def sync(self, home: Path, data: Path) -> None:
        """Import what is new in a home. It can be searched as soon as this returns."""
        self._run(home, data, self.program, "sync")

    def get(self, home: Path, data: Path, paths: list[str]) -> list[tuple[float, Json]]:
        """Start its server, and return the milliseconds and the answer of a call to each path of its API."""
        printed = self._run(home, data, sys.executable, "-m", "benchmarks.agentsview_calls", self.program, *paths)
        return list(json.loads(printed))

    def sessions(self, data: Path) -> int:
        with closing(sqlite3.connect(data / "sessions.db")) as db:
            return int(db.execute("SELECT count(*) FROM sessions").fetchone()[0])

    def _run(self, home: Path, data: Path, *command: str | Path) -> bytes:
        env = {"PATH": os.environ["PATH"], "HOME": str(home)}
        env |= {"AGENTSVIEW_DATA_DIR": str(data), "AGENTSVIEW_NO_DAEMON": "1"}
        return subprocess.run([*_ONLY_LOOPBACK, *command], cwd=ROOT, env=env, check=True, capture_output=True).stdout
