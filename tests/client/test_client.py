import asyncio
import inspect
import keyword
import re
import signal
import socket
from contextlib import aclosing

import msgspec
import pytest

import sessiongate_client as sg
from persistence.errors import BY_KIND
from sessiongate_client import Client
from sessiongate_client._errors import error_of
from tests.client import gateways
from tests.client.gateways import relayed, said, texts

client, process = gateways.client, gateways.process


async def test_every_method_and_parameter_is_typed(client):
    iterated = {"session.subscribe", "session.unsubscribe", "list.subscribe", "list.unsubscribe"}
    methods = [each for each in (await client.rpc_discover())["methods"] if each["name"] not in iterated]
    assert len(methods) > 30
    for method in methods:
        ours = inspect.signature(getattr(client, method["name"].replace(".", "_"))).parameters
        names = {re.sub("([A-Z])", r"_\1", each["name"]).lower() for each in method["params"]}
        assert set(ours) == {name + "_" * keyword.iskeyword(name) for name in names}, method["name"]


async def test_results_have_their_declared_types(client):
    async def check(name, *args, **options):
        method = getattr(client, name)
        result = await method(*args, **options)
        declared = inspect.signature(method).return_annotation
        assert declared.__required_keys__ <= set(result) <= set(declared.__annotations__), name
        if not {"items", "history"} & set(result) or name in ("session_list", "session_search", "trash_list"):
            assert msgspec.convert(result, declared) == result
        return result

    await check("session_import", "i", source={"kind": "test"}, messages=[said("a")])
    (first,) = (await check("history_append", "s", [said("hello")]))["messageIds"]
    await check("history_window", "s", first)
    await check("history_versions", "s", first)
    await check("history_upsert", "s", said("two"))
    await check("session_search", "hello", session_id="s")
    await check("history_retract", "s", [first])
    await check("history_replace", "s", [said("new")])
    await check("session_prompt", "s", "more")
    await check("markdown_render", ["*a*"])
    assert (await check("session_update", "s", title="T", cwd="/p"))["session"]["title"] == "T"
    session = (await check("session_update", "s", cwd=None))["session"]
    assert (session["title"], session["cwd"]) == ("T", None)
    for name in (
        "stop",
        "create",
        "fork",
        "open",
        "peek",
        "events",
        "verify",
        "repair",
        "compact",
        "delete",
        "restore",
    ):
        await check(f"session_{name}", "s")
    await check("history_page", "s")
    await check("history_context", "s")
    await check("session_delete", "i")
    for name in ("trash_list", "trash_empty", "session_list", "gateway_status", "gateway_stats", "gateway_reindex"):
        await check(name)


async def test_errors(client):
    assert all(type(error_of(kind, "")).kind == kind for kind in BY_KIND)
    with pytest.raises(sg.NotFound):
        await client.session_peek("absent")
    with pytest.raises(sg.NotFound):
        await anext(client.subscribe("absent"))
    with pytest.raises(sg.MethodNotFound):
        await client.call("no.such")
    for value in (float("nan"), b"bytes", "x" * 2**26):
        with pytest.raises(sg.InvalidParams):
            await client.session_update("s", meta={"a": value})
    waiting = asyncio.create_task(anext(client.subscribe("s")))
    await client.gateway_status()
    await client.close()
    for attempt in (waiting, client.gateway_status()):
        with pytest.raises(sg.Closed):
            await attempt


async def test_a_wrong_token_fails_at_once(host):
    async with Client(host.remote.url, "wrong", retry_for=3600) as client:
        for attempt in (client.session_create("s"), anext(client.subscribe("s"))):
            with pytest.raises(sg.Unauthorized):
                await attempt


async def test_an_outage_fails_calls_and_subscriptions():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        async with Client(f"http://127.0.0.1:{unheard.getsockname()[1]}", "t", retry_for=0.1) as client:
            attempts = [client.session_delete("s"), client.session_create("s"), anext(client.subscribe("s"))]
            assert [type(each) for each in await asyncio.gather(*attempts, return_exceptions=True)] == [
                sg.Unreachable
            ] * 3


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs SIGSTOP")
async def test_a_frozen_gateway_is_an_outage(process, monkeypatch):
    monkeypatch.setenv("SESSIONGATE_URL", process.url)
    monkeypatch.setenv("SESSIONGATE_TOKEN", process.token)
    monkeypatch.setenv("SESSIONGATE_DATA", str(process.data / "elsewhere"))
    async with Client(retry_for=0) as client:
        await client.session_create("s")
        process.child.send_signal(signal.SIGSTOP)
        with pytest.raises(sg.OutcomeUnknown):
            await client.history_append("s", [said("a")])


async def test_iterators_cross_pages_on_one_snapshot(client):
    expected = [f"word {n}" for n in range(1100)]
    await client.history_append("s", [said(text) for text in expected])
    assert await texts(client, newest_first=True) == expected[::-1]
    assert len({hit["messageId"] async for hit in client.search("word")}) == 1100
    assert [event["seq"] async for event in client.events("s")] == list(range(3300))
    newest = client.events("s", 3, before_seq=3000, types=["turn/end"], newest=True)
    assert [event["seq"] async for event in newest] == list(range(2999, 3, -3))
    assert [each["sessionId"] async for each in client.sessions(hide_blank=True)] == ["s"]
    history = client.history("s")
    seen = [await anext(history)]
    await client.history_replace("s", [])
    seen += [item async for item in history]
    assert [item["message"]["content"][0]["text"] for item in seen] == expected


@pytest.mark.parametrize("has_oldest", [True, False])
async def test_history_starts_at_the_oldest_page_if_the_gateway_can(client, monkeypatch, has_oldest):
    expected, calls, fetch = ["a", "b", "c"], [], client.history_page
    await client.history_append("s", [said(text) for text in expected])

    async def one_at_a_time(session_id, **params):
        if params.get("oldest") and not has_oldest:
            raise sg.InvalidParams("unknown field `oldest`")
        calls.append(params)
        return await fetch(session_id, **params | {"limit": 1})

    monkeypatch.setattr(client, "history_page", one_at_a_time)
    assert await texts(client) == expected and len(calls) == (3 if has_oldest else 5)


async def test_large_messages_and_lone_surrogates(client):
    large = "é" * 3_000_000
    await client.history_append("s", [said(large), said("a\ud83db \ud83d\ude00 \udc00\ud83d")])
    assert await texts(client) == [large, "a\ufffdb 😀 \ufffd\ufffd"]
    async with aclosing(client.subscribe("s", 0)) as events:
        assert (await anext(events))["data"]["message"]["content"][0]["text"] == large


async def test_a_slow_subscriber_leaves_its_backlog_in_the_log(client):
    async with aclosing(client.subscribe("s")) as events:
        await client.history_append("s", [said("first")])
        await anext(events)
        for _ in range(30):
            await client.history_append("s", [said("." * 1_000_000)])
        (connection,) = client._link.http.session().connector._acquired
        assert not connection.transport.is_reading()
        assert [(await anext(events))["seq"] for _ in range(92)] == list(range(1, 93))


async def test_lost_answers_and_refusals_neither_repeat_nor_reorder(client):
    attempts = 0

    async def tamper(call, forward):
        nonlocal attempts
        attempts += 1
        if attempts % 3 == 1 and call["method"] == "history.append":
            return {"error": {"message": "busy", "data": {"kind": "overloaded"}}}
        if attempts % 3 == 1 and call["method"] == "history.page":
            return {"result": {"status": "preparing", "items": []}}
        reply = await forward()
        return None if attempts % 3 == 2 else reply

    async with relayed(client, tamper) as shaky:
        *_, seen = await asyncio.gather(*(shaky.history_append("s", [said(n)]) for n in "abcd"), texts(shaky))
        assert seen == list("abcd")
        attempts = 1
        fork = (await shaky.session_fork("s"))["session"]["sessionId"]
        assert {each["sessionId"] async for each in client.sessions()} == {"s", fork}
        attempts = 1
        with pytest.raises(sg.OutcomeUnknown):
            await shaky.session_delete(fork)


async def test_writes_behind_a_failed_one_leave_no_hole(client):
    async def tamper(call, forward):
        full = call["params"]["messages"] == [said("a")]
        return {"error": {"message": "full", "data": {"kind": "storage"}}} if full else await forward()

    async with relayed(client, tamper, retry_for=0.1) as shaky:
        results = await asyncio.gather(*(shaky.history_append("s", [said(n)]) for n in "abc"), return_exceptions=True)
        assert [type(each) for each in results] == [sg.StorageError] * 3
        await shaky.history_append("s", [said("later")])
    assert await texts(client) == ["later"]


async def test_writes_and_subscriptions_outlast_a_kill_and_a_restart(process):
    async with (
        Client() as client,
        aclosing(client.subscribe("s")) as events,
        aclosing(client.subscribe_list()) as changes,
    ):
        assert await anext(changes) == {"type": "reset"}
        await client.session_create("s")
        assert (await anext(changes))["session"]["sessionId"] == "s"
        writes = asyncio.gather(*(client.history_append("s", [said(str(n))]) for n in range(150)))
        seen = []
        while len(seen) < 450:
            seen.append(await anext(events))
            if how := {10: "kill", 200: "terminate"}.get(len(seen)):
                await process.restart(how)
        await writes
        assert seen == [event async for event in client.events("s")]
        assert await texts(client) == [str(n) for n in range(150)]
        while (await anext(changes))["type"] != "reset":
            pass


async def test_a_log_replaced_during_an_outage_ends_the_subscription(process):
    async with Client() as client, aclosing(client.subscribe("s")) as events:
        await client.session_create("s", title="old")
        await anext(events)
        await process.restart()
        await client.session_delete("s")
        await client.session_create("s", title="new")
        await client.history_append("s", [said("a")])
        with pytest.raises(sg.NotFound, match="replaced"):
            await anext(events)
