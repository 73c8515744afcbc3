import asyncio
import json
import re
import subprocess

from rich.cells import cell_len

from tests.cli.running import on_terminal, run, run_json
from tests.support import COMMAND, TOKEN, message, turn

HOSTILE = "[red]x[/] \x1b]0;owned\x07 \x9b2J \u202e 日本語 needle"


def ids(page):
    return [row["sessionId"] for row in page["items"]]


async def test_reading_offline_is_complete_and_writes_to_no_log(cold):
    cold.seed("long", turn(1, *(message(f"m{n}") for n in range(2100))))
    cold.seed("other", turn(1, message("a", "a needle here")), cwd="/w")
    before = cold.path("long").read_bytes()
    assert ids(await run_json(cold.data, "search", "NEEDLE")) == ["other"]
    assert [row["title"] for row in (await run_json(cold.data, "list", "--cwd", "/w"))["items"]] == ["a needle here"]
    for flags, first in ((["--all"], 0), (["-n", "1001"], 1099)):
        shown = await run_json(cold.data, "show", "long", *flags)
        assert [item["message"]["id"] for item in shown["items"]] == [f"m{n}" for n in range(first, 2100)]
    assert cold.path("long").read_bytes() == before


async def test_search_is_complete_on_a_gateway_that_does_not_catch_up(cold):
    cold.seed("s", turn(1, message("a", "needle")))
    host = await cold.start(catch_up=False)
    assert ids(await run_json(None, "search", "needle", "--url", host.url, "--token", TOKEN)) == ["s"]


async def test_a_session_from_rename_to_purge(host):
    await host.new("s", message("a"))
    await run(host.data, "rename", "s", "New")
    copy = (await run(host.data, "fork", "s")).out.strip()
    await run(host.data, "archive", copy)
    assert (await host.rows(archived=True))[copy]["title"] == "New"
    assert "Aborted" in await on_terminal(host.data, "delete", "s", "--purge", typed=b"n\n")
    await run(host.data, "delete", "s")
    assert "New" in (await run(host.data, "trash")).out
    await run(host.data, "restore", "s")
    assert await host.ids("s") == ["a"]
    await host.call("session.delete", sessionId="s")
    assert await run_json(host.data, "trash", "--empty") == {"purged": 1}


async def test_damage_is_shown_found_and_repaired(cold):
    frames = cold.seed("s", *(turn(n, message(f"m{n}")) for n in (1, 2, 3)))
    frames[2] = frames[2][:-1] + bytes([frames[2][-1] ^ 1])
    cold.path("s").write_bytes(b"".join(frames))
    shown = await run(cold.data, "show", "s", status=1)
    assert "m1" in shown.out and "repair" in shown.err
    assert "s  damaged" in (await run(cold.data, "verify", status=1)).out
    repaired = (await run(cold.data, "repair", "s")).out
    assert "lost no messages" in repaired and "Read 1 message from the bad bytes, unchecked: m2" in repaired
    assert "The next message was read from damaged bytes" in (await run(cold.data, "show", "s")).out
    assert "10 events: 0 problems" in (await run(cold.data, "verify")).out


async def test_no_command_advises_repairing_the_log_of_a_later_release(cold):
    cold.seed("s", turn(1, message("m1")), [{"type": "turn/paused", "data": {}}])
    for command, status in (("show", 1), ("export", 0), ("verify", 1)):
        ran = await run(cold.data, command, "s", status=status)
        assert "newer release" in ran.out + ran.err and "repair" not in ran.out + ran.err


async def test_upkeep_covers_archived_sessions(cold):
    cold.seed("s", *(turn(n, message(f"m{n}")) for n in range(1, 40)))
    await run(cold.data, "call", "session.update", "-", input=b'\xef\xbb\xbf{"sessionId": "s",\r\n"archived": true}')
    before = cold.path("s").stat().st_size
    done = await run_json(cold.data, "compact")
    assert before == done["bytesBefore"] > done["bytesAfter"] == (await run_json(cold.data, "stats"))["logBytes"]
    assert (await run_json(cold.data, "reindex"))["pending"] == 0


async def test_stored_text_stays_text_and_ids_stay_whole(host):
    id, title = "a-long-id-" * 5, HOSTILE + "語" * 100
    await host.new(id, message("a", HOSTILE), title=title)
    narrow, wide, found, shown, as_json, piped, in_ascii = await asyncio.gather(
        on_terminal(host.data, "list", columns=30),
        on_terminal(host.data, "list", columns=120),
        on_terminal(host.data, "search", "needle"),
        on_terminal(host.data, "show", id),
        on_terminal(host.data, "list", "--json"),
        run(host.data, "list", PYTHONIOENCODING="ascii"),
        run_json(host.data, "list", PYTHONIOENCODING="ascii"),
    )
    for seen in (narrow, wide, found, shown, as_json):
        assert id in seen and "[red]x[/]" in seen and not re.search("\x1b]|[\x07\x9b\u202e]", seen)
    assert max(map(cell_len, re.sub("\x1b.*?m", "", wide).splitlines())) == 120
    assert "\x1b[1;7mneedle\x1b[0m" in found
    assert json.loads(as_json)["items"][0]["title"] == in_ascii["items"][0]["title"] == title
    assert "needle" + "?" * 100 in piped.out


async def test_mistakes_get_a_clear_error(host, tmp_path):
    for data, args, status, cause in (
        (tmp_path / "typo", ["list"], 1, "not a data folder"),
        (None, ["list", "--url", "nonsense", "--token", TOKEN], 2, "--url must be"),
        (None, ["list", "--url", host.url, "--token", "wrong"], 1, "401"),
        (host.data, ["call", "session.list", "{oops"], 2, "JSON object"),
        (host.data, ["call", "session.peek", '{"sessionId": "x"}'], 1, "not_found"),
    ):
        assert cause in (await run(data, *args, status=status)).err
    assert not (tmp_path / "typo").exists()


async def test_a_closed_pipe_ends_quietly(cold):
    cold.seed("s", turn(1, *(message(f"m{n}", "words " * 2000) for n in range(30))))
    command = [*COMMAND, "show", "s", "--all", "--data", str(cold.data)]
    process = await asyncio.to_thread(subprocess.Popen, command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
