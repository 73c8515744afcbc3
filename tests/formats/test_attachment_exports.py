"""Exports hold their attachments, and imports store them."""

import json
import re
import shutil
import tracemalloc

import pytest
from markdown_it import MarkdownIt

from gateway.formats.anthropic import blocks as claude_blocks
from gateway.formats.attached import attached
from gateway.formats.errors import SourceError
from gateway.formats.exports import EXPORTS
from gateway.formats.sessiongate import pieces
from gateway.importer.exports import upload_export
from gateway.sessions.snapshot import take_snapshot
from persistence.names import scope_of_owner
from tests.attachments import data_url, file, holding, image, link, picture, spoil, upload
from tests.formats.reading import read
from tests.formats.test_transfer import export
from tests.support import Host, event, frame, message
from tests.users.people import SECRET, sign_in, token

BOTH = pytest.mark.parametrize("format", ["events", "json"])
INLINE, SHOT, MENTIONED, LARGE = picture(1), picture(2), picture(3), picture(4, 800_000)


@pytest.fixture
async def other(tmp_path):
    host = await Host(tmp_path / "other").start()
    yield host
    await host.stop()


@pytest.fixture
def bring(tmp_path):
    async def bring(to, data):
        (path := tmp_path / "export").write_bytes(data)
        return await upload_export(to.remote, path, again=False)

    return bring


async def attach_all(host):
    shot, mentioned, large, empty = [await upload(host, content) for content in (SHOT, MENTIONED, LARGE, b"")]
    first = holding("a", image(data_url(INLINE)), image(shot), file(large), file(empty, name="empty"))
    await host.new("s", first, message("b", f"See {mentioned}"), holding("c", image(shot), image(link(b"lost"))))


async def download(host, content, scope=""):
    return b"".join([piece async for piece in host.gateway.store.blobs.read(scope, link(content)[-64:])])


async def messages(host):
    return [item["message"] for item in await host.history("s")]


@BOTH
@pytest.mark.parametrize("to_database", [False, True])
async def test_another_owner_on_the_other_back_end_gets_everything(tmp_path, database, bring, format, to_database):
    ends = [Host(tmp_path / "files"), Host(tmp_path / "postgres", database)]
    source, target = ends if to_database else ends[::-1]
    try:
        await attach_all(await source.start())
        data = await export(source, format)
        assert await bring(source, data) == ("s", 0, False)
        ann = await sign_in(await target.start(jwt_secret=SECRET), token("ann"))
        assert await bring(ann, data) == ("s", 3, True)
        assert await bring(ann, data) == ("s", 0, False)
        assert await messages(ann) == await messages(source)
        for content in SHOT, MENTIONED, LARGE, b"":
            assert await download(target, content, scope_of_owner("ann")) == content
    finally:
        for end in ends:
            await end.stop()


async def test_a_document_may_be_laid_out_anew_and_events_may_name_uploads_anywhere(host, other, bring):
    await attach_all(host)
    document = json.loads(await export(host, "json"))
    await bring(other, json.dumps(document, indent=1, sort_keys=True).encode())
    assert (await messages(other), await download(other, LARGE)) == (await messages(host), LARGE)

    await host.new("t")
    await host.call("session.append", sessionId="t", events=[event("x-note", at=await upload(host, b"noted"))])
    await bring(other, await export(host, "events", "t"))
    assert (await other.events("t"), await download(other, b"noted")) == (await host.events("t"), b"noted")


@BOTH
async def test_a_lost_attachment_spoils_no_export_and_is_no_change(host, other, bring, format):
    await attach_all(host)
    before = await export(host, format)
    await spoil(host, INLINE, None)
    await spoil(host, LARGE, b"other bytes")
    assert await bring(host, before) == ("s", 0, False)
    await bring(other, await export(host, format))
    assert (await messages(other), await download(other, SHOT)) == (await messages(host), SHOT)


@BOTH
async def test_a_changed_or_oversized_upload_and_a_detached_url_are_refused(host, other, bring, format, monkeypatch):
    await attach_all(host)
    data = await export(host, format)
    with pytest.raises(SourceError, match="incomplete, or has been changed"):
        await bring(other, data.replace(b'"base64":"iVBO', b'"base64":"AAAA'))
    with pytest.raises(SourceError, match="must end before its `#`"):
        await bring(other, data.replace(link(SHOT).encode(), f"{link(SHOT)}#9000,".encode()))
    monkeypatch.setattr(pieces, "MAX_UPLOAD_BYTES", len(LARGE) - 1)
    with pytest.raises(SourceError, match="is larger than"):
        await bring(other, data)
    assert not await other.rows()


async def test_a_large_upload_travels_in_bounded_memory(host, other, tmp_path):
    await host.new("s", holding("a", file(await upload(host, bytes(size := 32 * 2**20)))))
    tracemalloc.start()
    try:
        for name, format in EXPORTS.items():
            with (tmp_path / name).open("wb") as out:
                async for text in format.write(await host.gateway.actors.post("s", take_snapshot, "")):
                    out.write(text)
            assert (tmp_path / name).stat().st_size > size
        await upload_export(other.remote, tmp_path / "json", again=False)
        await other.call("session.delete", sessionId="s")
        await upload_export(other.remote, tmp_path / "events", again=True)
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


async def test_markdown_and_html_hold_each_upload_once(host):
    await attach_all(host)
    markdown, html = [(await export(host, format)).decode() for format in ("markdown", "html")]
    for content in INLINE, SHOT, MENTIONED, LARGE:
        text = data_url(content).partition(",")[2]
        assert markdown.count(text) == html.count(text) == 1
    shown = re.findall('<img src="([^"]*)"', MarkdownIt().render(markdown))
    assert shown == [data_url(INLINE), data_url(SHOT), data_url(SHOT), link(b"lost")]
    assert re.findall('<img src="([^"]*)"', html) == [data_url(INLINE), data_url(SHOT), data_url(MENTIONED)]
    assert re.findall('download="([^"]*)"', html) == ["a.pdf", "empty"]


async def test_html_offers_what_a_browser_would_run_only_as_a_download(host):
    page, name = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>', '"><script>'
    urls = [
        await upload(host, page),
        data_url(page, "image/svg+xml"),
        f"data:text/html,{page.decode()}",
        "javascript:1",
    ]
    await host.new("s", holding("a", *(file(url, "text/html", name) for url in urls), *map(image, urls)))
    html = (await export(host, "html")).decode()
    assert not re.search("<script|<svg|<img|javascript:", html)
    assert re.findall('href="(data:[^;,]*)', html) == ["data:application/octet-stream"] * 5


async def test_a_log_is_imported_from_its_folder_with_its_attachments(host, other, bring, tmp_path):
    await attach_all(host)
    for count in range(2):
        history = [*await messages(host), message(f"more{count}", "words " * 500)]
        await host.call("history.replace", sessionId="s", messages=history)
    await upload_export(other.remote, host.path("s"), again=False)
    assert (await other.events("s"), await download(other, LARGE)) == (await host.events("s"), LARGE)
    assert await upload_export(other.remote, host.path("s"), again=False) == ("s", 0, False)

    with pytest.raises(SourceError, match="blobs is not there"):
        await upload_export(other.remote, shutil.copy(host.path("s"), tmp_path / "copy"), again=False)


async def test_the_route_refuses_lines_in_a_stored_form(host):
    header = {"type": "session", "version": 2, "id": "s", "createdAt": 1, "logId": "log"}
    line = {"type": "v2:history/replace", "seq": 0, "time": 1, "data": {}}
    async with host.remote.http.post(f"{host.url}/import", data=frame([header]) + frame([line])) as response:
        error = (await response.json())["error"]
    assert (response.status, error["line"], "`sessiongate import`" in error["message"]) == (400, 2, True)


def test_other_tools_inline_files_become_blocks_that_are_stored_once(tmp_path):
    pdf = file("data:application/pdf;base64,QUJD")
    document = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "QUJD"}}
    assert claude_blocks([document | {"title": "a.pdf"}]) == [pdf]
    assert attached({"type": "image", "mimeType": "image/png", "data": "QUJD"}) == image(data_url(b"ABC"))
    parts = [
        {"type": "file", "file": {"filename": "a.pdf", "file_data": pdf["url"]}},
        {"type": "input_file", "filename": "a.pdf", "file_data": "QUJD"},
        {"type": "input_audio", "input_audio": {"data": "QUJD", "format": "mp3"}},
        {"type": "file", "file": {"file_id": "elsewhere"}},
    ]
    (path := tmp_path / "chat.json").write_text(json.dumps([{"role": "user", "content": parts}]))
    sound = {"type": "file", "url": data_url(b"ABC", "audio/mpeg"), "mediaType": "audio/mpeg"}
    content = read(path).history[-1]["content"]
    assert content == [pdf, pdf, sound, {"type": "data", "value": parts[-1]}]
