"""The options of `search`, `list` and `workspaces`, and what they print."""

import json
import shlex
from datetime import datetime

import pytest

from projections.search import finder
from sessiongate_client import Client
from tests.cli.running import invoke
from tests.support import TOKEN, message

MARCH = round(datetime(2026, 3, 1, 14, 30).timestamp() * 1000)


@pytest.fixture
async def stocked(host):
    call = {"type": "tool-call", "id": "c", "name": "bash", "arguments": '{"command": "cd x\\npytest -k test_jitter"}'}
    ran = {"id": "ran", "role": "assistant", "content": [call], "time": MARCH}
    said = [message("asked", "Fix parseRetryAfter", time=MARCH), ran]
    old = {"sessionId": "old-one", "createdAt": MARCH, "cwd": "/w", "meta": {"n": 7, "ticket": "42"}}
    await host.call("session.import", **old, source={"tool": "codex"}, messages=said)
    replies = [message(id, "fix it", "assistant") for id in ("a", "b")]
    await host.new("new-one", *replies, cwd="/x", parentSessionId="old-one", meta={"n": "7"})
    await host.call("session.update", sessionId="new-one", tags=["t"])
    return host


async def found(host, key, *args):
    return [item[key] for item in json.loads((await invoke(host, *args, "--json")).stdout)["items"]]


@pytest.mark.contract
async def test_a_search_that_finds_nothing_widens_and_says_so(stocked):
    for query, match, hit in (("test_jitter", "substring", "ran"), ("RetryAfter", "substring", "asked"),
                              ("jitt pyt", "prefix", "ran")):  # fmt: skip
        shown = await invoke(stocked, "search", query)
        assert f"--at {hit}" in shown.stdout and f"--in all --match {match}" in shown.stderr
    assert await found(stocked, "messageId", "search", "test_jitter") == []
    for args in (["RetryAfter", "--match", "words"], ["RetryAfter", "--in", "prompt"], ["absent"]):
        assert (await invoke(stocked, "search", *args)).output == "No matches.\n"
    narrow = (await invoke(stocked, "search", "fix")).stderr
    assert "No whole words" not in narrow and "add --in all" in narrow and "add --match substring" in narrow


async def test_a_hit_says_where_it_lies_and_how_to_open_it(stocked):
    await stocked.call("session.update", sessionId="old-one", archived=True)
    shown = await invoke(stocked, "search", "pytest -k", "--group")
    assert shown.stdout.splitlines() == [
        "old-one  [archived] Fix parseRetryAfter",
        "  2026-03-01 14:30  tool-call  codex  /w  --at ran  1 hit",
        "  bash command: cd x pytest -k test_jitter",
    ]
    _, *command = shlex.split(shown.stderr.partition("To open the first: ")[2])
    assert "\n> pytest -k test_jitter\n" in (await invoke(stocked, *command)).stdout


async def test_every_hit_has_an_option_that_is_safe_to_paste(host):
    await host.new("s", message("m1; touch PWNED", "needle"), message("m\n2", "needle"), message("m3", "needle"))
    lines = (await invoke(host, "search", "needle")).stdout.splitlines()[1::3]
    assert [line.split("  ")[-1] for line in lines] == ["--at m3", "(--json gives its id)", "--at 'm1; touch PWNED'"]


async def test_the_advice_for_more_hits_goes_on_with_the_wider_search(stocked):
    first = await invoke(stocked, "search", "ix i", "-n", "1")
    flags = first.stderr.partition("add --all, or ")[2].split()
    assert "--at b" in first.stdout and await found(stocked, "messageId", "search", "ix i", *flags) == ["a"]


async def test_the_command_and_the_python_client_go_on_past_empty_pages(host, monkeypatch):
    monkeypatch.setattr(finder, "BUDGET", 0)
    monkeypatch.setattr(finder, "_SLICE_ENTRIES", 2)
    await host.new("s", message("hit", "foo.bar"), *(message(f"m{n}", "foo bar") for n in range(6)))
    await host.settle()
    first = await host.call("session.search", query="foo.bar", match="substring")
    assert first["nextCursor"] and not first["items"]
    assert await found(host, "messageId", "search", "foo.bar", "--match", "substring", "-n", "1") == ["hit"]
    async with Client(host.url, TOKEN) as client:
        hits = [hit async for hit in client.search("foo.bar", match="substring", in_=["prompt"], after=MARCH)]
    assert [(hit["messageId"], hit["in"]) for hit in hits] == [("hit", "prompt")]


async def test_the_options_reach_the_search(stocked):
    for args, hits in (
        (["fix", "--in", "prompt,reasoning", "--in", "title"], {"asked", ""}),
        (["pars", "--match", "prefix"], {"asked"}),
        (["fix", "--group", "--order", "relevance", "--tag", "t"], {"b"}),
        (["fix", "--tool", "codex", "--all"], {"asked"}),
        (["fix", "--after", "2026-03-01", "--before", "2026-03-01 14:31"], {"asked"}),
        (["fix", "--before", "2026-03-01"], set()),
        (["fix", "--parent", "old"], {"a", "b"}),
    ):
        assert set(await found(stocked, "messageId", "search", *args)) == hits, args


async def test_the_filters_reach_the_list(stocked):
    for args, ids in (
        (["--all"], ["new-one", "old-one"]),
        (["--parent", "old", "--after", "1h"], ["new-one"]),
        (["--meta", "n=7", "--meta", 'ticket="42"'], ["old-one"]),
        (["--meta", "ticket=42"], []),  # It means the number, even though only the text is stored.
        (["--meta", 'n="7"'], ["new-one"]),
        (["--meta", f"n={2**70}"], []),
        (["--tool", "codex", "--model", "none"], []),
    ):
        assert await found(stocked, "sessionId", "list", *args) == ids, args
    assert await found(stocked, "cwd", "workspaces") == ["/x", "/w"]
    assert (await invoke(stocked, "workspaces", "-n", "1")).stdout.split()[3::3] == ["/x", "1"]


async def test_a_parent_that_has_gone_is_still_a_whole_id(stocked):
    await stocked.new("orphan", parentSessionId="old")
    assert await found(stocked, "sessionId", "list", "--parent", "old") == ["orphan"]


async def test_bad_options_name_the_cause(host):
    for args, cause in (
        (["list", "--after", "3m"], "'3m' is not a date"),
        (["list", "--after", "1d", "--before", "7d"], "--after must be earlier"),
        (["list", "--meta", "n"], "KEY=VALUE"),
        (["list", "--meta", "n=1", "--meta", "n=2"], "two values"),
        (["search", "x", "--in", "prompt,tools"], "'tools' is not one of"),
    ):
        assert cause in (await invoke(host, *args, status=2)).stderr
