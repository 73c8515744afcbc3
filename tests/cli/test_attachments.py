"""`upload`, `download`, and attachments in `show`."""

import base64
import hashlib
import random

from tests.cli.running import run, run_json

BYTES = random.Random(0).randbytes(200_000)
LINK = f"/blobs/{hashlib.sha256(BYTES).hexdigest()}"


async def test_upload_and_download(host, tmp_path):
    (path := tmp_path / "photo").write_bytes(BYTES)
    assert (await run(host.data, "upload", "-", input=BYTES)).out.strip() == LINK
    await host.stop()
    assert await run_json(host.data, "upload", str(path)) == {"url": LINK, "size": len(BYTES)}
    assert (await run(host.data, "download", LINK)).stdout == BYTES


async def test_a_failed_download_leaves_the_file_as_it_was(host, tmp_path):
    (path := tmp_path / "photo").write_bytes(b"before")
    assert "attachment" in (await run(host.data, "download", LINK, "-o", str(path), status=1)).err
    assert "must be /blobs/" in (await run(host.data, "download", host.url + LINK, "-o", str(path), status=2)).err
    assert path.read_bytes() == b"before"


async def test_show_names_attachments_and_its_json_holds_them(host):
    url = f"data:application/pdf;base64,{base64.b64encode(BYTES).decode()}"
    blocks = [{"type": "file", "url": url, "mediaType": "application/pdf", "name": "a\nb.pdf"}]
    await host.new("s", {"role": "user", "content": blocks})
    assert f"  [file] a b.pdf  application/pdf  {LINK}" in (await run(host.data, "show", "s")).out.splitlines()
    assert (await run_json(host.data, "show", "s"))["items"][0]["message"]["content"] == blocks
