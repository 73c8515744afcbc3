import asyncio
import os

import pytest

from gateway.remote import Remote
from gateway.runners.reply import Reply
from gateway.settings import Model
from persistence.errors import StorageError
from projections.folds.turn import Draft
from tests.runners.stand_in import StandIn, delta
from tests.support import message, serving, until

KEY = "sk-not-to-be-seen"
HELLO = [delta(content="Hello"), delta("stop")]


@pytest.fixture
async def model():
    async with StandIn() as model:
        yield model


@pytest.fixture
async def host(cold, model):
    await cold.start(model=Model(model.url, "tiny", "Be brief.", KEY))
    await cold.new("s")
    return cold


async def next_event(host, type, after=-1):
    socket = await host.socket()
    await socket.call("session.subscribe", sessionId="s", afterSeq=after)
    while True:
        for event in (await socket.note())["params"]["events"]:
            if event["type"] == type:
                return event["data"]


async def ask(host, until="turn/end"):
    return await next_event(host, until, (await host.call("session.prompt", sessionId="s", content="hi"))["seq"])


async def last_message(host):
    return (await host.history("s"))[-1]["message"]


async def test_it_answers_from_the_context_and_records_usage(host, model):
    await host.call("history.append", sessionId="s", messages=[message("a"), message("b", role="assistant")])
    usage = {"prompt_tokens": 7, "completion_tokens": 300, "total_tokens": 307}
    usage |= {"prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens_details": {"reasoning_tokens": 2}}
    words = [delta(content=f"{n} ") for n in range(300)]
    model.scripts.append([delta(reasoning_content="Hm."), *words, delta("stop"), {"choices": [], "usage": usage}])
    assert await ask(host) == {"status": "completed", "usage": usage}

    tokens = {"inputTokens": 7, "outputTokens": 300, "cacheReadTokens": 4, "cacheWriteTokens": 0, "reasoningTokens": 2}
    assert (await last_message(host))["meta"] == {"model": "tiny", "usage": tokens}
    assert (await host.rows())["s"]["model"] == "tiny"

    (sent,) = model.requests
    assert (sent["model"], sent["authorization"]) == ("tiny", f"Bearer {KEY}")
    assert [m["content"] for m in sent["messages"]] == ["Be brief.", "a", "b", "hi"]
    text = "".join(f"{n} " for n in range(300))
    assert (await last_message(host))["content"] == [
        {"type": "reasoning", "text": "Hm."},
        {"type": "text", "text": text},
    ]
    chunks = [e["data"] for e in await host.events("s") if e["type"] == "assistant/chunk"]
    assert "".join(chunk["text"] for chunk in chunks if chunk["kind"] == "text") == text and len(chunks) < 300


@pytest.mark.parametrize("method", ["session.stop", "session.delete"])
async def test_stop_hangs_up_and_keeps_the_partial_reply(host, model, method):
    model.scripts += [[delta(content="Half an"), "hang"], HELLO]
    await ask(host, until="assistant/chunk")
    await host.call(method, sessionId="s")
    await until(model.hung_up.is_set)
    if method == "session.delete":
        await host.call("session.restore", sessionId="s")
    kept = await last_message(host)
    assert (kept["content"][0]["text"], kept["interrupted"]) == ("Half an", True)
    assert (await ask(host))["status"] == "completed"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ((400, {"error": {"message": "No such model"}}), "400: No such model"),
        ((401, {"error": {"message": f"Wrong key {KEY}"}}), "401: Wrong key [key]"),
        ([delta(refusal="Not that."), delta("stop")], "refused: Not that."),
        ([delta(content="Some"), delta("content_filter")], "content filter"),
        ([delta(content="Some"), {"error": {"message": "Out of memory"}}], "Out of memory"),
        ([delta(content="Some")], "ended before"),
        ([delta(content="Some"), "drop"], "peer closed"),
        ([delta("stop")], "no text"),
    ],
)
async def test_a_failure_ends_the_turn_with_its_reason_and_the_session_goes_on(host, model, script, reason):
    model.scripts += [script, HELLO]
    end = await ask(host)
    assert end["status"] == "failed" and reason in end["error"]
    if "Some" in str(script):
        assert (await last_message(host))["content"] == [{"type": "text", "text": "Some"}]
    assert (await ask(host))["status"] == "completed"
    assert KEY not in str(await host.events("s"))


@pytest.mark.contract
async def test_followers_see_a_retry_and_stop_ends_its_wait(host, model):
    model.scripts += [
        (429, {"error": {"message": f"Slow down, {KEY}"}}, {"Retry-After": wait}) for wait in ("200", "0")
    ]
    model.scripts.append(HELLO)
    error = "The model's server answered 429: Slow down, [key]"
    assert await ask(host, until="model/retry") == {"attempt": 1, "delayMs": 200_000, "error": error}
    ((_, running),) = host.gateway._runner._turns.values()
    await host.call("session.stop", sessionId="s")
    await until(running.done)
    assert (await ask(host))["status"] == "completed"
    retries = [(one["turn"], one["ignorable"]) for one in await host.events("s") if one["type"] == "model/retry"]
    assert retries == [(1, True), (2, True)] and len(model.requests) == 3


async def test_a_silent_model_fails_its_turn(cold, model):
    host = await cold.start(model=Model(model.url, "tiny"), turn_timeout=1.5)
    await host.new("s")
    model.scripts.append(["hang"])
    end = await ask(host)
    assert end["status"] == "failed" and "timed out" in end["error"]


async def test_shutting_down_keeps_the_partial_reply(host, model):
    model.scripts.append([delta(content="Half"), "hang"])
    await ask(host, until="assistant/chunk")
    await host.restart()
    assert await next_event(host, "turn/end") == {"status": "interrupted", "error": "The gateway was shut down"}
    assert (await last_message(host))["content"][0]["text"] == "Half"


async def chunks(host):
    return "".join(event["data"]["text"] for event in await host.events("s") if event["type"] == "assistant/chunk")


async def fail_one_chunk(host, monkeypatch, *, stored):
    """Returns an event that is set once it has failed."""
    kind, failed = type(await host.gateway.store.find("s")), asyncio.Event()
    append = kind.append

    async def fail(log, end, batch):
        if failed.is_set() or batch.events[-1].type != "assistant/chunk":
            return await append(log, end, batch)
        if stored:
            await append(log, end, batch)
        failed.set()
        raise StorageError("no answer came")

    monkeypatch.setattr(kind, "append", fail)
    return failed


@pytest.mark.parametrize("backend", ["postgres"])
async def test_a_chunk_whose_answer_was_lost_is_stored_once(host, model, monkeypatch):
    failed = await fail_one_chunk(host, monkeypatch, stored=True)
    model.scripts.append([delta(content="One"), failed, delta(content=" two"), delta("stop")])
    assert (await ask(host))["status"] == "completed"
    assert await chunks(host) == "One two"


async def test_shutting_down_while_a_chunk_waits_for_its_retry_leaves_no_hole(host, model, monkeypatch):
    failed = await fail_one_chunk(host, monkeypatch, stored=False)
    model.scripts.append([delta(content="One"), failed, delta(content=" two"), "hang"])
    await host.call("session.prompt", sessionId="s", content="hi")
    ((turn, _),) = host.gateway._runner._turns.values()
    await until(lambda: turn.reply.blocks() and turn.reply.blocks()[0].text == "One two")
    await host.restart()
    assert (await last_message(host))["content"][0]["text"] == "One two"


async def test_a_failure_of_the_store_just_after_the_prompt_is_waited_out(host, model, monkeypatch):
    async def fail(*_):
        monkeypatch.undo()
        raise StorageError("no answer came")

    monkeypatch.setattr(host.gateway.index, "read", fail)
    model.scripts.append(HELLO)
    assert (await ask(host))["status"] == "completed"


async def test_after_a_crash_the_turn_is_closed_without_being_asked(cold, model):
    model.scripts.append([delta(content="Half"), "hang"])
    flags = ("--model-url", model.url, "--model", "tiny")
    with serving(cold.data, *flags, env=os.environ | {"SESSIONGATE_MODEL_KEY": KEY}) as process:
        async with Remote(process.ready["url"], process.ready["token"]) as remote, asyncio.timeout(30):
            await remote.call("session.create", sessionId="s")
            await remote.call("session.prompt", sessionId="s", content="hi")
            while not (await remote.call("session.open", sessionId="s"))["drafts"]:
                await asyncio.sleep(0.02)
        process.kill()
    assert model.requests[0]["authorization"] == f"Bearer {KEY}"
    assert await next_event(await cold.start(), "turn/end") == {"status": "interrupted"}
    assert (await last_message(cold))["content"][0]["text"] == "Half"


def test_an_emoji_split_between_chunks_is_stored_whole():
    reply = Reply()
    reply.add("text", "a\ud83d")
    assert [chunk.text for chunk in reply.chunks_after([])] == ["a"]
    reply.add("text", "\ude00\ud83d")
    stored = [Draft(reply.id, "text", ("a",))]
    assert [chunk.text for chunk in reply.chunks_after(stored, last=True)] == ["😀\ufffd"]
    assert reply.blocks()[0].text == "a😀\ufffd"
