"""One user's agent, which fills one session after another and reads back what it wrote from the other replica."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import orjson

from benchmarks import corpus
from benchmarks.corpus import Json, WrongAnswer
from benchmarks.soak.checks import Checker, link_to
from benchmarks.soak.ledger import Session, id_at
from benchmarks.soak.proxy import Proxy
from benchmarks.soak.subscriber import Subscriber
from benchmarks.soak.waits import WRITE, Waits
from benchmarks.soak.wire import Address

_COMMON = "soak"
_SESSIONS_IN_A_WORKSPACE = 20


@dataclass
class Load:
    """What the writers share."""

    proxy: Proxy
    interval: float  # seconds between one writer's writes
    waits: Waits = field(default_factory=Waits)
    uploading: bool = False
    ending: bool = False


class Writer:
    def __init__(self, load: Load, owner: str, number: int) -> None:
        self._load, self._owner, self._number, self._rng = load, owner, number, random.Random(number)
        self._side = number
        self._turn = 0
        self._due = time.monotonic() + self._rng.uniform(0, load.interval)
        self.sessions: list[Session] = []

    async def run(self) -> None:
        rng = self._rng
        while not self._load.ending:
            session = await self.create()
            async with Subscriber(session).following(self._load.proxy, self._number + 1, self._load.waits):
                await self.append(session)
                for _ in range(rng.randint(2, 20)):
                    if self._load.ending:
                        break
                    await rng.choices([self.stream, self.append, self.edit, self.attach], [4, 3, 2, 1])[0](session)
                    await self._read_back(session)
                    # With no sticky routing, a session's writes sometimes reach the other replica.
                    self._side = self._number + (rng.random() < 0.15)

    async def create(self) -> Session:
        session = Session(self._owner, f"{self._owner}w{self._number}s{len(self.sessions)}")
        self.sessions.append(session)
        self._turn, params = 0, {"sessionId": session.id, "cwd": self._workspace()}
        await self._paced(f"creating {session}", lambda to: to.post(self._owner, "session.create", params))
        return session

    async def stream(self, session: Session) -> None:
        prompt, reply = self._exchange(session)
        start, asked, answered, end = self._next_turn(prompt, reply)
        await self._send(session, [start, asked])
        words = reply["content"][0]["text"].split(" ")
        for at in range(0, len(words), 2):
            data = {"messageId": reply["id"], "kind": "text", "text": " " * bool(at) + " ".join(words[at : at + 2])}
            await self._send(session, [{"type": "assistant/chunk", "turn": self._turn, "data": data}])
        await self._send(session, [answered, end])

    async def append(self, session: Session, *blocks: Json) -> None:
        prompt, reply = self._exchange(session)
        prompt["content"] += blocks
        events = self._next_turn(prompt, reply)
        await self._write(session, events, "history.append", messages=[prompt, reply])

    async def edit(self, session: Session) -> None:
        place = self._rng.randrange(len(session.messages))
        message = self._message(session, place, session.versions[place] + 1)
        events = [{"type": "message/upsert", "data": {"message": message}}]
        await self._write(session, events, "history.upsert", message=message)
        await self._checker().search_for_message(session, place)

    async def attach(self, session: Session) -> None:
        if not self._load.uploading:
            return
        content = self._rng.randbytes(int(2 ** self._rng.uniform(10, 19.5)))  # From 1 kB to several stored pieces
        answer = await self._paced(
            f"uploading to {session}", lambda to: to.request(self._owner, "POST", "/blobs", content)
        )
        if orjson.loads(answer)["url"] != (link := link_to(content)):
            raise WrongAnswer(f"the upload of {link} was answered with {answer!r}")
        session.attachments.append(link)
        await self.append(session, {"type": "file", "url": link, "mediaType": "application/octet-stream"})
        await self._checker().attachment(session, link)

    async def _read_back(self, session: Session) -> None:
        """Half of the reads are of an earlier session, which the replicas may no longer have in memory."""
        checker, rng = self._checker(), self._rng
        read = rng.choice([session, rng.choice(self.sessions)])
        await checker.history(read)
        await checker.search_for_message(read, rng.randrange(len(read.messages)))
        if rng.random() < 0.5:
            await checker.first_page(self._owner)
            await checker.search_for_common_word(self._owner, _COMMON)
        else:
            first = (len(self.sessions) - 1) // _SESSIONS_IN_A_WORKSPACE * _SESSIONS_IN_A_WORKSPACE
            await checker.listed(self.sessions[first:], cwd=self._workspace())

    def _checker(self) -> Checker:
        return Checker(self._load.proxy, self._side + 1)

    def _workspace(self) -> str:
        return f"/work/{self._number}/{(len(self.sessions) - 1) // _SESSIONS_IN_A_WORKSPACE}"

    def _exchange(self, session: Session) -> tuple[Json, Json]:
        return self._message(session, len(session.messages), 1), self._message(session, len(session.messages) + 1, 1)

    def _message(self, session: Session, place: int, version: int) -> Json:
        message = corpus.message(self._rng, ("user", "assistant")[place % 2], f" {_COMMON} {session.id}")
        message["content"][0]["text"] += f" {session.word(place, version)}"
        return message | {"id": id_at(place)}

    def _next_turn(self, prompt: Json, reply: Json) -> list[Json]:
        self._turn += 1
        return [
            {"type": "turn/start", "turn": self._turn, "data": {}},
            {"type": "user/message", "turn": self._turn, "data": {"message": prompt}},
            {"type": "assistant/message", "turn": self._turn, "data": {"message": reply}},
            {"type": "turn/end", "turn": self._turn, "data": {"status": "completed"}},
        ]

    async def _send(self, session: Session, events: list[Json]) -> None:
        await self._write(session, events, "session.append", events=events)

    async def _write(self, session: Session, stored: list[Json], method: str, **params: Any) -> None:
        """The events are noted first, because the subscriber may have them before the write is answered."""

        def attempt(address: Address) -> Awaitable[Any]:
            return (address.send if method == "session.append" else address.post)(self._owner, method, params)

        session.note(stored)
        params |= {"sessionId": session.id, "opId": f"until-{session.seq}"}
        answer = await self._paced(f"{method} to {session}", attempt)
        if answer["seq"] != session.seq:
            raise WrongAnswer(f"{method} to {session} ended at seq {answer['seq']}, and not at {session.seq}")

    async def _paced(self, what: str, attempt: Callable[[Address], Awaitable[Any]]) -> Any:
        """A writer that has been held up makes up for one second at most."""
        await asyncio.sleep(self._due - time.monotonic())
        self._due = max(self._due, time.monotonic() - 1) + self._load.interval
        with self._load.waits.timing(WRITE):
            return await self._load.proxy.persist(self._side, what, attempt)
