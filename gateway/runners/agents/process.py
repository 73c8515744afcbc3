"""One running agent: its process, and a connection to it that notices when it crashes or hangs."""

import asyncio
import json
import subprocess
import sys
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any, Self, TypeVar, cast

import acp
from acp.connection import StreamEvent

from gateway.runners.agents import supervisor
from gateway.runners.turn import TurnFailure
from persistence.schema.shapes import Object

T = TypeVar("T")

_STDERR_BYTES = 1000  # This much of the end of its stderr goes into the reason for a failure.
_POLL_SECONDS = 1
_AUTHENTICATION_REQUIRED = -32000


class AgentError(TurnFailure):
    """The agent answered a request with an error, or refused it, and still runs."""


class AgentProcess:
    def __init__(self, name: str, process: asyncio.subprocess.Process, client: object) -> None:
        self._name, self._process = name, process
        self.connection = acp.connect_to_agent(
            cast(acp.Client, client), process.stdin, process.stdout, observers=[self._observe]
        )
        self.last_result: Object = {}  # as it was sent, with the fields that the SDK does not know
        self._questions = 0
        self._active_at = monotonic()
        self._stderr = b""
        self._ended = asyncio.ensure_future(self._wait())

    @classmethod
    async def start(cls, name: str, command: Sequence[str], cwd: str, env: dict[str, str], client: object) -> Self:
        """`client` has the methods that the agent may call."""
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", supervisor.__file__, *command),
                cwd=cwd,
                env=env,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                # Ctrl-C is meant for the gateway, which then ends the agent. The second is the way on Windows.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise TurnFailure(f"The agent {name!r} could not be started: {error}") from None
        return cls(name, process, client)

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    @contextmanager
    def asking(self) -> Iterator[None]:
        """While the agent waits for a person, its silence is no hang."""
        self._questions += 1
        try:
            yield
        finally:
            self._questions -= 1
            self._active_at = monotonic()

    async def end(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        await asyncio.wait([self._ended], timeout=2 * supervisor.GRACE_SECONDS)
        with suppress(ConnectionError):
            await self.connection.close()

    async def result_of(self, request: Awaitable[T], silence_seconds: float) -> T:
        """Wait for an answer, for as long as the agent runs and is not silent for too long."""
        answer = asyncio.ensure_future(request)
        self._active_at = monotonic()
        try:
            while not (answer.done() or self._ended.done()):
                left = silence_seconds if self._questions else self._active_at + silence_seconds - monotonic()
                if left <= 0:
                    raise TurnFailure(self._with_stderr(f"timed out: it sent nothing for {silence_seconds:g} s"))
                await asyncio.wait([answer, self._ended], timeout=left, return_when=asyncio.FIRST_COMPLETED)
            if answer.done() and not isinstance(answer.exception(), ConnectionError):
                return answer.result()
            await self.end()
            raise TurnFailure(self._with_stderr(f"exited with status {self._process.returncode}"))
        except acp.RequestError as error:
            advice = ". Log in to it with its own command first." if error.code == _AUTHENTICATION_REQUIRED else ""
            detail = f" ({json.dumps(error.data, ensure_ascii=False)})" if error.data else ""
            raise AgentError(f"The agent {self._name!r} answered with an error: {error}{detail}{advice}") from None
        except ValueError as error:  # This is how the SDK refuses an answer of the wrong shape.
            raise TurnFailure(f"The agent {self._name!r} broke the protocol: {error}") from None
        finally:
            answer.cancel()

    def _observe(self, event: StreamEvent) -> None:
        message: dict[str, Any] = event.message
        if "error" not in message:  # The SDK answers each line that is not JSON with an error.
            self._active_at = monotonic()
        if event.direction == "incoming" and isinstance(message.get("result"), dict):
            self.last_result = message["result"]

    async def _wait(self) -> None:
        """A command that outlives the agent keeps its pipes open, so the end of the process is looked for too."""
        closed = asyncio.ensure_future(self._wait_for_pipes())
        while not self.has_ended:
            await asyncio.wait([closed], timeout=_POLL_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(closed, _POLL_SECONDS)

    async def _wait_for_pipes(self) -> None:
        assert self._process.stderr
        while data := await self._process.stderr.read(2**16):
            self._stderr = (self._stderr + data)[-_STDERR_BYTES:]
        await self._process.wait()

    def _with_stderr(self, what_happened: str) -> str:
        said = self._stderr.decode(errors="replace").strip()
        return f"The agent {self._name!r} {what_happened}" + (f". Its last output was:\n{said}" if said else "")
