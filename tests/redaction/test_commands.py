import base64
import json
import random
import string
import sys
from importlib.util import find_spec

import pytest

from gateway.cli.key_rules import Rules
from gateway.data_folder import CannotServe
from persistence.errors import Conflict, NotFound
from tests.cli.running import on_terminal, run, run_json
from tests.redaction.traces import KEY, MARK, data_url, places_of, upload, with_file
from tests.support import chunk, event, message, turn

needs_rules = pytest.mark.skipif(not find_spec("betterleaks"), reason="needs the `secrets` extra")
_random = random.Random(1)


def made_up(length, letters=string.ascii_letters + string.digits):
    return "".join(_random.choices(letters, k=length))


OPENAI = f"sk-proj-{made_up(74)}T3BlbkFJ{made_up(74)}"
ANTHROPIC, SUBSCRIPTION = f"sk-ant-api03-{made_up(93)}AA", f"sk-ant-oat01-{made_up(95)}"
GITHUB, GITHUB_FINE = f"ghp_{made_up(36)}", f"github_pat_{made_up(22)}_{made_up(59)}"
AWS_ID, AWS_SECRET = "AKIA" + made_up(16, string.ascii_uppercase), made_up(40)
PRIVATE = "\n".join(["-----BEGIN PRIVATE KEY-----", *(made_up(64) for _ in range(9)), "-----END PRIVATE KEY-----"])
ALL = [OPENAI, ANTHROPIC, SUBSCRIPTION, GITHUB, GITHUB_FINE, AWS_ID, AWS_SECRET, PRIVATE]


async def test_redact_reads_its_text_from_standard_input(host):
    for id in ("s", "other"):
        await host.new(id, message("m", f"a {KEY} b"))
    done = await run(host.data, "redact", "s", input=b"\xef\xbb\xbf" + KEY.encode() + b"\r\n")
    assert done.out.splitlines() == ["s  1 place", "Redacted 1 place in 1 session."]
    await host.new("binary", with_file("f", data_url(b"\0" + KEY.encode())))
    result = await run_json(host.data, "redact", input=KEY.encode("utf-16"), status=1)
    assert [[item["sessionId"] for item in result[part]] for part in ("items", "left")] == [["other"], ["binary"]]
    assert (await host.history("other"))[0]["message"] == message("m", f"a {MARK} b")
    assert "at least 4 bytes" in (await run(host.data, "redact", status=1)).err
    mistaken = (await run(host.data, "redact", KEY, input=b"something", status=1)).err
    assert "standard input" in mistaken and KEY not in mistaken


@needs_rules
async def test_secrets_finds_keys_wherever_they_stand_and_never_prints_one(host):
    call = {"type": "tool-call", "id": "c", "name": "write", "arguments": json.dumps({"content": PRIVATE})}
    env = f"{'#' * 300_000}\nAWS_ACCESS_KEY_ID={AWS_ID}\nAWS_SECRET_ACCESS_KEY={AWS_SECRET}\n".encode()
    files = with_file("env", await upload(host, env)), with_file("small", data_url(GITHUB_FINE.encode()))
    await host.new("s", message("m", f"\0Use {OPENAI}, please"), {"role": "assistant", "content": [call]}, *files)
    await host.call("history.upsert", sessionId="s", message=message("m", "edited"))
    await host.new("open", cwd=f"/{SUBSCRIPTION}")
    await host.call("session.append", sessionId="open", events=[event("turn/start", 1), *map(chunk, GITHUB)])
    await host.new("gone", *(message(f"m{n}") for n in range(400)), message("late", f"({ANTHROPIC})"))
    await host.call("session.delete", sessionId="gone")

    listed = await run(host.data, "secrets", "--json")
    by_start = {item["masked"][:6]: item for item in json.loads(listed.out)["items"]}
    assert len(json.loads(listed.out)["items"]) == len(ALL)
    assert by_start["sk-pro"]["places"] == [{"sessionId": "s", "deletedAt": None, "seq": 1, "messageId": "m"}]
    one = await run(host.data, "secrets", "--redact", by_start["sk-pro"]["id"])
    assert await places_of(host, OPENAI[20:]) == set() != await places_of(host, ANTHROPIC)
    wrong = await run(host.data, "secrets", "--redact", ANTHROPIC, status=1)
    rest = await run(host.data, "secrets", "--redact", "all", "--json")
    assert await places_of(host, *(key[-40:-28] or key for key in ALL), *(key[-12:] for key in ALL[:-1])) == set()
    printed = "".join(done.out + done.err for done in (listed, one, wrong, rest))
    assert [key for key in ALL if key[len(key) // 2 :][:10] in printed] == []


@needs_rules
@pytest.mark.parametrize("padding", [100, 10_000])
async def test_a_text_is_searched_whatever_it_begins_with_and_however_its_base64_is_wrapped(host, padding):
    like_a_bitmap = await upload(host, f"BMI,weight\n{GITHUB}\n".encode())
    wrapped = "data:text/plain;base64," + base64.encodebytes(f"{'#' * padding}\n{GITHUB_FINE}\n".encode()).decode()
    await host.new("s", with_file("a", like_a_bitmap), with_file("b", wrapped))
    done = await run(host.data, "secrets", "--redact", "all")
    assert done.out.splitlines()[-3:] == ["Found 2 likely keys.", "s  2 places", "Redacted 2 places in 1 session."]
    assert (await run_json(host.data, "secrets"))["items"] == []


@needs_rules
async def test_secrets_asks_on_a_terminal(host):
    await host.new("s", message("m", f"Take {GITHUB}."))
    shown = await on_terminal(host.data, "secrets", columns=160, typed=b"all\n")
    assert "github-pat" in shown and "Redacted 1 place" in shown and GITHUB not in shown


def test_secrets_says_how_to_install_its_rules(monkeypatch):
    monkeypatch.setitem(sys.modules, "betterleaks", None)
    with pytest.raises(CannotServe, match=r"pip install '\.\[secrets\]'"):
        Rules()


@pytest.mark.contract
async def test_the_trash_is_read_a_page_at_a_time(host):
    await host.new("s", message("a", KEY), message("b"))
    events = await host.events("s")
    await host.call("session.delete", sessionId="s")
    deleted = {"sessionId": "s", "deletedAt": (await host.call("trash.list"))["items"][0]["deletedAt"]}
    first = await host.call("trash.events", **deleted, limit=4)
    second = await host.call("trash.events", **deleted, cursor=first["nextCursor"])
    assert (first["events"] + second["events"], second["nextCursor"]) == (events, None)
    await host.call("gateway.redact", text=KEY)
    with pytest.raises(Conflict):
        await host.call("trash.events", **deleted, cursor=first["nextCursor"])
    with pytest.raises(NotFound):
        await host.call("trash.events", sessionId="s", deletedAt=1)


@needs_rules
async def test_damage_in_the_trash_is_reported_by_both_commands(cold):
    frames = cold.seed("s", turn(1, message("m", GITHUB)), turn(2, message("n")), turn(3, message("o")))
    await cold.overwrite_commit("s", 1, frames[2][:-1] + bytes([frames[2][-1] ^ 1]))
    await cold.start()
    await cold.call("session.delete", sessionId="s")
    done = await run(cold.data, "secrets", "--redact", "all", status=1)
    assert "not searched to its end" in done.out and "text may remain: the log is damaged" in done.out
