import asyncio
import json
import subprocess

import aiohttp
import pytest
from markdown_it import MarkdownIt

from gateway.formats.errors import SourceError
from gateway.formats.sessiongate import format_of
from gateway.importer.exports import upload_export
from gateway.sessions.snapshot import Snapshot
from persistence.errors import Conflict, Gone, NotFound
from tests.support import COMMAND, TOKEN, Host, message, turn

BOTH = pytest.mark.parametrize("format", ["events", "json"])


@pytest.fixture
async def other(tmp_path, backend, request):
    database = request.getfixturevalue("cluster").new_database() if backend == "postgres" else None
    host = await Host(tmp_path / "other", database).start()
    yield host
    await host.stop()


@pytest.fixture
def bring(other, tmp_path):
    async def bring(data, again=False):
        (path := tmp_path / "export").write_bytes(data)
        assert format_of(path)
        return await upload_export(other.remote, path, again=again)

    return bring


async def export(host, format, id="s"):
    async with host.remote.http.get(f"{host.url}/export", params={"sessionId": id, "format": format}) as response:
        assert response.status == 200
        return await response.read()


async def edited(host):
    await host.new("s", message("a"), message("b", "secret", "assistant"), message("c", "gone"), cwd="/w")
    for text in ("two", "three \u2028 é"):
        await host.call("history.upsert", sessionId="s", message=message("b", text, "assistant"))
    await host.call("history.retract", sessionId="s", messageIds=["c"])
    await host.call("session.update", sessionId="s", tags=["t"], pinned=True)


async def versions(host):
    return [(item["message"], item["version"]) for item in await host.history("s")]


@BOTH
@pytest.mark.parametrize("saved", [bytes, lambda data: b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n\r\n")])
@pytest.mark.contract
async def test_round_trip(host, other, bring, format, saved):
    await edited(host)
    data = await export(host, format)
    assert (b"secret" in data) == (format == "events")
    assert await bring(saved(data)) == ("s", 3 if format == "events" else 2, True)
    assert await versions(other) == await versions(host)
    assert await other.rows() == await host.rows()
    if format == "events":
        assert await other.events("s") == await host.events("s")


async def test_a_log_with_a_torn_tail_and_a_reindented_document(host, other, bring):
    await edited(host)
    await bring(host.path("s").read_bytes() + bytes(40))
    assert await other.events("s") == await host.events("s")
    document = json.dumps(json.loads(await export(host, "json")), indent=2, sort_keys=True).encode()
    assert await bring(document) == ("s", 0, False)
    await other.call("session.delete", sessionId="s")
    with pytest.raises(NotFound):
        await bring(document)
    assert await bring(document, again=True) == ("s", 2, True)
    assert await versions(other) == await versions(host)


@BOTH
async def test_later_runs_add_what_is_new_and_undo_nothing(host, other, bring, format):
    await edited(host)
    await bring(short := await export(host, format))
    await other.restart()
    await other.call("session.open", sessionId="s")
    await host.call("history.append", sessionId="s", messages=[message("d")])
    assert await bring(longer := await export(host, format)) == ("s", 1, True)
    assert await versions(other) == await versions(host)
    await other.call("history.retract", sessionId="s", messageIds=["a"])
    before = other.path("s").read_bytes()
    assert await bring(short) == await bring(longer) == ("s", 0, False)
    await host.call("history.append", sessionId="s", messages=[message("e")])
    with pytest.raises(Conflict, match="different ways"):
        await bring(await export(host, format))
    assert other.path("s").read_bytes() == before


@BOTH
async def test_many_pages_and_the_deepest_message(host, other, bring, format):
    deep = message("deep", meta=json.loads('{"k":' * 97 + "1" + "}" * 97))
    await host.new("s", *(message(f"m{n}", role="assistant") for n in range(2100)))
    await host.call("history.upsert", sessionId="s", message=deep)
    data = await export(host, format)
    with pytest.raises(SourceError, match="nesting"):
        await bring(data.replace(b'{"k":1}', b'{"k":[1]}'))
    assert await bring(data) == ("s", 2101, True)
    assert await versions(other) == await versions(host)


@pytest.mark.parametrize(("format", "line"), [("events", 4), ("json", 3)])
async def test_a_bad_line_is_named_and_nothing_is_stored(host, other, bring, format, line):
    await edited(host)
    with pytest.raises(SourceError, match="robot") as caught:
        await bring((await export(host, format)).replace(b'"role":"assistant"', b'"role":"robot"'))
    assert caught.value.line == line
    assert not list((other.data / "sessions").iterdir())


async def test_bad_syntax_in_a_reindented_document_names_its_line(host, bring):
    await edited(host)
    lines = json.dumps(json.loads(await export(host, "json")), indent=2).encode().splitlines()
    with pytest.raises(SourceError, match="malformed") as caught:
        await bring(b"\n".join([*lines[:6], b"oops", *lines[6:]]))
    assert caught.value.line == 7


@pytest.mark.contract
async def test_header_fields_of_a_later_release_survive_the_round_trip(cold, other, bring):
    cold.seed("s", turn(1, message("a")), region="north")
    await bring(await export(await cold.start(), "events"))
    assert json.loads((await export(other, "events")).splitlines()[0])["region"] == "north"


async def test_cut_files(host, other, bring):
    await edited(host)
    with pytest.raises(SourceError, match="ends before"):
        await bring((await export(host, "json"))[:-3])
    await bring((await export(host, "events"))[:-9])
    assert await other.events("s") == (await host.events("s"))[:-1]


def test_harness_logs_are_not_claimed(tmp_path):
    (path := tmp_path / "session.jsonl").write_text('{"type":"session","version":1,"id":"s","createdAt":1}\n')
    assert not format_of(path)


@pytest.mark.parametrize("text", ["```py\nopen", "~~~~\n```", "- ```\n  x\n  ```", "<!-- open", "a\r```\rb"])
async def test_no_text_swallows_the_next_message(host, text):
    blocks = [
        {"type": "reasoning", "text": text},
        {"type": "tool-call", "id": "c", "name": text, "arguments": text},
        {"type": "tool-result", "callId": "c", "content": [{"type": "text", "text": text}]},
    ]
    await host.new("s", message("a", text), {"role": "assistant", "content": blocks}, message("z", "last"))
    html = MarkdownIt().render((await export(host, "markdown")).decode())
    assert html.count("<h2>") == 3
    assert html.endswith("<h2>User</h2>\n<p>last</p>\n")


@pytest.mark.parametrize("format", ["events", "json", "markdown", "html"])
async def test_a_damaged_session_gives_what_precedes_and_says_so(cold, format):
    frames = cold.seed("s", turn(1, message("kept")), turn(2, message("lost")), turn(3, message("after")))
    frames[2] = frames[2][:-2] + b"xx"
    cold.path("s").write_bytes(b"".join(frames))
    data = await export(await cold.start(), format)
    assert b"kept" in data
    assert b"lost" not in data
    assert b"bad frame" in data.splitlines()[-1]


@pytest.mark.contract
async def test_http_errors_and_file_names(host):
    await host.new(id := '../é"\r\nX: y')
    for query, status in [({}, 400), ({"sessionId": "no"}, 404), ({"sessionId": id, "format": "pdf"}, 400)]:
        async with host.remote.http.get(f"{host.url}/export", params=query) as response:
            assert response.status == status
    async with host.remote.http.get(f"{host.url}/export", params={"sessionId": id}) as response:
        assert response.content_disposition.filename == "_é_X_y.md"
    async with aiohttp.request("POST", f"{host.url}/import") as response:
        assert response.status == 401


async def test_the_command_writes_a_whole_file_or_none(host, tmp_path, monkeypatch):
    async def broken(self):
        yield []
        raise Gone("deleted")

    await edited(host)
    (folder := tmp_path / "out").mkdir()
    command = [*COMMAND, "export", "s", "-o", folder / "s.json", "--url", host.url, "--token", TOKEN]
    assert (await asyncio.to_thread(subprocess.run, command)).returncode == 0
    whole = await export(host, "json")
    monkeypatch.setattr(Snapshot, "items", broken)
    failed = await asyncio.to_thread(subprocess.run, command, capture_output=True)
    assert (failed.returncode, b"broke off" in failed.stderr) == (1, True)
    assert [path.read_bytes() for path in folder.iterdir()] == [whole]
