"""Seeded home folders with the transcripts of Claude Code and Codex. A session has about 150 messages and 250 kB."""

import os
import random
import shutil
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import orjson

from benchmarks import corpus
from benchmarks.corpus import Json

INPUT_TOKENS = 12_900  # of each of Claude Code's replies. Codex's have no usage.

_TURNS, _CALLS_A_TURN = 12, (3, 8)
_PROSE, _OUTPUT = (60, 500), (200, 3600)  # The fewest and the most characters.
_CODE = ("def {}({}, {}):", '    {} = {}.get("{}")', "    if {} in {}:  # {}", "        return [{}, {}, {}]")


@cache
def _texts() -> tuple[str, str]:
    """Prose and code, from which each text is cut, because making each afresh would take longer than importing it."""
    rng = random.Random(0)
    code = (rng.choice(_CODE).format(*rng.choices(corpus.WORDS, k=3)) for _ in range(200_000))
    return " ".join(rng.choices(corpus.WORDS, k=500_000)), "\n".join(code)


class _Session:
    def __init__(self, number: int) -> None:
        self.number, self._rng = number, random.Random(number)
        header = corpus.header(number)
        self.id, self.cwd, self.seconds = self._uuid(), header["cwd"], header["createdAt"] // 1000

    def turns(self, count: int) -> Iterator[Json]:
        prose, code = _texts()
        for turn in range(count):
            yield from self.prompt(self._cut(prose, _PROSE) + ("" if turn else f" {corpus.rare_word(self.number)}"))
            for _ in range(self._rng.randint(*_CALLS_A_TURN)):
                command = f"grep -n {self._rng.choice(corpus.WORDS)} src/main.py"
                yield from self.reply(self._cut(prose, _PROSE), (command, self._cut(code, _OUTPUT)))
            yield from self.reply(self._cut(prose, _PROSE), None)

    def prompt(self, text: str) -> Iterator[Json]:
        raise NotImplementedError

    def reply(self, text: str, command_and_output: tuple[str, str] | None) -> Iterator[Json]:
        raise NotImplementedError

    def _cut(self, text: str, lengths: tuple[int, int]) -> str:
        start = text.index(" ", self._rng.randrange(len(text) - 2 * lengths[1]))
        return text[start : text.index(" ", start + self._rng.randint(*lengths))].strip()

    def _uuid(self) -> str:
        return str(uuid.UUID(int=self._rng.getrandbits(128), version=4))

    def _timestamp(self) -> str:
        self.seconds += 1
        return datetime.fromtimestamp(self.seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


class ClaudeCode(_Session):
    last_uuid: str | None = None

    def path(self, home: Path) -> Path:
        return Path(home, ".claude", "projects", self.cwd.replace("/", "-"), f"{self.id}.jsonl")

    def prompt(self, text: str) -> Iterator[Json]:
        yield self._line("user", {"content": text})

    def reply(self, text: str, command_and_output: tuple[str, str] | None) -> Iterator[Json]:
        usage = {"input_tokens": 900, "cache_read_input_tokens": INPUT_TOKENS - 900, "output_tokens": len(text) // 4}
        reply = {"id": f"msg_{self._uuid()}", "type": "message", "model": "a-model", "usage": usage}
        ending = "tool_use" if command_and_output else "end_turn"
        yield self._line("assistant", reply | {"content": [{"type": "text", "text": text}], "stop_reason": ending})
        if command_and_output:
            (command, output), id = command_and_output, f"toolu_{self._uuid()}"
            call = {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}
            yield self._line("assistant", reply | {"content": [call], "stop_reason": ending})
            yield self._line("user", {"content": [{"type": "tool_result", "tool_use_id": id, "content": output}]})

    def _line(self, role: str, message: Json) -> Json:
        parent, self.last_uuid = self.last_uuid, self._uuid()
        place = {"parentUuid": parent, "isSidechain": False, "cwd": self.cwd, "sessionId": self.id, "version": "2.1.0"}
        said = {"type": role, "message": {"role": role, **message}}
        return place | said | {"uuid": self.last_uuid, "timestamp": self._timestamp()}


class Codex(_Session):
    def path(self, home: Path) -> Path:
        began = datetime.fromtimestamp(self.seconds, UTC)
        return home / f".codex/sessions/{began:%Y/%m/%d}/rollout-{began:%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"

    def turns(self, count: int) -> Iterator[Json]:
        meta = {"id": self.id, "timestamp": self._timestamp(), "cwd": self.cwd, "source": "cli"}
        yield self._line("session_meta", **meta, originator="codex_cli_rs", cli_version="0.120.0")
        yield from super().turns(count)

    def prompt(self, text: str) -> Iterator[Json]:
        yield self._line("turn_context", cwd=self.cwd, model="a-model")
        yield self._line("response_item", type="message", role="user", content=[{"type": "input_text", "text": text}])
        yield self._line("event_msg", type="user_message", message=text)

    def reply(self, text: str, command_and_output: tuple[str, str] | None) -> Iterator[Json]:
        content = [{"type": "output_text", "text": text}]
        yield self._line("response_item", type="message", role="assistant", content=content)
        yield self._line("event_msg", type="agent_message", message=text)
        if command_and_output:
            (command, output), id = command_and_output, f"call_{self._uuid()}"
            arguments = orjson.dumps({"cmd": command}).decode()
            yield self._line("response_item", type="function_call", name="shell", arguments=arguments, call_id=id)
            yield self._line("response_item", type="function_call_output", call_id=id, output=output)

    def _line(self, kind: str, **payload: object) -> Json:
        return {"timestamp": self._timestamp(), "type": kind, "payload": payload}


def append(path: Path, lines: Iterable[Json]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.writelines(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines)


def of_many(work: Path, sessions: int) -> Path:
    """Half of the sessions are each tool's. The folder is kept between runs."""
    home = work / f"home-{sessions}"
    if not (home / "finished").exists():
        shutil.rmtree(home, ignore_errors=True)
        for number in range(sessions):
            session = Codex(number) if number % 2 else ClaudeCode(number)
            append(path := session.path(home), session.turns(_TURNS))
            os.utime(path, (session.seconds, session.seconds))
        (home / "finished").touch()
    return home


def with_one_long(home: Path, size: int) -> ClaudeCode:
    """Write a transcript of at least so many bytes. Returns its session, which can go on from there."""
    session = ClaudeCode(0)
    while not (path := session.path(home)).exists() or path.stat().st_size < size:
        append(path, session.turns(_TURNS))
    return session
