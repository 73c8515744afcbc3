"""What an import reads when it is repeated."""

import json
from contextlib import closing

import pytest

from gateway.formats.source_file import SourceFile
from gateway.importer.ledger import Ledger
from tests.formats.dsh_log import Log
from tests.formats.importing import import_paths
from tests.formats.reading import write_lines
from tests.support import message


@pytest.fixture(params=["folder", "url"])
def run(request, host, tmp_path, monkeypatch):
    """Gives the statuses, and how many bytes of transcripts were read."""
    sizes, pieces = [], SourceFile.pieces

    def counted(file, offset=0):
        for piece in pieces(file, offset):
            sizes.append(len(piece))
            yield piece

    async def run(**options):
        sizes.clear()
        outcomes = import_paths(host.remote, [tmp_path / "in"], ledger=ledger, **options)
        return [each.status async for each in outcomes], sum(sizes)

    monkeypatch.setattr(SourceFile, "pieces", counted)
    with closing(Ledger.of_folder(host.data) if request.param == "folder" else Ledger(tmp_path / "ledger")) as ledger:
        run.path = ledger._path
        yield run


async def test_nothing_is_read_until_the_file_or_its_session_is_another(host, run, tmp_path):
    log = Log().turn(1, "a secret")
    log.write(path := tmp_path / "in" / "log.jsonl")
    (tmp_path / "in" / "notes.json").write_text("{}")
    assert (await run())[0] == ["imported"]
    assert await run() == (["unchanged"], 0)
    await host.call("history.append", sessionId="s", messages=[message("own")])
    assert await run() == (["unchanged"], 0)
    log.turn(2).write(path)
    assert (await run())[0] == ["imported"]
    await host.call("session.redact", sessionId="s", text="secret")
    assert (await run())[1] > 0
    await host.call("session.delete", sessionId="s")
    assert (await run())[0] == ["skipped"]
    assert await run() == (["skipped"], 0)
    await host.call("session.restore", sessionId="s")
    assert (await run())[0] == ["unchanged"]
    await host.call("session.delete", sessionId="s", purge=True)
    assert [(await run())[0], (await run(again=True))[0]] == [["skipped"], ["imported"]]


async def test_a_corrupt_ledger_costs_one_reading(run, tmp_path):
    run.path.parent.mkdir(exist_ok=True)
    run.path.write_bytes(b"junk" * 1000)
    Log().turn(1).write(tmp_path / "in" / "log.jsonl")
    assert (await run())[0] == ["imported"]
    assert await run() == (["unchanged"], 0)


def said(number):
    role = ("user", "assistant")[number % 2]
    body = {"id": f"m{number}", "role": role, "content": "word " * 2000}
    return {"type": role, "uuid": f"u{number}", "parentUuid": f"u{number - 1}", "sessionId": "s", "message": body}


async def test_a_new_line_costs_the_same_however_long_the_file_is(host, run, tmp_path):
    path = write_lines(tmp_path / "in" / "s.jsonl", map(said, range(600)))
    await run()
    for number in (600, 601, 602):
        with path.open("a") as file:
            file.write(json.dumps(said(number)) + "\n")
        statuses, read = await run()
        assert (statuses, read < path.stat().st_size / 4) == (["imported"], True)
    assert (await host.ids("s"))[-4:] == ["u599", "u600", "u601", "u602"]


async def test_a_change_to_a_side_file_is_noticed(host, run, tmp_path):
    write_lines(tmp_path / "in" / "s.jsonl", map(said, range(2)))
    await run()
    for title in ("First", "Second"):
        write_lines(tmp_path / "in" / "s" / "custom-title.json", [{"customTitle": title}])
        assert (await run())[0] == ["imported"]
        assert ((await host.rows())["s"]["title"], await run()) == (title, (["unchanged"], 0))


async def test_saved_output_that_turns_up_later_replaces_its_preview(host, run, tmp_path):
    side, rows = tmp_path / "in" / "s" / "tool-results" / "c.txt", list(map(said, range(6)))
    preview = f"<persisted-output>\nOutput too large (50KB). Full output saved to: {side}\n\n</persisted-output>"
    rows[1]["message"]["content"] = [{"type": "tool_use", "id": "c", "name": "ls", "input": {}}]
    rows[2]["message"]["content"] = [{"type": "tool_result", "tool_use_id": "c", "content": preview}]
    write_lines(tmp_path / "in" / "s.jsonl", rows)
    await run()
    side.parent.mkdir(parents=True)
    side.write_text("sprinkler")
    assert ((await run())[0], await host.search("sprinkler")) == (["imported"], ["u2"])
