"""What the tests share: gateways to talk to, and short ways to write messages, events and logs."""

import asyncio
import json
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack, contextmanager
from types import SimpleNamespace

import aiohttp
import asyncpg
import zstandard

from gateway.core import Gateway
from gateway.importer.on_request.parent import importing_on_request
from gateway.importer.process import Orders
from gateway.remote import Remote
from gateway.settings import Settings
from gateway.transport.server import listen
from persistence.files.folder import Folder
from persistence.files.reader import LogReader
from persistence.files.store import FileStore
from persistence.schema import shapes
from persistence.schema.events import encode_lines
from persistence.store import NewBatch

TOKEN = "test-token"
T0 = 1_700_000_000_000
COMMAND = [sys.executable, "-m", "gateway"]


class Host:
    """A gateway in this process, on a real folder and a real socket. `gateway` gives access to its insides."""

    def __init__(self, data, database=None):
        self.data, self.database = data, database
        self._stack = AsyncExitStack()
        self._seeded, self._frames = [], {}

    async def start(self, *, store=None, disk=None, **settings):
        store = store or FileStore(Folder(self.data, disk))
        settings = Settings(**{"data": self.data, "database": self.database, "port": 0, "token": TOKEN, **settings})
        self.gateway = await self._stack.enter_async_context(Gateway(settings, store))
        while self.database and self._seeded:
            await self._store(self._seeded.pop(0))
        self.url = (await self._stack.enter_async_context(listen(self.gateway))).url
        self.remote = await self._stack.enter_async_context(Remote(self.url, TOKEN))
        return self

    async def offer_transcripts(self):
        """As `serve` does. It is not the default, because it reads the home folder: call `move_home` first."""
        orders = Orders(self.url, TOKEN, bytes(self.data), self.database, "text")
        self.gateway.transcripts = await self._stack.enter_async_context(importing_on_request(orders))

    async def stop(self):
        await self._stack.aclose()

    async def restart(self, **settings):
        await self.stop()
        return await self.start(**settings)

    async def rebuild(self, **settings):
        """Restart, with all that is derived from the logs made again."""
        if self.database:
            await self.call("gateway.reindex")
        await self.stop()
        if not self.database:
            shutil.rmtree(self.data / "cache")
        return await self.start(**settings)

    async def _store(self, path):
        with LogReader(path) as log:
            header, commits = log.header()[0], [batch.events for batch in log.batches() if batch.events]
        batches = self.gateway.index.prepare_all(header, stream(NewBatch(one, encode_lines(one)) for one in commits))
        async with self.gateway.store.stage(header, batches) as staged:
            await self.gateway.store.publish(staged)

    async def call(self, method, /, **params):
        return await self.remote.call(method, **params)

    async def new(self, session_id, *messages, **fields):
        await self.call("session.create", sessionId=session_id, **fields)
        if messages:
            await self.call("history.append", sessionId=session_id, messages=messages)
        return session_id

    async def page(self, session_id, method="history.page", **params):
        while (page := await self.call(method, sessionId=session_id, **params))["status"] == "preparing":
            pass
        return page

    async def history(self, session_id, limit=1000, **params):
        page = await self.page(session_id, limit=limit, **params)
        items = page["items"]
        while page["olderCursor"]:
            page = await self.page(session_id, limit=limit, cursor=page["olderCursor"], **params)
            items = page["items"] + items
        return items

    async def ids(self, session_id, **params):
        return [item["message"]["id"] for item in await self.history(session_id, **params)]

    async def events(self, session_id):
        events, more = [], True
        while more:
            page = await self.call("session.events", sessionId=session_id, afterSeq=len(events) - 1)
            events, more = events + page["events"], page["hasMore"]
        return events

    async def rows(self, **params):
        """Every row of the list, by id, in order."""
        rows, cursor = {}, None
        while True:
            page = await self.call("session.list", cursor=cursor, **params)
            rows |= {row["sessionId"]: row for row in page["items"]}
            if not (cursor := page["nextCursor"]):
                return rows

    async def settle(self):
        await until(lambda: self.gateway.index.pending(None) == 0)

    async def search(self, query, **params):
        """The message ids of the first page of hits, once nothing is pending."""
        while (found := await self.call("session.search", query=query, **params))["pending"]:
            await self.settle()
        return [hit["messageId"] for hit in found["items"]]

    async def socket(self):
        link = await self.remote.http.ws_connect(f"{self.url}/rpc", max_msg_size=0)
        self._stack.push_async_callback(link.close)
        return Socket(link)

    def path(self, name):
        return self.data / "sessions" / f"{name}.jsonl.zstd"

    async def sql(self, query, *values):
        connection = await asyncpg.connect(self.database, server_settings={"search_path": "sessiongate"})
        try:
            return await connection.fetch(query, *values)
        finally:
            await connection.close()

    async def stored_commits(self, name):
        """The bytes of a log after its header."""
        if not self.database:
            with LogReader(self.path(name)) as log:
                return self.path(name).read_bytes()[log.header()[1].offset :]
        query = (
            "SELECT frame FROM frames JOIN sessions USING (sid) WHERE name = $1 AND state = 'present' ORDER BY last_seq"
        )
        return b"".join(frame for (frame,) in await self.sql(query, name))

    async def overwrite_commit(self, name, number, replacement):
        """Put other bytes in place of one commit of a seeded log, behind the gateway's back."""
        if self.database:
            sid = "(SELECT sid FROM sessions WHERE name = $1 AND state = 'present')"
            last_seq = f"(SELECT last_seq FROM frames WHERE sid = {sid} ORDER BY last_seq OFFSET $2 LIMIT 1)"
            await self.sql(
                f"UPDATE frames SET frame = $3 WHERE sid = {sid} AND last_seq = {last_seq}", name, number, replacement
            )
        else:
            self._frames[name][number + 1] = replacement
            self.path(name).write_bytes(b"".join(self._frames[name]))

    def seed(self, name, *commits, created=T0, **header):
        """Write a log without the product's writer, a frame for each commit. Returns the frames."""
        frames = [frame([{"type": "session", "version": 1, "id": name, "createdAt": created, **header}])]
        seq = 0
        for commit in commits:
            frames.append(frame([{"seq": seq + at, "time": created, **event} for at, event in enumerate(commit)]))
            seq += len(commit)
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_bytes(b"".join(frames))
        self._seeded.append(self.path(name))
        self._frames[name] = list(frames)
        return frames


class Socket:
    """A WebSocket that keeps the notifications which arrive while it waits for a reply."""

    def __init__(self, link):
        self.link = link
        self.notes = []
        self._replies = {}
        self._sent = 0

    async def send(self, method, /, **params):
        self._sent += 1
        await self.link.send_json(request(method, self._sent, **params))
        return self._sent

    async def reply(self, id):
        while id not in self._replies:
            await self._receive()
        return self._replies.pop(id)

    async def call(self, method, /, **params):
        return (await self.reply(await self.send(method, **params)))["result"]

    async def note(self):
        while not self.notes:
            await self._receive()
        return self.notes.pop(0)

    async def _receive(self):
        message = await self.link.receive(timeout=30)
        assert message.type is aiohttp.WSMsgType.TEXT, message
        body = json.loads(message.data)
        if "id" in body:
            self._replies[body["id"]] = body
        else:
            self.notes.append(body)


@contextmanager
def serving(data, *flags, **popen):
    """`sessiongate serve` as a real process. Yields it, with its ready line as `.ready`."""
    command = [*COMMAND, "serve", "--data", str(data), "--port", "0", "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **popen) as process:
        try:
            process.ready = json.loads(process.stdout.readline())
            yield process
        finally:
            process.terminate()


@contextmanager
def busy_worker(host, monkeypatch):
    """The index worker of a data folder does nothing for this gateway until the block ends."""
    cache, free = host.gateway.index.cache, asyncio.Event()
    run = cache.run

    async def held(*args, **options):
        await free.wait()
        return await run(*args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(cache, "run", held)
        patch.setattr("projections.sqlite.index._PATIENCE_SECONDS", 0)
        try:
            yield
        finally:
            free.set()


def set_clock(monkeypatch, milliseconds):
    monkeypatch.setattr(shapes, "time", SimpleNamespace(time_ns=lambda: milliseconds() * 10**6))


async def stored_text(host, name="s"):
    """The lines of a log after its header, as they are stored."""
    frames = await host.stored_commits(name)
    return zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True).read()


async def stream(items):
    for item in items:
        yield item


async def until(check, seconds=30):
    async with asyncio.timeout(seconds):
        while not (value := check()):
            await asyncio.sleep(0.005)
    return value


def request(method, id, /, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def frame(records):
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return zstandard.ZstdCompressor(write_checksum=True).compress(text.encode())


def message(id, text=None, role="user", **fields):
    return {"id": id, "role": role, "content": [{"type": "text", "text": id if text is None else text}], **fields}


def event(type, turn=None, **data):
    return {"type": type, "data": data} if turn is None else {"type": type, "turn": turn, "data": data}


def chunk(text, turn=1, message_id="reply", kind="text"):
    return event("assistant/chunk", turn, messageId=message_id, kind=kind, text=text)


def turn(number, *messages):
    """The events of one finished turn."""
    types = {"assistant": "assistant/message", "tool": "tool/result"}
    said = [event(types.get(one["role"], "user/message"), number, message=one) for one in messages]
    return [event("turn/start", number), *said, event("turn/end", number, status="completed")]
