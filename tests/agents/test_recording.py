import json

import pytest

from gateway.runners.agents.blocks import usage_from
from tests.agents.support import contents, ending, last_text, play


def text(words):
    return {"type": "text", "text": words}


def call(id, **fields):
    return {"sessionUpdate": "tool_call", "toolCallId": id, "title": "bash"} | fields


def progress(id, **fields):
    return {"sessionUpdate": "tool_call_update", "toolCallId": id} | fields


def output(words):
    return [{"type": "content", "content": text(words)}]


@pytest.mark.contract
async def test_text_reasoning_calls_results_and_plans_become_messages(host):
    step = {"content": "Pack", "status": "pending", "priority": "high"}
    diff = {"type": "diff", "path": "/a", "oldText": "x", "newText": "y"}
    usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
    end = await play(
        host,
        {"sessionUpdate": "agent_thought_chunk", "content": text("Hm.")},
        *("Let me ", "look."),
        call("c1", status="pending", rawInput={}),
        progress("c1", title="List files", rawInput={"command": "ls"}, content=output("About to list")),
        call("c2", title="Edit /a", kind="edit", status="in_progress"),
        progress("c2", status="completed", content=[diff]),
        progress("c1", status="failed", rawOutput="No such file"),
        *[{"sessionUpdate": "plan", "entries": [step]}] * 2,
        "Done.",
        {"answer": {"result": {"stopReason": "max_tokens", "usage": usage}}},
    )
    ls = {"type": "tool-call", "id": "c1", "name": "bash", "arguments": '{"command": "ls"}'}
    edit = {"type": "tool-call", "id": "c2", "name": "edit", "arguments": '{"title": "Edit /a"}'}
    assert (await contents(host))[1:] == [
        [{"type": "reasoning", "text": "Hm."}, text("Let me look."), ls | {"meta": {"title": "List files"}}],
        [edit | {"meta": {"title": "Edit /a"}}],
        [{"type": "tool-result", "callId": "c2", "content": [{"type": "data", "value": diff}]}],
        [{"type": "tool-result", "callId": "c1", "content": [text("No such file")], "isError": True}],
        [text("Plan:\n- [ ] Pack") | {"meta": {"plan": [step]}}],
        [text("Done.")],
    ]
    history = await host.history("s")
    assert {item["version"] for item in history} == {1}
    assert history[-1]["message"]["source"] == {"kind": "agent", "agent": "scripted"}
    assert history[-1]["message"]["meta"] == {"usage": end["usage"], "finishReason": "max_tokens"}
    assert (end["status"], end["usage"]["inputTokens"]) == ("completed", 100)


@pytest.mark.parametrize("status", ["completed", "failed"])
async def test_a_diff_that_came_before_the_end_is_kept_if_the_call_succeeds(host, status):
    diff = {"type": "diff", "path": "/a", "oldText": "x", "newText": "y"}
    await play(host, call("c", content=[diff]), progress("c", status=status, rawOutput="Over"))
    changes = [{"type": "data", "value": diff}] if status == "completed" else []
    assert (await contents(host))[-1][0]["content"] == [text("Over"), *changes]


async def test_arguments_that_come_late_complete_their_call_and_an_id_can_be_used_again(host):
    await play(
        host,
        call("c", status="in_progress"),
        *[progress("c", status="completed", rawInput={"n": 1})] * 2,
        call("c", status="completed", rawInput={"n": 2}, rawOutput={"ok": True}),
    )
    _, (first,), _, (second,), (result,) = await contents(host)
    assert (first["arguments"], second["arguments"]) == ('{"n": 1}', '{"n": 2}')
    assert result["content"] == [text('{"ok": true}')]


@pytest.mark.contract
async def test_whatever_an_agent_sends_can_be_read_back(host):
    deep = json.loads("[" * 150 + str(2**80) + "]" * 150)
    odd = call("x" * 300, title="\ud83d\0", status="completed", rawInput=deep, content=output("\udc00"))
    assert (await play(host, "a\ud83d", "\ude00", odd, {"sessionUpdate": "unheard_of"}))["status"] == "completed"
    await host.rebuild()
    _, (said, made), (result,) = await contents(host)
    assert (said["text"], json.loads(made["arguments"]), result["callId"]) == ("a😀", deep, made["id"])
    assert (await host.call("session.verify", sessionId="s"))["problem"] is None


async def test_attachments_reach_the_agent_in_a_form_that_it_takes(host, agent):
    image = {"type": "image", "url": "data:image/png;base64,AAAA"}
    notes = {"type": "file", "url": "data:text/plain;base64,aGk=", "mediaType": "text/plain", "name": "notes.txt"}
    report = {"type": "file", "url": "data:application/pdf;base64,AAAA", "mediaType": "application/pdf", "name": "r"}
    long = "word " * 100_000
    await host.call("session.prompt", sessionId="s", content=[text('["Seen."]'), image, notes, report, text(long)])
    await ending(host)
    assert await last_text(host) == "Seen."
    assert agent.received("session/prompt")[0]["params"]["prompt"][1:] == [
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        *map(text, ["[file: notes.txt]\nhi", "[file: r]", long]),
    ]


@pytest.mark.parametrize("figures", [{"inputTokens": 100, "outputTokens": 15}, {"inputTokens": 10, "outputTokens": 10}])
def test_usage_counts_cached_and_reasoning_tokens_once(figures):
    usage = usage_from(figures | {"cachedReadTokens": 90, "thoughtTokens": 5, "totalTokens": 115})
    assert (usage["inputTokens"], usage["outputTokens"], usage["cacheReadTokens"]) == (100, 15, 90)
