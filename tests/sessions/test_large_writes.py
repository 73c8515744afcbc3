"""A write costs what it holds, keeps the event loop only briefly, and never stores what could not be imported."""

import asyncio
import sys
import threading

import msgspec
import pytest

from gateway.sessions import commit
from gateway.sessions.writes import Write
from persistence.errors import InvalidParams
from persistence.schema import sizes
from persistence.schema.events import TurnHeartbeat, decode_event
from projections.folds.turn import TURN, Draft
from projections.registry import Registry
from tests.sessions.test_turns import append, calling, codes, result, stop
from tests.support import chunk, event, message

MIB = 2**20


def ids(count):
    return [f"c{n}" for n in range(count)]


TURNS = {
    "results": lambda count: [calling(*ids(count)), *map(result, ids(count))],
    "starts": lambda count: [calling(*ids(count)), *(event("tool/start", 1, callId=id) for id in ids(count))],
    "one id": lambda count: [calling(*["c"] * count), *[event("tool/start", 1, callId="c"), result("c")] * count],
    "drafts": lambda count: [chunk("x", message_id=id) for id in ids(count)],
    "retractions": lambda count: [calling(*ids(count)), *[event("message/retract", 1, messageIds=["m"])] * count],
    "edits": lambda count: [calling(*ids(count)), *[event("message/upsert", 1, message=message("m"))] * count],
}


def decoded(events):
    return [decode_event(msgspec.json.encode({"seq": seq, "time": 1, **one})) for seq, one in enumerate(events)]


def lines_run(events):
    lines, state = 0, TURN.initial

    def trace(*_):
        nonlocal lines
        lines += 1
        return trace

    tracer = sys.gettrace()
    sys.settrace(trace)
    try:
        for one in events:
            state = TURN.fold(state, one)
    finally:
        sys.settrace(tracer)
    return lines


@pytest.mark.parametrize("events", TURNS.values(), ids=TURNS)
def test_folding_a_turn_four_times_as_long_is_not_sixteen_times_the_work(events):
    short, long = (lines_run(decoded([event("turn/start", 1), *events(count)])) for count in (300, 1200))
    assert long < 6 * short


def test_an_open_turn_is_saved_as_earlier_releases_saved_it():
    registry = Registry([TURN])
    states = registry.initial()
    events = [calling("a", "b"), event("tool/start", 1, callId="a"), event("tool/start", 1, callId="z"), result("b")]
    for one in decoded([event("turn/start", 1), *events, chunk("hi")]):
        registry.apply(states, one)
    calls = b'[["a","calls",true,null],["b","calls",false,"result-b"]]'
    text = b'[1,[0,1,null,null,[["reply","text",["hi"]]],%b,["z"]]]' % calls
    later_fields = b',null,"taken"'  # They come last, where earlier releases ignore them.
    assert registry.save(states) == {"turn": (1, msgspec.Raw(text.removesuffix(b"]]") + later_fields + b"]]"))}
    assert registry.restore({"turn": (1, text)})["turn"].open.drafts == (Draft("reply", "text", ("hi",)),)


@pytest.fixture
async def running(host):
    await host.new("s")
    await append(host, event("turn/start", 1))
    return host


@pytest.mark.contract
async def test_a_turn_with_thousands_of_calls_closes_rightly_after_a_restart(running):
    every = ids(4000)
    await append(running, calling(*every), *(event("tool/start", 1, callId=id) for id in every[:20]))
    await append(running, *map(result, every[:10]), chunk("so far"))
    await running.restart()
    await stop(running)
    expected = [None] * 10 + ["outcome_unknown"] * 10 + ["not_started"] * 3980
    assert await codes(running) == dict(zip(every, expected, strict=True))


async def test_others_are_served_while_a_long_write_is_decided(running):
    decided = threading.Event()

    def decide(commit):
        for _ in range(4000):
            commit.add(TurnHeartbeat(), 1)
        return decided.wait(10)

    writing = running.gateway.actors.post("s", Write(decide))
    await asyncio.sleep(0.05)
    await running.new("other", message("a"))
    assert await running.ids("other") == ["a"]
    decided.set()
    assert await writing
    assert (await running.call("session.peek", sessionId="s"))["seq"] == 4000


async def test_an_event_that_would_grow_past_the_limit_is_refused(host, monkeypatch):
    monkeypatch.setattr(sizes, "MAX_EVENT_BYTES", 5 * MIB)
    await host.new("s")
    many = [{"role": "user", "content": "." * 980}] * 5200
    for method, params in [("history.replace", {"sessionId": "s"}), ("session.import", {"source": {}})]:
        with pytest.raises(InvalidParams, match="longer than 5 MiB"):
            await host.call(method, messages=many, **params)
    assert (await host.call("session.peek", sessionId="s"))["seq"] == -1
    await host.call("history.append", sessionId="s", messages=many)  # These are events of their own.


@pytest.mark.parametrize(("letter", "fitting"), [("a", 100), ("\x01", 20)])
async def test_a_draft_is_limited_in_characters_and_as_json(running, monkeypatch, letter, fitting):
    monkeypatch.setattr(commit, "MAX_DRAFT_CHARACTERS", 100)
    monkeypatch.setattr(commit, "MAX_DRAFT_BYTES", 120)
    full = [chunk(letter * (fitting - 1)), chunk(letter, kind="reasoning")]
    await append(running, *full, event("message/retract", 1, messageIds=["reply"]), *full)
    with pytest.raises(InvalidParams, match="would pass"):
        await append(running, chunk(letter, message_id="other"), chunk(letter))
    await append(running, chunk(letter, message_id="other"))
