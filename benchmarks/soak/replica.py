"""A replica as a real process."""

import asyncio
from pathlib import Path

import aiohttp
import orjson

from benchmarks.corpus import WrongAnswer
from benchmarks.servers import TOKEN, environment, megabytes_of
from benchmarks.soak.wire import SECRET, Address

_STOP_SECONDS = 60


class Replica:
    _process: asyncio.subprocess.Process | None = None  # while it should be running

    def __init__(self, name: str, program: Path, database: str, logs: Path, *, own_code: bool) -> None:
        """Another release must not find this checkout through PYTHONPATH."""
        self.name, self._log = name, logs / f"{name.replace(' ', '-')}.log"
        self._command = [str(program), "serve", "--database", database, "--port", "0", "--json", "--exit-with-stdin"]
        self._env = {name: value for name, value in environment().items() if own_code or name != "PYTHONPATH"}
        self._env |= {"SESSIONGATE_TOKEN": TOKEN, "SESSIONGATE_JWT_SECRET": SECRET}

    async def start(self, http: aiohttp.ClientSession) -> Address:
        pipe = asyncio.subprocess.PIPE
        with self._log.open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                *self._command, env=self._env, stdin=pipe, stdout=pipe, stderr=log
            )
        assert process.stdout
        if not (ready := await process.stdout.readline()):
            code, last_line = await process.wait(), self._log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            raise WrongAnswer(f"{self.name} exited with {code} before it listened: {last_line}")
        self._process = process
        return Address(http, orjson.loads(ready)["url"], self.name)

    async def stop(self) -> None:
        """Closing its stdin shuts it down in good order, on Windows too."""
        if process := self._process:
            self._process = None
            assert process.stdin
            process.stdin.close()
            try:
                await asyncio.wait_for(process.wait(), _STOP_SECONDS)
            except TimeoutError:
                process.kill()
                raise WrongAnswer(f"{self.name} did not stop in {_STOP_SECONDS} s") from None

    def check_alive(self) -> None:
        """The other replica would hide a crash, by taking all the calls."""
        if self._process and self._process.returncode is not None:
            raise WrongAnswer(f"{self.name} exited by itself, with {self._process.returncode}")

    def megabytes(self) -> float:
        assert self._process
        return megabytes_of(self._process.pid, peak=False)
