"""Answering sessions that are longer than the model's window."""

import asyncio
import base64
import json

import pytest

from gateway.settings import Model
from tests.runners.stand_in import StandIn, delta
from tests.runners.test_runner import next_event
from tests.support import message, until

SYSTEM = message("rules", "Speak plainly.", role="system")


class SmallModel(StandIn):
    """It counts a token for so many characters, and refuses or cuts more than its window."""

    window, characters_a_token, cuts = 2000, 4, False
    refusal = (400, {"error": {"message": "Too much", "type": "exceed_context_size_error", "n_ctx": 2000}})

    def __init__(self):
        super().__init__()
        self.summary = [delta(content="They counted."), delta("stop")]
        self.reply = [delta(content="Hello"), delta("stop")]
        self.calls = []  # "refused", "summary" or "reply"

    async def _answer(self, request):
        text = json.dumps([one["content"] for one in (await request.json())["messages"]])
        tokens = len(text) // self.characters_a_token
        tokens = min(tokens, self.window) if self.cuts else tokens
        self.calls.append("refused" if tokens > self.window else "summary" if "Summarise that" in text else "reply")
        script = {"refused": self.refusal, "summary": self.summary, "reply": self.reply}[self.calls[-1]]
        usage = {"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": 1}}
        self.scripts.append(script if isinstance(script, tuple) else [*script, usage])
        return await super()._answer(request)

    def sent(self, number=-1):
        return json.dumps(self.requests[number]["messages"])


@pytest.fixture
async def model():
    async with SmallModel() as model:
        yield model


def chat(turns, first=0):
    said = (("q", "user"), ("a", "assistant"))
    numbers = range(first, first + turns)
    return [message(f"{id}{n}", f"{id}{n}: " + "some words " * 9, role=role) for n in numbers for id, role in said]


async def start(cold, model, messages, window=2000):
    await cold.start(model=Model(model.url, "tiny", context_tokens=window))
    await cold.new("s", *messages)
    return cold


async def ask(host, content="hi", method="session.prompt"):
    params = {"content": content} if method == "session.prompt" else {}
    return await next_event(host, "turn/end", (await host.call(method, sessionId="s", **params))["seq"])


async def context(host):
    return (await host.call("history.context", sessionId="s"))["messages"]


async def replacements(host):
    return [event for event in await host.events("s") if event["type"] == "context/replace"]


@pytest.mark.contract
async def test_a_long_session_is_summarised_once_in_a_few_calls(cold, model):
    history = [*chat(300), SYSTEM, *chat(300, 300)]
    url = "data:application/pdf;base64," + base64.b64encode(b"%PDF-" + bytes(4000)).decode()
    history[-2]["content"] = [{"type": "file", "url": url, "mediaType": "application/pdf"}]
    host = await start(cold, model, history)
    assert (await ask(host))["status"] == "completed"
    assert model.calls == ["summary"] * 3 + ["reply"] and "They counted." in model.sent(1)

    rules, summary, *kept, _, _ = await context(host)
    assert rules["id"] == "rules" and kept[0]["role"] == "user" and kept[-2]["content"][0]["url"] == url
    assert summary["source"] == {"kind": "compaction"} and "never read" in summary["content"][0]["text"]
    assert history[-len(kept) - 1]["id"] + ":" in model.sent(2)  # Nothing falls between the summary and what is kept.
    assert all(text in model.sent() for text in ("Speak plainly.", "They counted.", "a599:"))
    assert (await host.ids("s"))[:-2] == [one["id"] for one in history]
    assert await host.search("counted", **{"in": ["summary"]}) == [summary["id"]]
    assert summary["meta"]["usage"]["outputTokens"] == 3
    assert (await host.call("gateway.usage"))["total"]["outputTokens"] == 4

    for _ in range(3):
        await ask(host)
    assert model.calls[4:] == ["reply"] * 3


@pytest.mark.parametrize(("turns", "partial"), [(30, None), (300, True)])
async def test_the_next_summary_takes_in_the_last_and_says_whether_all_was_read(cold, model, turns, partial):
    host = await start(cold, model, chat(turns))
    await ask(host)
    await host.call("history.append", sessionId="s", messages=chat(20, turns))
    model.requests.clear()
    await ask(host)
    summary, *rest = await context(host)
    assert "They counted." in model.sent(0) and "compaction" not in str(rest) and len(await replacements(host)) == 2
    assert summary["meta"].get("partial") == partial


@pytest.mark.parametrize(
    "refusal",
    [SmallModel.refusal, (400, {"error": {"code": "context_length_exceeded"}}), (413, {"error": "Too large"})],
    ids=["named", "unnamed", "413"],
)
async def test_the_window_is_learnt_from_a_refusal_and_remembered(cold, model, refusal):
    model.refusal = refusal
    host = await start(cold, model, chat(200), window=None)
    assert (await ask(host))["status"] == "completed"
    assert model.calls.count("refused") == (1 if refusal is SmallModel.refusal else 2)
    await host.call("history.append", sessionId="s", messages=chat(100, 200))
    model.calls.clear()
    assert (await ask(host))["status"] == "completed" and "refused" not in model.calls


async def test_an_estimate_that_is_too_low_is_corrected(cold, model):
    model.characters_a_token = 1
    host = await start(cold, model, chat(200))
    assert (await ask(host))["status"] == "completed" and "refused" in model.calls
    model.calls.clear()
    assert (await ask(host))["status"] == "completed" and "refused" not in model.calls


async def test_a_server_that_refuses_everything_fails_the_turn_and_leaves_no_trace(cold, model):
    model.window, model.refusal = 0, (413, {"error": "Too large"})
    host = await start(cold, model, chat(20), window=None)
    assert (await ask(host))["status"] == "failed" and len(model.calls) < 6
    model.window = 2000
    assert (await ask(host))["status"] == "completed" and "q0:" in model.sent() and not await replacements(host)


@pytest.mark.parametrize("script", [(400, {"error": "No"}), [delta(content=" "), delta("stop")]], ids=["no", "empty"])
async def test_without_a_summary_the_newest_turns_are_sent(cold, model, script):
    model.summary = script
    host = await start(cold, model, [SYSTEM, *chat(200)])
    assert (await ask(host))["status"] == "completed" and model.calls == ["summary", "reply"]
    assert "Speak plainly." in model.sent() and "a199:" in model.sent() and not await replacements(host)


async def test_stop_ends_a_summary(cold, model):
    model.summary = [delta(content="They"), "hang"]
    host = await start(cold, model, chat(200))
    await host.call("session.prompt", sessionId="s", content="hi")
    await until(lambda: model.requests)
    await host.call("session.stop", sessionId="s")
    await until(model.hung_up.is_set)
    assert len(await context(host)) == len(await host.ids("s")) == 401


@pytest.mark.contract
async def test_an_edit_during_the_summary_stands(cold, model):
    model.summary.insert(0, gate := asyncio.Event())
    host = await start(cold, model, chat(200))
    asked = await host.call("session.prompt", sessionId="s", content="hi")
    await until(lambda: model.requests)
    retract = {"type": "message/retract", "turn": asked["turn"], "data": {"messageIds": ["a199"]}}
    await host.call("session.append", sessionId="s", events=[retract])
    gate.set()
    assert (await next_event(host, "turn/end", asked["seq"]))["status"] == "completed"
    assert "a199:" not in model.sent() and "q199:" in model.sent() and not await replacements(host)


@pytest.mark.parametrize("window", [2000, None])
async def test_a_prompt_that_cannot_fit_fails_and_is_clipped_for_the_next(cold, model, window):
    host = await start(cold, model, chat(2), window)
    assert "The prompt is too long" in (await ask(host, "many words " * 60_000))["error"]
    assert model.calls == ([] if window else ["refused"])
    assert (await ask(host))["status"] == "completed" and "summary" not in model.calls
    assert "q0:" in model.sent() and "characters were left out" in model.sent()


async def test_an_uploaded_text_counts_for_its_length(cold, model):
    host = await start(cold, model, [])
    async with host.remote.http.post(f"{host.url}/blobs", data=b"many words " * 5000) as response:
        file = {"type": "file", "url": (await response.json())["url"], "mediaType": "text/plain"}
    assert "The prompt is too long" in (await ask(host, [file]))["error"]
    assert (await ask(host))["status"] == "completed" and "many words" in model.sent()


@pytest.mark.parametrize("fails", [False, True])
async def test_a_retried_reply_is_neither_sent_nor_summarised_nor_lost(cold, model, fails):
    if fails:
        model.reply = (400, {"error": "No"})
    host = await start(cold, model, chat(200))
    assert (await ask(host, method="session.retry"))["status"] == ("failed" if fails else "completed")
    assert "summary" in model.calls and "q199:" in model.sent() and "a199:" not in str(model.requests)
    *_, prompt, reply = await context(host)
    assert prompt["id"] == "q199" and (reply["id"] == "a199") == fails and len(await replacements(host)) == 1


@pytest.mark.parametrize("fits", [True, False])
async def test_a_prompts_images_are_all_sent_or_else_the_turn_fails(cold, model, fits):
    host = await start(cold, model, chat(2))
    images = [{"type": "image", "url": "data:image/png;base64," + "A" * (4 if fits else 4000)}] * 3
    prompted = await host.call("session.prompt", sessionId="s", content=images)
    end = await next_event(host, "turn/end", prompted["seq"])
    assert len(model.requests) == 1 and model.sent().count("data:image/png") == 3 and "a1:" in model.sent()
    assert end["status"] == "completed" if fits else "The prompt is too long" in end["error"]


async def test_after_a_413_an_old_image_goes_before_any_text(cold, model):
    model.refusal = (413, {"error": "Too large"})
    image = {"type": "image", "url": "data:image/png;base64," + "A" * 20_000}
    host = await start(cold, model, [{"role": "user", "content": [image]}, *chat(5)], window=None)
    assert (await ask(host))["status"] == "completed" and model.calls == ["refused", "reply"] and "q0:" in model.sent()


async def test_a_server_that_cuts_requests_in_silence_is_noticed(cold, model, caplog):
    model.window, model.cuts = 300, True
    host = await start(cold, model, chat(120), window=8000)
    assert (await ask(host))["status"] == "completed"
    assert (await context(host))[0]["meta"]["partial"] and "Set --context-tokens" in caplog.text
