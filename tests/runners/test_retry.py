"""`session.retry` and `replaces`, answered by the gateway's model."""

import pytest

from gateway.settings import Model
from tests.runners.stand_in import StandIn, delta
from tests.runners.test_runner import next_event
from tests.support import event, message


@pytest.mark.contract
async def test_the_model_is_sent_no_withdrawn_turn_and_a_failure_keeps_the_old_reply(cold):
    async def ask(method, script, **params):
        model.scripts.append(script)
        end = await next_event(cold, "turn/end", (await cold.call(method, sessionId="s", **params))["seq"])
        history = [item["message"]["content"][0]["text"] for item in await cold.history("s")]
        return end["status"], [one["content"] for one in model.requests[-1]["messages"]], history

    async with StandIn() as model:
        await cold.start(model=Model(model.url, "tiny"))
        await cold.new("s", message("p"), message("old", role="assistant"))
        await cold.call("session.append", sessionId="s", events=[event("context/replace", messages=[message("sum")])])
        assert await ask("session.retry", [delta(content="half"), "drop"]) == ("failed", ["p"], ["p", "old"])
        assert await ask("session.retry", [delta("stop", content="new")]) == ("completed", ["p"], ["p", "new"])
        edited = await ask("session.prompt", [delta("stop", content="other")], content="q", replaces="p")
        assert edited == ("completed", ["q"], ["q", "other"])
    branches = (await cold.call("history.branches", sessionId="s"))["items"]
    assert [(one["afterMessageId"], one["preview"]) for one in branches] == [(None, "p"), ("p", "old"), ("old", "half")]
