"""Looking for a text in every byte that a store holds."""

import base64
import json
import sqlite3
from contextlib import closing, suppress

import zstandard

from persistence.frames import MAGIC
from projections.packing import unpack
from projections.postgres.rows import body_in

KEY = "kx7lighthouse/Qz9keeper42"  # It has words that search would find, and a character that JSON may escape.
MARK = "[redacted]"
_PACKED_IN_CACHE = [
    "SELECT body, message_id FROM messages",
    "SELECT states FROM sessions WHERE length(states)",
    "SELECT body FROM marks UNION ALL SELECT summary FROM marks",
    "SELECT body FROM annotations",
]


def _inflated(data):
    """The bytes, and whatever the Zstandard frames in them hold."""
    yield data
    for frame in data.split(MAGIC)[1:]:
        with suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(MAGIC + frame)


async def _stored(host):
    if host.database:
        for (table,) in await host.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'sessiongate'"):
            for value in (value for row in await host.sql(f"SELECT * FROM {table}") for value in row):
                yield table, value if isinstance(value, bytes) else str(value).encode()
        for table in "messages", "context":
            for row in await host.sql(f"SELECT message_id, packed FROM {table}"):
                yield table, body_in(*row)
        return
    for path in filter(lambda path: path.is_file(), host.data.rglob("*")):
        with suppress(FileNotFoundError):
            yield path.relative_to(host.data), path.read_bytes()
    if (cache := host.data / "cache" / "index.sqlite").exists():
        with closing(sqlite3.connect(cache)) as db:
            for query in _PACKED_IN_CACHE:
                for row in db.execute(query).fetchall():
                    yield query, unpack(*row)


async def places_of(host, *texts):
    """Where any of these stands: by default, either half of the key."""
    wanted = [text.lower().encode() for text in texts or KEY.split("/")]
    return {
        str(place)
        async for place, data in _stored(host)
        for text in _inflated(data)
        if any(one in text.lower() for one in wanted)
    }


def redacted(value, text=KEY):
    return json.loads(json.dumps(value).replace(text, MARK))


def data_url(content, media_type="text/plain"):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def with_file(id, url):
    return {"id": id, "role": "user", "content": [{"type": "file", "url": url, "mediaType": "text/plain"}]}


async def upload(host, content):
    async with host.remote.http.post(f"{host.url}/blobs", data=content) as response:
        return (await response.json())["url"]


async def download(host, link):
    async with host.remote.http.get(host.url + link) as response:
        return await response.read() if response.status == 200 else None
