import json
from pathlib import Path

import pytest
import zstandard

from gateway.formats.tools import TOOLS
from gateway.sessions.redaction.redactor import Redactor
from gateway.sessions.redaction.target import SHORTEST_BYTES, Target
from persistence.schema.events import LegacyImport
from tests.formats.dsh_log import Log, text
from tests.formats.importing import import_paths
from tests.redaction.traces import KEY, MARK, data_url, places_of, upload, with_file
from tests.support import chunk, event, message

SAMPLES = Path(__file__).parents[3] / "shared" / "samples"


@pytest.fixture
def run(host):
    async def run(path):
        return [(outcome.session_id, outcome.status) async for outcome in import_paths(host.remote, [path])]

    return run


async def texts(host):
    return [item["message"]["content"][0].get("text") for item in await host.history("s")]


async def test_a_transcript_that_is_the_same_or_shorter_adds_nothing(host, run, tmp_path):
    log = Log().turn(1, f"it is {KEY}").turn(2)
    await run(log.write(tmp_path / "whole.jsonl"))
    await host.call("gateway.redact", text=KEY)
    assert await run(tmp_path / "whole.jsonl") == [("s", "unchanged")]
    assert await run(log.write(tmp_path / "shorter.jsonl", 5)) == [("s", "skipped")]
    assert (list(await host.rows()), await places_of(host)) == (["s"], set())


async def test_what_a_transcript_gains_is_imported_without_the_text(host, run, tmp_path):
    secret = KEY + '\n"and more"'
    arguments = {"type": "tool-call", "id": "c", "name": "write", "arguments": json.dumps({"a": secret, "b": secret})}
    log = Log().start().user("q1").reply("a1", arguments).result("r1", "c").end()
    await run(log.write(path := tmp_path / "log.jsonl"))
    await host.call("gateway.redact", text=secret)
    log.start().user("sum", f"They gave {secret}.", kind="plugin").replacing("q1", "r1").end()
    assert await run(log.title(f"On {secret}").turn(2, f"Still {secret}").write(path)) == [("s", "imported")]
    assert (await texts(host))[-1] == f"Still {MARK}"
    assert (await host.call("history.context", sessionId="s"))["messages"][0]["content"] == [text(f"They gave {MARK}.")]
    assert ((await host.rows())["s"]["title"], await places_of(host)) == (f"On {MARK}", set())


@pytest.mark.parametrize("tail", ["", ", which"])
async def test_a_redacted_stand_in_gives_way_to_the_finished_reply(host, run, tmp_path, tail):
    log = Log().start().user("q").packed("It is ", KEY + tail)
    await run(log.write(path := tmp_path / "log.jsonl"))
    await host.call("gateway.redact", text=KEY)
    assert await run(path) == [("s", "unchanged")]
    await run(log.reply("a", text(f"It is {KEY}, which works")).end().write(path))
    assert (await texts(host), await places_of(host)) == (["hello", f"It is {MARK}, which works"], set())


@pytest.mark.parametrize("format", ["events", "json"])
async def test_an_export_from_before_the_redaction_adds_nothing(host, run, tmp_path, format):
    urls = [await upload(host, KEY.encode()), data_url(KEY.encode()), data_url(KEY.encode() * 999)]
    await host.new("s", message("m", f"it is {KEY}", meta={KEY: 1}), *(with_file(url[-9:], url) for url in urls))
    streamed = [event("turn/start", 5), *(chunk(piece, 5) for piece in ("a " + KEY[:5], KEY[5:9], KEY[9:] + " b"))]
    await host.call("session.append", sessionId="s", events=[*streamed, event("turn/end", 5, status="completed")])
    async with host.remote.transfer("GET", "/export", params={"sessionId": "s", "format": format}) as response:
        (path := tmp_path / "export").write_bytes(await response.read())
    await host.call("gateway.redact", text=KEY)
    assert (await run(path), await places_of(host)) == ([("s", "unchanged")], set())
    path.write_bytes(path.read_bytes().replace(b"it is", b"it was"))
    assert await run(path) == [(None, "failed")]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs other tools' transcripts")
@pytest.mark.parametrize("tool", ["claude-code", "codex", "dsh"])
async def test_real_transcripts_that_grow_do_not_bring_a_word_back(host, run, tmp_path, tool):
    checked = 0
    for number, sample in enumerate(sorted((SAMPLES / tool).rglob("*.jsonl*"))[:3]):
        with zstandard.open(sample) if sample.suffix == ".zstd" else sample.open("rb") as file:
            lines = file.read().splitlines(keepends=True)
        (path := tmp_path / f"{number}.jsonl").write_bytes(b"".join(lines[: len(lines) * 2 // 3]))
        ((session_id, _),) = await run(path)
        if session_id and (title := (await host.rows())[session_id]["title"]):
            await host.call("session.redact", sessionId=session_id, text=(word := title[:20]))
            path.write_bytes(b"".join(lines))
            assert await run(path) in ([(session_id, "imported")], [(session_id, "unchanged")])
            assert json.dumps(word)[1:-1] not in json.dumps(await host.events(session_id))
            checked += 1
    assert checked


def test_no_redaction_takes_a_tools_name_out_of_a_source():
    """An import would then not find its session, and would make another with the text in it."""
    for tool in filter(lambda name: len(name) >= SHORTEST_BYTES, TOOLS):
        assert Redactor(Target(tool)).value(LegacyImport([], {"tool": tool})).source == {"tool": tool}
