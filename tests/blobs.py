"""What the tests of stored attachments share."""

import base64
import hashlib
import os
import random
import time

from persistence.blobs import UPLOAD_SECONDS
from tests.support import stream


def picture(seed, size=5000):
    return random.Random(seed).randbytes(size)


def digest(content):
    return hashlib.sha256(content).hexdigest()


def link(content):
    return f"/blobs/{digest(content)}"


def inline(content):
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def showing(*urls, id="m"):
    return {"id": id, "role": "user", "content": [{"type": "image", "url": url} for url in urls]}


async def upload(host, content, scope=""):
    await host.gateway.store.blobs.upload(scope, stream([content]))
    return link(content)


async def stored(host):
    """The scope and digest of every blob, as one string."""
    if host.database:
        return {key for (key,) in await host.sql("SELECT scope || coalesce(digest, 'hidden') FROM blobs")}
    return {file.name for file in host.data.glob("blobs/*") if not file.suffix}


async def a_day_passes(host):
    if host.database:
        await host.sql("UPDATE blobs SET kept_until = kept_until - interval '1 day'")
        await host.sql("UPDATE blob_uses SET check_at = check_at - interval '1 day'")
    for file in host.data.glob("blobs/*"):
        os.utime(file, (time.time(), file.stat().st_mtime - UPLOAD_SECONDS))


async def spoil(host, content, replacement):
    """Change a blob behind the gateway's back, or with None remove it."""
    if host.database and replacement is None:
        await host.sql("DELETE FROM blobs WHERE digest = $1", digest(content))
    elif host.database:
        resized = "WITH b AS (UPDATE blobs SET size = length($2::bytea) WHERE digest = $1 RETURNING id)"
        await host.sql(f"{resized} UPDATE blob_pieces SET bytes = $2 FROM b WHERE blob = id", digest(content), replacement)
    elif replacement is None:
        (host.data / "blobs" / digest(content)).unlink()
    else:
        (host.data / "blobs" / digest(content)).write_bytes(replacement)
