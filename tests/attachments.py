"""Short ways to make, upload and spoil attachments."""

import base64
import hashlib
import random

from tests.support import stream

PNG = b"\x89PNG\r\n\x1a\n"


def picture(number=0, size=6000):
    return PNG + random.Random(number).randbytes(size)


def data_url(content, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def link(content):
    return "/blobs/" + hashlib.sha256(content).hexdigest()


def image(url):
    return {"type": "image", "url": url}


def file(url, media_type="application/pdf", name="a.pdf"):
    return {"type": "file", "url": url, "mediaType": media_type, "name": name}


def holding(id, *blocks, role="user"):
    return {"id": id, "role": role, "content": list(blocks)}


async def upload(host, content):
    return "/blobs/" + await host.gateway.store.blobs.upload("", stream([content]))


async def spoil(host, content, replacement):
    """Change a blob behind the gateway's back, or remove it if the replacement is None."""
    digest = link(content).removeprefix("/blobs/")
    if not host.database:
        path = host.data / "blobs" / digest
        path.unlink() if replacement is None else path.write_bytes(replacement)
    elif replacement is None:
        await host.sql("DELETE FROM blobs WHERE digest = $1", digest)
    else:
        await host.sql(
            "UPDATE blob_pieces SET bytes = $2 FROM blobs WHERE blob = id AND digest = $1", digest, replacement
        )
