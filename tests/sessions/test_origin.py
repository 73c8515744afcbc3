"""What a summary says of where a session came from: its tool, its model, its length, its relation and its folder."""

import random

import pytest

from tests.support import T0, busy_worker, event, message, set_clock, turn


def reply(id, model):
    return message(id, role="assistant", meta={"model": model})


async def summary(host, session_id="s"):
    """The list and the session's actor work a summary out separately, and must agree."""
    listed = (await host.rows())[session_id]
    assert listed == (await host.call("session.peek", sessionId=session_id))["session"]
    return listed


async def origin(host, session_id="s"):
    found = await summary(host, session_id)
    return found["tool"], found["relation"], found["parentSessionId"]


async def declare(host, session_id="s", **data):
    await host.call("session.append", sessionId=session_id, events=[event("x-origin", **data)])


async def imported(host, session_id="s", tool="codex", **fields):
    source = {"tool": tool, "sessionId": session_id}
    await host.call("session.import", sessionId=session_id, source=source, messages=[message("a")], **fields)


@pytest.mark.contract
async def test_a_new_session_has_no_origin(host):
    await host.new("s", message("a"), parentSessionId="p")
    found = await summary(host)
    assert [found[key] for key in ("tool", "model", "messageCount", "relation")] == [None, None, 1, None]


@pytest.mark.contract
async def test_the_last_declaration_counts_and_a_fork_keeps_only_its_tool(host):
    await imported(host, parentSessionId="guessed", createdAt=T0)
    assert await origin(host) == ("codex", None, "guessed")
    await declare(host, sessionId="s", tool="pi", relation="fork", parentSessionId=None)
    assert await origin(host) == ("pi", "fork", None)
    await declare(host, sessionId="s", tool="opencode", relation="subagent", parentSessionId="p")
    await host.call("session.fork", sessionId="s", newSessionId="f")
    assert await host.events("f") == await host.events("s")
    for _ in range(2):
        assert await origin(host) == ("opencode", "subagent", "p")
        assert await origin(host, "f") == ("opencode", "fork", "s")
        assert (list(await host.rows(topLevel=True)), set(await host.rows())) == (["f"], {"s", "f"})
        await (await host.rebuild()).settle()


@pytest.mark.contract
async def test_bad_declarations_change_nothing(host):
    await imported(host, "odd", tool=["codex"])
    await imported(host)
    good = {"sessionId": "s", "tool": "pi", "relation": "subagent", "parentSessionId": "p"}
    for bad in ({"sessionId": 1}, {"tool": {}}, {"tool": "x" * 201}, {"relation": "twin"}, {"parentSessionId": "s"}):
        await declare(host, **good | bad)
    await declare(host)
    assert (await origin(host), await origin(host, "odd")) == (("codex", None, None), (None, None, None))


@pytest.mark.contract
async def test_a_fork_is_known_even_if_it_is_empty_or_as_old_as_its_events(host, monkeypatch):
    set_clock(monkeypatch, lambda: T0)
    await host.new("s", message("a"))
    await host.call("session.fork", sessionId="s", newSessionId="whole")
    await host.call("session.fork", sessionId="s", newSessionId="empty", atSeq=-1)
    await host.call("session.fork", sessionId="empty", newSessionId="again")
    assert await host.events("whole") == await host.events("s")
    found = [await origin(host, id) for id in ("whole", "empty", "again")]
    assert found == [(None, "fork", "s"), (None, "fork", "s"), (None, "fork", "empty")]
    assert (await summary(host, "empty"))["blank"]


@pytest.mark.contract
async def test_the_model_is_that_of_the_latest_reply_that_names_one(host):
    async def model_after(method, **params):
        await host.call(f"history.{method}", sessionId="s", **params)
        return (await summary(host))["model"]

    await host.new("s", message("ask", meta={"model": "not a reply"}), message("a", role="assistant"))
    assert await model_after("upsert", message=reply("a", "one")) == "one"
    by_source = message("b", role="assistant", source={"kind": "model", "model": "two"})
    assert await model_after("append", messages=[by_source, reply("c", "two"), reply("d", 7)]) == "two"
    await host.restart()
    assert await model_after("upsert", message=reply("a", "edited")) == "two"
    assert await model_after("retract", messageIds=["c"]) == "two"
    assert await model_after("upsert", message=reply("e", "three")) == "three"
    assert await model_after("upsert", message=reply("e", "four")) == "four"
    assert await model_after("retract", messageIds=["e"]) == "two"
    await (await host.rebuild()).settle()
    assert (await summary(host))["model"] == "two"
    assert await model_after("replace", messages=[reply("x", "five"), message("y")]) == "five"
    assert await model_after("retract", messageIds=["x"]) is None


@pytest.mark.contract
async def test_the_count_is_the_length_of_the_history_whatever_is_done(host):
    chance, session = random.Random(14), await host.new("s", message("first"))

    def some_ids():
        return chance.sample([f"m{number}" for number in range(12)], chance.randint(1, 5))

    def edit(number=None):
        if chance.random() < 0.5:
            return event("message/upsert", number, message=message(some_ids()[0]))
        return event("message/retract", number, messageIds=some_ids())

    async def call(method, **params):
        return await host.call(method, sessionId=session, **params)

    for step in range(90):
        if step % 30 == 29:
            await (await host.rebuild()).settle()
        elif step % 30 == 14:
            session = (await call("session.fork"))["session"]["sessionId"]
        elif (roll := chance.random()) < 0.1:
            await call("history.replace", messages=[message(id, id * 200) for id in some_ids()])
        elif roll < 0.2:
            await call("history.append", messages=[message(f"new{step}")])
        elif roll < 0.4:
            number = (await call("session.prompt", content="go"))["turn"]
            await call("session.append", events=[edit(number), edit(number)])
            await call("session.stop", discard=chance.random() < 0.5)
        else:
            await call("session.append", events=[edit() for _ in range(chance.randint(1, 3))])
        assert (await summary(host, session))["messageCount"] == len(await host.ids(session)), step
        if chance.random() < 0.5:  # The next writer starts from a checkpoint, and knows none of the ids.
            await host.gateway.actors.post(session, unload)


async def unload(writer):
    writer.unload()


@pytest.mark.contract
async def test_the_count_of_a_log_that_repeats_ids_and_of_its_repair(cold):
    retract = [event("message/retract", messageIds=["a", "unknown"])]
    cold.seed("s", turn(1, message("a"), message("b")), retract, turn(2, message("a"), message("b"), message("c")))
    host = await cold.start()
    await host.settle()
    assert (await summary(host))["messageCount"] == 3
    await host.stop()
    await host.overwrite_commit("s", 1, b"\x28\xb5\x2f\xfd spoiled")
    await host.start()
    assert (await host.call("session.repair", sessionId="s"))["repaired"]
    await host.settle()
    assert (await summary(host))["messageCount"] == len(await host.ids("s")) == 3


async def test_edits_that_the_cache_lacks_are_counted_without_reading_the_rest(host, monkeypatch):
    await host.new("s", message("a"), message("b"), message("c"))
    await host.settle()
    with busy_worker(host, monkeypatch):
        await host.call("history.upsert", sessionId="s", message=message("a", "again"))
        await host.call("history.retract", sessionId="s", messageIds=["b", "unknown"])
        await host.gateway.actors.post("s", unload)
        monkeypatch.setattr("gateway.sessions.state.SessionState.events", None)
        await host.call("history.retract", sessionId="s", messageIds=["b", "c"])
        assert (await summary(host))["messageCount"] == 1


@pytest.mark.contract
async def test_spellings_of_a_windows_folder_are_one_workspace(host):
    drive = [r"C:\Plots\Garden", r"c:\Plots\Garden", r"\\?\C:\Plots\Garden", "c:/Plots/Garden/", r"C:\PLOTS\garden"]
    share = [r"\\nas\plots", "\\\\?\\UNC\\nas\\plots\\"]
    others = ["/plots/Garden", "/plots/garden", "/plots/garden/", "//nas/plots", "c:", r"C:\Plots"]
    for cwd in drive + share + others:
        await host.new(cwd, message(cwd, "leeks"), cwd=cwd)
    for group in (drive, share, *([one] for one in others)):
        for cwd in group:
            assert set(await host.rows(cwd=cwd)) == set(await host.search("leeks", cwd=cwd)) == set(group)
    rows = await host.rows()
    assert [rows[id]["cwd"] for id in drive + share + others] == [drive[0]] * 4 + [drive[4]] + [share[0]] * 2 + others
    await host.call("session.create", sessionId=drive[1], cwd=drive[0])  # The same folder is no conflict.


async def test_a_redaction_reaches_a_child_whose_parent_was_declared(host):
    for session_id in ("parent", "child", "other"):
        await host.new(session_id, message("a", "the secret-word"))
    await declare(host, "child", sessionId="child", relation="subagent", parentSessionId="parent")
    await host.call("session.redact", sessionId="parent", text="secret-word")
    await host.settle()
    assert [id for id, row in (await host.rows()).items() if "secret-word" in row["title"]] == ["other"]
