"""Whatever a model or an answerer gives, the turn ends and its log can be read."""

import json

import pytest

from gateway.runners.model.answerer import ModelAnswerer
from gateway.settings import Model
from persistence.schema.events import ModelRetry, ToolStart
from tests.agents.support import ending, last_text
from tests.runners.stand_in import StandIn, delta

ODD = {"prompt_tokens": 7, "a": "\ud83d", "b": 2**80, "c": float("nan"), "d": json.loads("[" * 150 + "]" * 150)}


async def answered(cold, model):
    host = await cold.start(model=Model(model.url, "tiny"))
    await host.new("s")
    await host.call("session.prompt", sessionId="s", content="Hi")
    end = await ending(host)
    await host.rebuild()
    assert (await host.call("session.verify", sessionId="s"))["problem"] is None and await last_text(host) == "Hello"
    return end


@pytest.mark.parametrize(("usage", "stored"), [("n/a", None), ([1], None), (ODD, {"prompt_tokens": 7, "a": "\ufffd"})])
async def test_odd_usage_costs_neither_the_reply_nor_the_log(cold, usage, stored):
    async with StandIn() as model:
        model.scripts.append([delta("\ud83d", content="Hello"), {"choices": [], "usage": usage}])
        end = await answered(cold, model)
    assert (end["status"], end.get("usage")) == ("completed", stored)


@pytest.mark.parametrize("bad", [ToolStart(""), ToolStart("\ud83d")])
async def test_a_refused_event_fails_the_turn_and_keeps_what_came_before(cold, monkeypatch, bad):
    async def answer(self, turn):
        turn.reply.add("text", "Hello")
        turn.take_reply()
        turn.add(bad, ModelRetry(1, 0, "after"))

    monkeypatch.setattr(ModelAnswerer, "answer", answer)
    async with StandIn() as model:
        assert (await answered(cold, model))["status"] == "failed"
    assert "model/retry" not in [one["type"] for one in await cold.events("s")]
