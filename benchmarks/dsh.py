"""DeepSeek Harness: its host over HTTP, and its storage library through dsh.mjs."""

import os
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from benchmarks import corpus
from benchmarks.corpus import Json, Shape, WrongAnswer
from benchmarks.servers import Server

_NO_WEB = [{"id": "web-search-deepseek", "disabled": True}]
_SEARCH = [{"id": "session-query-sqlite", "config": {"path": ":memory:", "openAt": "first-search"}}]


class Host(Server):
    def call(self, method: str, **payload: Any) -> Any:
        request = {"type": "client-request", "rpcId": str(uuid.uuid4()), "method": method, "payload": payload}
        result = self.post(f"/api/{method}", request)["result"]
        if result.get("error"):
            raise WrongAnswer(f"dsh {method}: {result['error']}")
        return result["value"]

    def wait_until_ready(self) -> None:
        """Poll, because dsh prints its address before its routes are in place."""
        while True:
            try:
                self.call("host.describe")
                return
            except WrongAnswer:
                if self.since_launch() > 120_000:
                    self.__exit__()
                    raise
                time.sleep(0.01)


@dataclass
class Dsh:
    folder: Path
    node: str
    work: Path

    def library(self, action: str, target: Path, sessions: Iterable[Json]) -> bytes:
        # The script is passed as text, so that Node resolves its imports from the working directory.
        source = Path(__file__).with_suffix(".mjs").read_text("utf-8")
        command = [self.node, "--input-type=module", "--eval", source, action, str(target)]
        given = orjson.dumps(list(sessions))
        return subprocess.run(command, cwd=self.folder / "lib", input=given, stdout=subprocess.PIPE, check=True).stdout

    def home(self, shape: Shape) -> Path:
        home = self.work / f"dsh-{shape}"
        if not (home / "finished").exists():
            shutil.rmtree(home, ignore_errors=True)
            (home / ".dsh" / "storages").mkdir(parents=True)
            sessions = (
                {"header": corpus.header(n), "title": corpus.title(n), "turns": list(corpus.turns(n, shape.messages))}
                for n in range(shape.sessions)
            )
            (home / "projections.json").write_bytes(self.library("generate", home / ".dsh" / "sessions", sessions))
            with self._launch(home, search=False):  # The first start ever also sets up a profile.
                (home / "finished").touch()
        return home

    def start(self, shape: Shape, *, cache: bool = True, search: bool = False) -> Host:
        home = self.home(shape)
        projections = home / ".dsh" / "storages" / "session_projcache.json"
        projections.unlink(missing_ok=True)
        if cache:
            shutil.copyfile(home / "projections.json", projections)
        return self._launch(home, search=search)

    def _launch(self, home: Path, *, search: bool) -> Host:
        (home / ".dsh" / "cordis.patch.yml").write_bytes(orjson.dumps(_NO_WEB + _SEARCH if search else _NO_WEB))
        # No model key is passed on, so it calls no model.
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "DSH_HOME": str(home / ".dsh")}
        program = self.folder / "host/node_modules/@deepseek-ai/dsh/lib/bin.js"
        flags = ["--no-open", "--host", "127.0.0.1", "--port", "0"]
        host = Host([self.node, program, "web", *flags], home, env | {"DSH_TELEMETRY_DISABLED": "1"})
        host.wait_until_ready()
        return host
