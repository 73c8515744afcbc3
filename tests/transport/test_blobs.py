"""Uploading and downloading attachments."""

import asyncio
import hashlib
import random
from urllib.parse import urlsplit

import aiohttp
import pytest

from persistence.frames import PIECE_BYTES
from tests.support import TOKEN, stream, until

CONTENT = random.Random(0).randbytes(2 * PIECE_BYTES + 1000)
SIZE = len(CONTENT)
PNG = b"\x89PNG\r\n\x1a\n" + bytes(100)


async def post(host, data, **headers):
    async with host.remote.http.post(f"{host.url}/blobs", data=data, headers=headers) as response:
        return response.status, await response.json()


async def get(host, url, headers=None, method="GET"):
    async with host.remote.http.request(method, host.url + url, headers=headers) as response:
        return response.status, response.headers, await response.read()


async def begin(host, first_line, headers=""):
    url = urlsplit(host.url)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    writer.write(f"{first_line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n{headers}\r\n".encode())
    return reader, writer


async def stored_bytes(host):
    """All that the store holds, finished or not."""
    if host.database:
        return (await host.sql("SELECT coalesce(sum(length(bytes)), 0) FROM blob_pieces"))[0][0]
    return sum(file.stat().st_size for file in host.data.glob("blobs/*"))


async def until_stored(host, size):
    async with asyncio.timeout(30):
        while await stored_bytes(host) != size:
            await asyncio.sleep(0.01)


@pytest.mark.contract
async def test_an_upload_is_stored_once_and_reads_back_after_a_restart(host):
    contents = [b"", b"x", CONTENT[:PIECE_BYTES], CONTENT]
    for content in contents * 2:
        url = f"/blobs/{hashlib.sha256(content).hexdigest()}"
        assert await post(host, content) == (200, {"url": url, "size": len(content)})
    assert await stored_bytes(host) == sum(map(len, contents))
    await host.restart()
    for content in contents:
        url = f"/blobs/{hashlib.sha256(content).hexdigest()}"
        assert (await get(host, url))[::2] == (200, content)
        status, headers, body = await get(host, url, method="HEAD")
        assert (status, headers["Content-Length"], body) == (200, str(len(content)), b"")
    for absent in (f"/blobs/{'0' * 64}", "/blobs/..%2fgateway.json", f"{url}.unused"):
        status, _, body = await get(host, absent)
        assert (status, b'"not_found"' in body) == (404, True)


@pytest.mark.contract
async def test_ranges(host):
    url = (await post(host, CONTENT))[1]["url"]
    etag = (await get(host, url))[1]["ETag"]
    parts = {
        "0-0": (0, 1),
        "5-": (5, SIZE),
        "-7": (SIZE - 7, SIZE),
        f"-{SIZE + 1}": (0, SIZE),
        f"9-{10**20}": (9, SIZE),
    }
    parts[f"{PIECE_BYTES - 1}-{2 * PIECE_BYTES}"] = PIECE_BYTES - 1, 2 * PIECE_BYTES + 1
    for asked, (start, end) in parts.items():
        status, headers, body = await get(host, url, {"Range": f"bytes={asked}", "If-Range": etag})
        assert (status, headers["Content-Range"], body) == (206, f"bytes {start}-{end - 1}/{SIZE}", CONTENT[start:end])
    for asked in (f"{SIZE}-", "-0", "9-3", f"{10**25}-"):
        status, headers, _ = await get(host, url, {"Range": f"bytes={asked}"})
        assert (status, headers["Content-Range"]) == (416, f"bytes */{SIZE}")
    for ignored in ({"Range": "bytes=0-1,5-6"}, {"Range": "lines=1-2"}, {"Range": "bytes=0-1", "If-Range": '"other"'}):
        assert (await get(host, url, ignored))[::2] == (200, CONTENT)
    assert (await get(host, url, {"If-None-Match": etag}))[::2] == (304, b"")


async def test_nothing_is_served_as_something_that_a_browser_runs(host):
    pages = [b"<!doctype html><script>1</script>", b'<svg xmlns="http://www.w3.org/2000/svg"/>', b"%PDF-1.7\n"]
    for content, served_as in {**dict.fromkeys(pages, "application/octet-stream"), PNG: "image/png"}.items():
        url = (await post(host, content, **{"Content-Type": "text/html"}))[1]["url"]
        headers = (await get(host, url, {"Range": "bytes=3-"}))[1]
        assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (served_as, "nosniff")
        assert headers["Content-Security-Policy"].startswith("sandbox;")
        assert (headers["Content-Disposition"], headers["Cache-Control"]) == ("attachment", "private, no-cache")


async def test_an_allowed_origin_may_use_ranges(cold):
    host, origin = await cold.start(allow_origin=("http://app.example",)), {"Origin": "http://app.example"}
    url = (await post(host, PNG))[1]["url"]
    allowed = (await get(host, url, origin, "OPTIONS"))[1]["Access-Control-Allow-Headers"]
    assert {"Range", "If-Range"} <= set(allowed.split(", "))
    assert "Content-Range" in (await get(host, url, origin))[1]["Access-Control-Expose-Headers"]


@pytest.mark.contract
async def test_an_upload_that_is_refused_or_broken_leaves_nothing(host, monkeypatch, caplog):
    monkeypatch.setattr("gateway.transport.blobs.MAX_UPLOAD_BYTES", SIZE)
    reader, writer = await begin(host, "POST /blobs", f"Content-Length: {SIZE + 1}\r\n")
    assert b" 413 " in await reader.readline()
    writer.close()
    status, answer = await post(host, stream([CONTENT, b"x"]))
    assert (status, answer["error"]["message"]) == (413, f"an attachment may have at most {SIZE:,} bytes")
    assert (await post(host, aiohttp.FormData({"file": "text"}, default_to_multipart=True)))[0] == 400
    assert await stored_bytes(host) == 0
    _, writer = await begin(host, "POST /blobs", f"Content-Length: {SIZE}\r\n")
    writer.write(CONTENT[:-1])
    await until_stored(host, 2 * PIECE_BYTES)
    writer.close()
    await until_stored(host, 0)
    assert (await post(host, CONTENT))[0] == 200
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.contract
async def test_stalled_transfers_hold_nothing_that_others_need(host):
    large = CONTENT * 24  # This is more than the sockets' buffers take.
    url = (await post(host, large))[1]["url"]
    uploads = [await begin(host, "POST /blobs", f"Content-Length: {SIZE}\r\n") for _ in range(17)]
    for _, writer in uploads:
        writer.write(CONTENT[: PIECE_BYTES + 1])
    downloads = [await begin(host, f"GET {url}") for _ in range(17)]
    async with asyncio.timeout(30):
        for reader, _ in downloads:
            assert b" 200 " in await reader.readline()
        await until_stored(host, len(large) + 17 * PIECE_BYTES)
        assert (await get(host, (await post(host, PNG))[1]["url"]))[2] == PNG
    for _, writer in uploads + downloads:
        writer.close()


async def test_a_download_whose_file_shrinks_is_cut_off(host, caplog):
    url = (await post(host, CONTENT * 40))[1]["url"]
    async with host.remote.http.get(host.url + url) as response:
        (host.data / url[1:]).write_bytes(b"")
        with pytest.raises(aiohttp.ClientError):
            await response.read()
    await until(lambda: "cut short" in caplog.text)
