"""What `gateway.usage` counts, and how it groups, filters and prices it."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from persistence.errors import InvalidParams, NotFound
from tests.formats.importing import import_paths
from tests.formats.test_recorded_home import HOME
from tests.support import T0, event, message, turn

pytestmark = pytest.mark.contract

SONNET = "claude-sonnet-4-5"


def reply(id, input=100, output=10, *, model=SONNET, text=None, read=0, written=0, **fields):
    usage = {"inputTokens": input, "outputTokens": output, "cacheReadTokens": read, "cacheWriteTokens": written}
    return message(id, text, "assistant", meta={"model": model, "usage": usage}, **fields)


def utc(text):
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)


async def usage(host, **params):
    await host.settle()
    return await host.call("gateway.usage", **params)


async def inputs(host, by="session", **params):
    """Each group's input tokens, which must add up to the total's."""
    report = await usage(host, by=by, **params)
    assert sum(item["inputTokens"] for item in report["items"]) == report["total"]["inputTokens"]
    return {item["key"]: item["inputTokens"] for item in report["items"]}


async def test_each_request_is_priced_by_its_own_size_and_time(host):
    requests = [
        (model, input, 700, input // 2, input // 10, utc(when))
        for model in (SONNET, "gpt-5.4", "gemini-2.5-pro", "o3", "deepseek-chat")
        for input in (150_000, 200_000, 200_001, 300_000)
        for when in ("2025-06-09 00:29", "2025-06-09 00:31", "2025-06-09 00:32", "2026-10-20 12:00")
    ]
    said = [
        reply(str(n), input, output, model=model, read=read, written=written, time=time)
        for n, (model, input, output, read, written, time) in enumerate(requests)
    ]
    await host.new("s", *said)
    expected = {}
    for model, input, output, read, written, time in requests:
        tokens = Usage(input_tokens=input, output_tokens=output, cache_read_tokens=read, cache_write_tokens=written)
        price = calc_price(tokens, model, genai_request_timestamp=datetime.fromtimestamp(time / 1000, UTC))
        expected[model] = expected.get(model, 0) + price.total_price
    report = await usage(host, by="model")
    dearest_first = sorted(expected.items(), key=lambda one: -one[1])
    assert [(item["key"], item["cost"]) for item in report["items"]] == [(m, float(c)) for m, c in dearest_first]
    assert (report["total"]["cost"], report["unpricedModels"]) == (float(sum(expected.values())), [])


async def test_an_unknown_cost_is_not_zero_and_junk_breaks_nothing(host):
    junk = [
        None,
        "many",
        [1],
        {},
        {"inputTokens": "9", "outputTokens": -1},
        {"inputTokens": 2**62},
        {"inputTokens": 1.5},
    ]
    junk += [{"inputTokens": True}, {"prompt_tokens": [], "prompt_tokens_details": 3}]
    await host.new("junk", *(message(str(n), role="assistant", meta={"usage": one}) for n, one in enumerate(junk)))
    odd = [reply("a", model="mine\0"), reply("b", model={"a": 1}, time=-5), reply("c", model="x" * 999, time=2**63 - 1)]
    await host.new("s", *odd, reply("d", 0, 0, read=1000), reply("e", 1000, 0, model="qwen/qwen3-coder"))
    assert await inputs(host, "model") == {SONNET: 1000, "qwen/qwen3-coder": 1000, None: 200, "mine\0": 100}
    report = await usage(host, by="model")
    costs, total = {item["key"]: item["cost"] for item in report["items"]}, report["total"]
    assert (costs[None], costs["mine\0"], report["unpricedModels"]) == (None, None, [None, "mine\0"])
    assert (total["cost"], total["replies"], total["unpricedReplies"]) == (None, 5, 3)
    assert total["knownCost"] == pytest.approx(costs[SONNET] + costs["qwen/qwen3-coder"])
    assert len(await inputs(host, "day", timeZone="Pacific/Kiritimati")) <= 2  # The events' time stands in.


async def test_a_reply_counts_once_whatever_is_done_to_it(host):
    said = [reply("a", 1, text="long " * 1000), reply("b", 20), reply("c", 300)]
    await host.new("s", *said)
    await host.call("session.fork", sessionId="s", newSessionId="fork")
    await host.call("history.upsert", sessionId="s", message=reply("a", 1, text="reworded"))
    await host.call("history.upsert", sessionId="fork", message=message("b", "no usage", "assistant"))
    await host.call("history.retract", sessionId="s", messageIds=["c"])
    await host.call("history.replace", sessionId="fork", messages=[*said, reply("own", 4000)])
    context = event("context/replace", messages=[reply("summary", 50_000), *said])
    await host.call("session.append", sessionId="s", events=[context, context])
    await host.call("history.upsert", sessionId="fork", message=reply("own", 6000))
    assert await inputs(host) == {"s": 50_321, "fork": 6000}
    assert await inputs(host, sessionId="fork") == {"fork": 6000}
    assert await inputs(await host.rebuild()) == {"s": 50_321, "fork": 6000}

    await host.call("session.delete", sessionId="s")
    assert await inputs(host) == await inputs(host, sessionId="fork") == {"fork": 6321}
    await host.call("session.restore", sessionId="s")
    assert await inputs(host) == {"s": 50_321, "fork": 6000}
    await host.call("session.delete", sessionId="s", purge=True)
    await host.new("s")
    assert await inputs(host) == {"fork": 6321}


async def test_copies_are_told_from_replies_that_are_only_alike(cold):
    cold.seed("original", turn(1, reply("a", 1, text="one", time=T0), reply("b", 20, text="two")))
    cold.seed("copy", turn(1, reply("renamed", 1, text="one", time=T0)), created=T0 + 1)
    cold.seed("other-text", turn(1, reply("a", 1, text="uno", time=T0), reply("b", 20, text="dos")))
    cold.seed("other-time", turn(1, reply("a", 1, text="one", time=T0 + 1), reply("b", 20, text="two")), created=T0 + 1)
    cold.seed("twins", turn(1, reply("c", 20, text="two"), reply("d", 20, text="two")))
    assert await inputs(await cold.start()) == {"original": 21, "other-text": 21, "other-time": 21, "twins": 40}


async def test_usage_on_events_counts_only_where_nothing_else_has_it(host):
    def said(number, message, **data):
        return [event("turn/start", number), event("assistant/message", number, message=message, **data)]

    def end(number, input):
        return [event("turn/end", number, status="completed", usage={"prompt_tokens": input})]

    bare = message("b", role="assistant", source={"kind": "model", "model": "gpt-5.4"})
    await host.new("s")
    for events in (
        said(1, reply("a", 1), usage={"prompt_tokens": 1}) + end(1, 1),
        said(2, bare, usage={"prompt_tokens": 20}),
        end(2, 20),
        said(3, message("c", role="assistant")),
        end(3, 300),
    ):
        await host.call("session.append", sessionId="s", events=events)
        await host.settle()
    await host.call("session.fork", sessionId="s")
    assert await inputs(host, "model") == {SONNET: 1, "gpt-5.4": 20, None: 300}


async def test_days_filters_and_pages(host):
    # In New York the clocks went forward on 8 March, so that day had 23 hours.
    times = "2026-03-08 04:59", "2026-03-08 05:00", "2026-03-08 18:14", "2026-03-08 18:15", "2026-03-09 04:00"
    a, b, c, d, e = (reply(str(n), 10**n, time=utc(time)) for n, time in enumerate(times))
    await host.new("s", a, b, cwd="c:/w", title="Soup")
    await host.new("t", c, d, cwd="C:\\W")
    await host.new("u", e, reply("f", 100_000, model="mine", time=utc("2026-03-09 04:00")))
    await host.call("session.update", sessionId="t", archived=True, tags=["x"])
    await host.call("session.append", sessionId="u", events=[event("x-origin", sessionId="u", tool="pi")])

    async def days(**params):
        return [(day[-2:], input) for day, input in (await inputs(host, "day", model=SONNET, **params)).items()]

    assert await days() == [("09", 10_000), ("08", 1111)]
    assert await days(timeZone="America/New_York") == [("09", 10_000), ("08", 1110), ("07", 1)]
    assert await days(timeZone="Asia/Kathmandu") == await days(timeZone="+05:45") == [("09", 11_000), ("08", 111)]
    assert await days(after=utc(times[1]), before=utc(times[3])) == [("08", 110)]
    assert await inputs(host, "cwd") == {"C:\\W": 1111, None: 110_000}
    assert await inputs(host, "tool") == {None: 1111, "pi": 110_000}
    assert await inputs(host, cwd="C:/w/", archived=False) == {"s": 11}
    assert (await inputs(host, tag="x"), await inputs(host, tool="codex")) == ({"t": 1100}, {})

    first = await usage(host, by="session", limit=2)
    rest = await usage(host, by="session", cursor=first["nextCursor"])
    items = first["items"] + rest["items"]
    assert [(item["key"], item["title"]) for item in items] == [("u", None), ("t", None), ("s", "Soup")]
    assert (rest["nextCursor"], rest["total"]) == (None, first["total"])
    zones = "Mars/Olympus", "", "../etc", "Europe", "+25:00", "+05:31", "a\0"
    for wrong in ({"cursor": first["nextCursor"]}, {"by": "week"}, *({"timeZone": zone} for zone in zones)):
        with pytest.raises(InvalidParams, match=next(iter(wrong))):
            await usage(host, **wrong)
    with pytest.raises(NotFound):
        await usage(host, sessionId="nobody")


async def test_usage_that_moves_while_a_transcript_is_written_counts_once(host, tmp_path):
    def said(role, text):
        return "response_item", {"type": "message", "role": role, "content": [{"type": "output_text", "text": text}]}

    def counted(input):
        return "event_msg", {"type": "token_count", "info": {"last_token_usage": {"input_tokens": input}}}

    lines = [("session_meta", {"id": "s", "timestamp": "2026-03-01T10:00:00Z"}), said("user", "Go on")]
    lines += [counted(1), said("assistant", "Looking"), said("assistant", "Found it"), said("user", "Shorter")]
    lines += [said("assistant", "The story so far"), counted(20), ("compacted", {"message": "The story so far"})]
    path = tmp_path / "rollout-s.jsonl"
    for second, (type, payload) in enumerate(lines):
        with path.open("a") as file:
            print(
                json.dumps({"timestamp": f"2026-03-01T10:00:0{second}Z", "type": type, "payload": payload}), file=file
            )
        assert "failed" not in [outcome.status async for outcome in import_paths(host.remote, [path])]
    assert await inputs(host) == {"s": 21}


@pytest.mark.skipif(not HOME.is_dir(), reason="needs transcripts written by other tools")
async def test_what_four_agents_and_their_forks_used(host):
    places = [HOME / each for each in (".claude/projects", ".codex/sessions", ".gemini/tmp", ".local/share/opencode")]
    assert [each async for each in import_paths(host.remote, places)]
    calls = {"claude-code": 18, "codex": 17, "gemini-cli": 10, "opencode": 14}  # as counted in the tools' own files
    assert await inputs(host, "tool") == {tool: 1500 * count for tool, count in calls.items()}
    assert (await inputs(host))["ses_d4c1dd9c3ffedUVHKTkCNWi91c"] == 1500  # a fork that has new ids and no parent


def test_the_price_list_is_not_loaded_until_it_is_needed():
    code = "import sys, gateway.rpc.methods, gateway.cli.usage; sys.exit('genai_prices' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_a_group_can_give_the_share_of_each_model(host):
    first, second = utc("2026-01-01 12:00"), utc("2026-01-02 12:00")
    replies = [(1, SONNET, first), (2, "homemade", first), (4, SONNET, first), (8, None, second)]
    await host.new("s", *(reply(str(input), input, model=model, time=time) for input, model, time in replies))
    shares = {
        day["key"]: [(one["model"], one["inputTokens"], one["cost"] is None) for one in day["models"]]
        for day in (await usage(host, withModels=True))["items"]
    }
    assert shares == {"2026-01-01": [(SONNET, 5, False), ("homemade", 2, True)], "2026-01-02": [(None, 8, True)]}
    assert "models" not in (await usage(host))["items"][0]
