"""Commands take the start of a session's id."""

import pytest

from gateway.rpc.table import METHODS
from gateway.session_ids import resolve_id
from persistence.errors import Conflict, InvalidParams
from tests.cli.running import invoke, on_terminal
from tests.support import message, turn

UUID = "7f3a9c21-1111-4111-8111-111111111111"
LONG = "長" * 100  # Its file is named by a hash.


@pytest.mark.contract
async def test_ids_are_found_by_prefix_as_they_come_and_go(host):
    async def found(prefix, **params):
        return tuple((await host.call("session.ids", prefix=prefix, **params)).values())

    for id in ("ab", "a", "aB", "a%", "a\0", "a\U0010ffff", "b", "A", "長x", LONG):
        await host.new(id)
    assert await found("a") == (["a", "a\0", "a%", "aB", "ab", "a\U0010ffff"], [])
    assert await found("a", limit=2) == (["a", "a\0"], [])
    assert await found("a%") == (["a%"], [])
    for _ in range(2):
        await host.call("session.delete", sessionId=await host.new(LONG))
    assert await found("長") == (["長x"], [LONG])
    await host.call("session.restore", sessionId=LONG)
    await host.restart()
    assert await found("長") == (["長x", LONG], [LONG])
    await host.call("session.delete", sessionId=LONG, purge=True)
    assert await found("長") == (["長x"], [])


async def test_many_stored_ids_are_sorted_and_a_few_are_named(cold):
    for number in range(120):
        cold.seed(f"s{number}")
    host = await cold.start()
    assert (await host.call("session.ids", prefix="s11", limit=3))["present"] == ["s11", "s110", "s111"]
    with pytest.raises(Conflict, match=r"s0\n  s1\n  s10\n(  s10\d\n){7}  and more"):
        await resolve_id(host.remote, "s")


async def test_what_a_prefix_stands_for(host, monkeypatch):
    for id in ("s1", "s10", "s2", UUID, f"{UUID}-agent-a", f"{UUID}-agent-b"):
        await host.new(id)
    await host.call("session.update", sessionId=UUID, archived=True)
    for typed, meant in (("s1", "s1"), ("7f3a9c21", UUID), ("absent", "absent")):
        assert await resolve_id(host.remote, typed) == meant
    with pytest.raises(Conflict, match=r"agent-a\n.*agent-b"):
        await resolve_id(host.remote, f"{UUID}-")
    with pytest.raises(InvalidParams, match="empty"):
        await resolve_id(host.remote, "")
    monkeypatch.delitem(METHODS, "session.ids")  # An earlier release lacks it.
    assert await resolve_id(host.remote, "7f3a9c21") == "7f3a9c21"


@pytest.mark.contract
async def test_every_command_takes_a_prefix(host):
    await host.new(UUID, message("m", "a private needle"))
    for command, *rest in (
        ["show"], ["export", "--format", "json"], ["rename", "New"], ["archive"], ["repair"], ["compact"],
        ["verify", "--json"], ["delete"], ["restore"],
    ):  # fmt: skip
        assert UUID in (await invoke(host, command, "7f3a", *rest)).stdout
    assert UUID in (await invoke(host, "search", "needle", "--session", "7f3a")).stdout
    assert UUID in (await invoke(host, "resume", "7f3a", status=1)).stderr
    assert UUID in (await invoke(host, "redact", UUID, input="private")).stdout
    assert "Found 0" in (await invoke(host, "secrets", "7f3a")).stdout
    assert (await invoke(host, "fork", "7f3a", "--id", "7f")).stdout == "7f\n"


async def test_an_ambiguous_prefix_changes_nothing(host):
    for id in ("abc", "abd", "xyz"):
        await host.new(id, message("m", "private"))
    for args in (["delete", "ab"], ["rename", "ab", "New"], ["redact", "xyz", "ab"]):
        assert "abc\n  abd" in (await invoke(host, *args, input="private", status=1)).stderr
    assert [row["title"] for row in (await host.rows()).values()] == ["private"] * 3


async def test_a_command_that_is_run_again_does_not_move_on_to_another_session(host):
    for id in ("s1", "s10", UUID, f"{UUID}-agent-a"):
        await host.new(id)
    for args in (["s1"], ["7f3a9c21"], ["s1", "--purge"], [UUID, "--purge"]):
        await invoke(host, "delete", *args)
        await invoke(host, "delete", *args, status=1)
    assert "if you mean 's10'" in (await invoke(host, "delete", "s1", status=1)).stderr
    assert set(await host.rows()) == {"s10", f"{UUID}-agent-a"}
    await host.new("s1")
    await invoke(host, "delete", "s10")
    await invoke(host, "restore", "s1", status=1)
    assert "s10" not in await host.rows()


async def test_a_script_never_changes_a_session_that_it_may_not_have_meant(host):
    subagent, ulid = "0a0a0a0a-1111-4111-8111-111111111111-agent-1", "ses_01ARZ3NDEKTSV4RRFFQ69G5FAV"
    starts = {"s10": ["s1"], "job-1-retry": ["job-1"], subagent: [subagent[:36], subagent[:8]], UUID: ["7"],
              "customersupportticket10": ["customersupportticket1"], ulid: ["ses_0"]}  # fmt: skip
    for id in starts:
        await host.new(id, message("m", "private"))
    before = await host.rows()
    changes = ["rename", "New"], ["archive"], ["fork"], ["repair"], ["delete", "-y"]
    final = ["redact"], ["delete", "--purge", "-y"], ["secrets", "--redact", "all"]
    cases = [(id, typed, ["archive"]) for id in starts for typed in starts[id]]
    cases += [("s10", "s1", args) for args in changes] + [(UUID, "7f3a9c21", args) for args in final]
    for id, typed, (command, *rest) in cases:
        assert f"if you mean {id!r}" in (await invoke(host, command, typed, *rest, input="private", status=1)).stderr
    assert await host.rows() == before
    assert ulid in (await invoke(host, "archive", "ses_01AR")).stdout
    await invoke(host, "delete", "s10")
    assert "if you mean 's10'" in (await invoke(host, "restore", "s1", status=1)).stderr


async def test_a_person_is_asked_about_a_doubtful_prefix(cold):
    cold.seed("s10", turn(1, message("m", "Oslo")))
    seen = await on_terminal(cold.data, "archive", "s1", typed=b"y\n")
    assert "Archive s10 (Oslo)?" in seen and "Archived s10" in seen


async def test_an_id_that_cannot_be_one_is_refused_in_plain_words(host):
    await host.new("s", message("m"))
    for args in (["show", "s", "--at"], ["usage", "--session"], ["fork", "s", "--id"], ["list", "--parent"]):
        assert "id cannot be empty" in (await invoke(host, *args, "", status=1)).stderr
    assert "id cannot be that long" in (await invoke(host, "show", "s", "--at", "m" * 201, status=1)).stderr


async def test_a_purge_by_prefix_asks_with_the_whole_id(cold):
    cold.seed(UUID, turn(1, message("m", "Oslo")))
    seen = await on_terminal(cold.data, "delete", "7f3a", "--purge", typed=b"y\n")
    assert f"Purge {UUID} (Oslo)?" in seen and not cold.path(UUID).exists()
