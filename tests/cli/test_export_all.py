"""`sessiongate export --all`."""

import re

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from tests.attachments import data_url, file, holding, image, picture, upload
from tests.cli.running import run
from tests.support import TOKEN, Host, message, turn

IDS = ["plain", "Plain", "../up", "a/b\\c", "con", "nul.txt", "ends. ", "session", "-rf", "\0\x1b", "é" * 200]


def export_all(host, folder, *flags, status=0):
    return run(None, "export", "--all", str(folder), "--url", host.url, "--token", TOKEN, *flags, status=status)


async def everything(host):
    rows = await host.rows() | await host.rows(archived=True)
    return {id: (row, await host.events(id)) for id, row in rows.items()}


@pytest.mark.contract
async def test_an_import_of_the_folder_brings_everything_back(host, tmp_path):
    for id in IDS:
        await host.new(id, message("m", f"said in {id}"))
    link = await upload(host, picture(1))
    await host.new("attached", holding("m", image(data_url(picture())), file(link)))
    await host.call("session.update", sessionId=await host.new("old", message("m")), archived=True, tags=["t"])
    await host.new("blank")
    await host.call("session.delete", sessionId=await host.new("binned", message("m")))

    done = await export_all(host, out := tmp_path / "new" / "out")
    assert f"Exported {len(IDS) + 3} sessions" in done.out
    assert "Left out 1 session in the trash" in done.out
    names = {path.name for path in out.iterdir()}
    assert len(names) == len(IDS) + 3
    assert all(re.fullmatch(r"(?!con\.|nul\.|-)[a-z0-9%~_-]{1,200}\.jsonl", name) for name in names)

    copy = await Host(tmp_path / "copy").start()
    try:
        await run(copy.data, "import", str(out))
        assert await everything(copy) == await everything(host)
        async with copy.remote.transfer("GET", link) as response:
            assert await response.read() == picture(1)
    finally:
        await copy.stop()


@pytest.mark.contract
async def test_damage_costs_neither_the_other_sessions_nor_an_earlier_export(cold, tmp_path):
    for name in ("bad", "good", "worse"):
        cold.seed(name, *(turn(number, message(f"m{number}", "words " * 50)) for number in (1, 2, 3)))
    host = await cold.start()
    await export_all(host, out := tmp_path / "out")
    earlier = (out / "bad.jsonl").read_bytes()
    (out / "worse.jsonl").unlink()
    await host.call("history.append", sessionId="good", messages=[message("later")])
    for name in ("bad", "worse"):
        await host.overwrite_commit(name, 1, b"not a frame")
    await host.restart()

    done = await export_all(host, out, status=1)
    assert "Exported 1 session" in done.out and "2 damaged" in done.out
    assert re.search(r"damaged bad: .*; kept the earlier bad.jsonl", done.err)
    assert re.search(r"damaged worse: .*; worse.jsonl has what can be read", done.err)
    assert (out / "bad.jsonl").read_bytes() == earlier
    assert '"m1"' in (out / "worse.jsonl").read_text()
    assert '"later"' in (out / "good.jsonl").read_text()
    assert len(list(out.iterdir())) == 3


async def test_a_session_that_cannot_be_read_or_written_is_named(cold, tmp_path):
    cold.seed("newer", version=999)
    for name in ("blocked", "good"):
        cold.seed(name, turn(1, message("m", "hello")))
    (tmp_path / "out" / "blocked.md").mkdir(parents=True)
    done = await run(cold.data, "export", "--all", str(tmp_path / "out"), "--format", "markdown", status=1)
    assert [line.split(":")[0] for line in done.err.splitlines()][-2:] == ["failed blocked", "failed newer"]
    assert "hello" in (tmp_path / "out" / "good.md").read_text()


def test_it_takes_an_id_or_a_folder(tmp_path):
    for arguments in ([], ["s", "--all", str(tmp_path)]):
        done = CliRunner().invoke(main, ["export", "--data", str(tmp_path), *arguments])
        assert (done.exit_code, "--all DIR" in done.output) == (2, True)
