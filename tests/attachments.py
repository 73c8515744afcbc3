"""Short ways to make, upload and spoil attachments."""

import base64
import hashlib
import os
import random
import time

from persistence.blobs import UPLOAD_SECONDS
from tests.support import stream

PNG = b"\x89PNG\r\n\x1a\n"


def picture(number=0, size=6000):
    return PNG + random.Random(number).randbytes(size)


def data_url(content, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def digest(content):
    return hashlib.sha256(content).hexdigest()


def link(content):
    return "/blobs/" + digest(content)


def image(url):
    return {"type": "image", "url": url}


def file(url, media_type="application/pdf", name="a.pdf"):
    return {"type": "file", "url": url, "mediaType": media_type, "name": name}


def holding(id, *blocks, role="user"):
    return {"id": id, "role": role, "content": list(blocks)}


def showing(*urls, id="m"):
    return holding(id, *map(image, urls))


async def upload(host, content, scope=""):
    return "/blobs/" + await host.gateway.store.blobs.upload(scope, stream([content]))


async def stored(host):
    """The scope and digest of every blob, as one string."""
    if host.database:
        return {key for (key,) in await host.sql("SELECT scope || coalesce(digest, 'hidden') FROM blobs")}
    return {path.name for path in host.data.glob("blobs/*") if not path.suffix}


async def a_day_passes(host):
    if host.database:
        await host.sql("UPDATE blobs SET kept_until = kept_until - interval '1 day'")
        await host.sql("UPDATE blob_uses SET check_at = check_at - interval '1 day'")
    for path in host.data.glob("blobs/*"):
        os.utime(path, (time.time(), path.stat().st_mtime - UPLOAD_SECONDS))


async def spoil(host, content, replacement):
    """Change a blob behind the gateway's back, or remove it if the replacement is None."""
    if not host.database:
        path = host.data / "blobs" / digest(content)
        path.unlink() if replacement is None else path.write_bytes(replacement)
    elif replacement is None:
        await host.sql("DELETE FROM blobs WHERE digest = $1", digest(content))
    else:
        resized = "WITH b AS (UPDATE blobs SET size = length($2::bytea) WHERE digest = $1 RETURNING id)"
        await host.sql(
            f"{resized} UPDATE blob_pieces SET bytes = $2 FROM b WHERE blob = id", digest(content), replacement
        )
