"""What the heavy user does. Each function is given that user and the run's scale, and checks the answers it gets."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TypeVar

import orjson
import zstandard

from benchmarks import corpus
from benchmarks.bystander.users import Overloaded, SlowSocket, User, request, result_of
from benchmarks.corpus import Json, check
from persistence.schema.sizes import MAX_EVENT_BYTES

T = TypeVar("T")

MB, MIB = 10**6, 2**20
_MESSAGE_BYTES = 10_000
_MESSAGES_A_CALL = 200
_STALL_SECONDS = 8


def long_key(user: User, scale: float) -> None:
    sent = _said("m", "hello") | {"meta": {"k" * _sized(8 * MIB, scale): list(range(_sized(4000, scale)))}}
    user.call("session.create", sessionId="s")
    user.call("history.append", sessionId="s", messages=[sent])
    check("the message", user.newest("s"), [sent])


def tool_calls(user: User, scale: float) -> None:
    ids = [f"call{number}" for number in range(_sized(16_000, scale))]
    calls = [{"type": "tool-call", "id": id, "name": "read", "arguments": "{}"} for id in ids]
    message = {"id": "calls", "role": "assistant", "content": calls}
    user.call("session.create", sessionId="s")
    events = [{"type": "turn/start", "data": {}}, {"type": "assistant/message", "data": {"message": message}}]
    user.call("session.append", sessionId="s", events=[event | {"turn": 1} for event in events])
    check("the last seq", user.call("session.stop", sessionId="s")["seq"], len(ids) + 2)
    check("the last result", user.newest("s")[0]["content"][0]["callId"], ids[-1])


def long_line(user: User, scale: float) -> None:
    mebibytes = _sized(500, scale)
    header = {"type": "session", "version": 1, "id": "s", "createdAt": 1, "logId": "log"}
    log = zstandard.ZstdCompressor(write_checksum=True).compress(orjson.dumps(header) + b"\n")
    opening = b'{"type":"x-note","seq":0,"time":1,"ignorable":true,"data":{"text":"'
    packer = zstandard.ZstdCompressor(write_checksum=True).compressobj()
    log += b"".join([*map(packer.compress, [opening, *[b"a" * MIB] * mebibytes, b'"}}\n']), packer.flush()])
    check("the status", user.post("/import", log)[0], 200 if mebibytes * MIB < MAX_EVENT_BYTES else 400)


def high_versions(user: User, scale: float) -> None:
    """Version 1,000,000 is refused, so the highest that so small a file may have is imported after it."""

    def upload(version: int, number: int) -> None:
        id, message = f"s{version}-{number}", _said("m", "")
        session, item = {"sessionId": id, "createdAt": 1, "updatedAt": 1}, {"message": message, "version": version}
        document = {"format": "sessiongate", "version": 1, "session": session, "messages": [item]}
        if user.post("/import", orjson.dumps(document))[0] == 200:
            check("the message", user.newest(id), [message])
            check("its version", user.call("history.page", sessionId=id)["items"][0]["version"], version)
        else:
            check(f"whether version {version} may be refused", version > 50_000, True)

    for version in (1_000_000, 50_000):
        _at_once(partial(upload, _sized(version, scale)), range(4))


def fill(megabytes: int, user: User, scale: float) -> None:
    """Not timed: a session `s` of this size, and a session `tiny`."""
    user.call("session.create", sessionId="s")
    messages = _history(megabytes, scale)
    for start in range(0, len(messages), _MESSAGES_A_CALL):
        user.call("history.append", sessionId="s", messages=messages[start : start + _MESSAGES_A_CALL])
    user.call("session.create", sessionId="tiny")
    user.call("history.append", sessionId="tiny", messages=[_said("m", "hello")])
    user.drain()


def context(megabytes: int, user: User, scale: float) -> None:
    check("the context", user.call("history.context", sessionId="s")["messages"], _history(megabytes, scale))


def unread_contexts(megabytes: int, user: User, scale: float) -> None:
    expected = _history(megabytes, scale)

    def read(socket: SlowSocket) -> None:
        with suppress(ConnectionError):  # The gateway may drop a client that stalls, or refuse it more.
            for _ in range(8):
                with suppress(Overloaded):
                    check("a context", result_of(socket.receive())["messages"], expected)

    with _sockets(user, 4) as sockets:
        for socket in sockets * 8:
            socket.send(request("history.context", sessionId="s"))
        time.sleep(_STALL_SECONDS * min(1, scale))
        _at_once(read, sockets)
    context(megabytes, user, scale)


def stalled_subscribers(user: User, scale: float) -> None:
    messages = _history(20, scale)
    user.call("session.create", sessionId="s")
    seq = user.call("history.append", sessionId="s", messages=[_said("m", "hello")])["seq"]

    def read(socket: SlowSocket) -> None:
        with suppress(ConnectionError):  # The gateway may drop a client that stalls.
            check("the event", socket.receive()["params"]["events"][0]["data"]["messages"], messages)

    with _sockets(user, 30) as sockets:
        for socket in sockets:
            socket.send(request("session.subscribe", sessionId="s", afterSeq=seq))
            result_of(socket.receive())
        user.call("history.replace", sessionId="s", messages=messages)
        time.sleep(_STALL_SECONDS * min(1, scale))
        _at_once(read, sockets)
    check("the last message", user.newest("s"), messages[-1:])


def summarise(user: User, scale: float) -> None:
    summary = [_said("summary", "It was long.")]
    user.call("history.replace", sessionId="s", messages=summary)
    check("the history", user.newest("s", 2), summary)


def purge(user: User, scale: float) -> None:
    check("the purge", user.call("session.delete", sessionId="tiny", purge=True), {"purged": True})
    check("the sessions", [row["sessionId"] for row in user.call("session.list")["items"]], ["s"])


def reindex(user: User, scale: float) -> None:
    before = user.newest("s", 5)
    user.call("gateway.reindex")
    user.drain()
    check("the last messages", user.newest("s", 5), before)


def slow_messages(user: User, scale: float) -> None:
    sent = _said("m", "." * _sized(6 * MIB, scale))

    def send(session: str) -> None:
        user.call("session.create", sessionId=session)
        with closing(SlowSocket(user)) as socket:
            text = request("history.append", sessionId=session, messages=[sent])
            socket.send(text, seconds=_STALL_SECONDS * min(1, scale), pieces=24)
            result_of(socket.receive())
        check("the message", user.newest(session), [sent])

    _at_once(send, ["a", "b"])


def large_meta(user: User, scale: float) -> None:
    for number in range(20):
        meta = {"notes": random.Random(number).randbytes(_sized(10 * MIB, scale)).hex()}
        user.call("session.create", sessionId=f"s{number}")
        user.call("session.update", sessionId=f"s{number}", meta=meta)
        check("the meta", user.call("session.peek", sessionId=f"s{number}")["session"]["meta"], meta)


def store_outputs(user: User, scale: float) -> None:
    """Not timed: tool outputs whose last word is the one that is searched for."""
    user.call("session.create", sessionId="s")
    for number in range(100):
        output = [{"type": "text", "text": f"✓ {_words(number, _sized(100_000, scale))} needle"}]
        content = [{"type": "tool-result", "callId": "call", "content": output}]
        user.call("history.append", sessionId="s", messages=[{"role": "tool", "content": content}])
    user.drain()


def searches(user: User, scale: float) -> None:
    def search(_: int) -> None:
        hits = user.call("session.search", query="needle", limit=100)["items"]
        check("the marked words", [hit["snippet"][slice(*hit["matches"][0])] for hit in hits], ["needle"] * 100)

    _at_once(search, range(20))


def long_markdown(user: User, scale: float) -> None:
    text = "Some *text* with `code` and [a link](https://example.com).\n\n" * _sized(8000, scale) + "The end"

    def render(_: int) -> None:
        (html,) = user.call("markdown.render", texts=[text])["html"]
        # A text whose turn comes too late is promised only as plain text.
        check("whether the HTML is whole", html.endswith(("<p>The end</p>\n", "The end</pre>\n")), True)

    _at_once(render, range(8))


def _sized(size: int, scale: float) -> int:
    return max(1, round(size * scale))


def _said(id: str, text: str) -> Json:
    return {"id": id, "role": "user", "content": [{"type": "text", "text": text}]}


def _words(seed: int, length: int) -> str:
    rng, text = random.Random(seed), ""
    while len(text) < length:
        text += corpus.text_of(corpus.message(rng, "assistant")) + "\n"
    return text[:length]


def _history(megabytes: int, scale: float) -> list[Json]:
    """A hundred texts are used again and again, so that making them takes little of the cores."""
    texts = [_words(seed, _MESSAGE_BYTES) for seed in range(100)]
    numbers = range(_sized(megabytes * MB // _MESSAGE_BYTES, scale))
    return [_said(f"m{number}", f"{number} {texts[number % len(texts)]}") for number in numbers]


def _at_once(work: Callable[[T], None], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(32) as threads:
        list(threads.map(work, items))


@contextmanager
def _sockets(user: User, number: int) -> Iterator[list[SlowSocket]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(SlowSocket(user))) for _ in range(number)]
