"""Carrying on a long session, beside a short one: the end of its context, its branches, marks, outline and events."""

import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import corpus
from benchmarks.corpus import Json, check
from benchmarks.databases import scratch_database
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed
from benchmarks.turns import Figures, interleave

_TOKENS = 4000
_SHORT = 100
_TURNS = 10
_MESSAGES_A_CALL = 2000


def _fill(gateway: Gateway, session: str, count: int) -> list[Json]:
    """A system message lies in the middle, as far as it can be from both ends."""
    messages = corpus.transcript(0, count)
    messages.insert(count // 2, {"id": "rules", "role": "system", "content": [{"type": "text", "text": "Be brief."}]})
    gateway.call("session.create", sessionId=session)
    for start in range(0, len(messages), _MESSAGES_A_CALL):
        gateway.call("history.append", sessionId=session, messages=messages[start : start + _MESSAGES_A_CALL])
    return messages


def _context(work: str, gateway: Gateway, session: str, messages: list[Json]) -> Figures:
    ms, context = timed(gateway.call, "history.context", sessionId=session, maxTokens=_TOKENS)
    rules, *turns = context["messages"]
    check("history.context", (rules["id"], turns), ("rules", messages[-len(turns) :]))
    return {work: ms}


def _branch(gateway: Gateway, session: str, messages: list[Json]) -> Figures:
    """It changes the last prompt and goes back, so it leaves the history as it was."""
    call, times = partial(gateway.call, sessionId=session), {}
    before, last = call("session.peek")["seq"], messages[-2]["id"]
    times["Replacing the last prompt"], _ = timed(call, "session.prompt", content="Or else?", replaces=last)
    call("session.stop")
    times["`history.restore` of that branch"], _ = timed(call, "history.restore", asOfSeq=before)
    gateway.drain()
    times["A page of 10 branches"], branches = timed(call, "history.branches", limit=10)
    check("history.branches", [one["restored"] for one in branches["items"][:2]], [False, True])
    return times


def _read(gateway: Gateway, session: str, count: int) -> Figures:
    call, times = partial(gateway.call, sessionId=session), {}
    window = {"messageId": f"5-{count // _TURNS - 1}", "before": 4, "after": 4}
    times["A window with marks"], page = timed(call, "history.window", marks=True, **window)
    check("marks", [mark["error"] for item in page["items"] for mark in item.get("marks", ())], ["turn 5"])
    times[f"An outline of {_TURNS} prompts"], outline = timed(call, "history.prompts")
    check("history.prompts", len(outline["items"]), _TURNS)
    newest = {"types": ["user/message"], "newest": True, "limit": 1}
    times["The newest event of a rare type"], found = timed(call, "session.events", **newest)
    check("session.events", [event["turn"] for event in found["events"]], [_TURNS])
    annotations = {"run": uuid.uuid4().hex}  # A new value, so that there is something to write.
    times["Annotating an early message"], _ = timed(call, "history.annotate", messageId="1-1", annotations=annotations)
    gateway.drain()
    return times


def _fill_with_failures(gateway: Gateway, session: str, count: int) -> None:
    """There are ten failed turns, so in a long session thousands of messages lie between two prompts."""
    gateway.call("session.create", sessionId=session)
    for turn in range(1, _TURNS + 1):
        gateway.call("session.prompt", sessionId=session, content=f"Task {turn}")
        steps = ({"id": f"{turn}-{at}", "role": "assistant", "content": "Step"} for at in range(1, count // _TURNS))
        events: list[Json] = [{"type": "assistant/message", "turn": turn, "data": {"message": one}} for one in steps]
        events.append({"type": "turn/end", "turn": turn, "data": {"status": "failed", "error": f"turn {turn}"}})
        for start in range(0, len(events), _MESSAGES_A_CALL):
            gateway.call("session.append", sessionId=session, events=events[start : start + _MESSAGES_A_CALL])


def continuing(run: Run) -> None:
    for database in dict.fromkeys([None, run.database]):
        with (
            scratch_database(database) as flags,
            TemporaryDirectory(dir=run.work) as data,
            Gateway(Path(data), *flags) as gateway,
        ):
            _measure(run, gateway, ", on PostgreSQL" if database else "")


def _measure(run: Run, gateway: Gateway, where: str) -> None:
    count = run.long(100_000).messages

    def compare(side: Callable[..., Figures], sessions: dict[str, Any]) -> None:
        gateway.drain()
        sides = (partial(side, gateway, *each) for each in sessions.items())
        long, short = interleave(run.runs, *sides, calls=run.scaled(50))
        for work in long:
            title = f"{work}, {count:,} messages{where}"
            run.add(Row(title, long[work], "ms", f"{_SHORT} messages", short[work], within=2))

    sessions = {"long": _fill(gateway, "long", count), "short": _fill(gateway, "short", _SHORT)}
    compare(partial(_context, f"`history.context` of {_TOKENS:,} tokens"), sessions)
    failures = {"long failures": count, "short failures": _SHORT}
    for session, size in failures.items():
        _fill_with_failures(gateway, session, size)
    compare(_read, failures)
    compare(_branch, sessions)
    for session, messages in sessions.items():
        events = [{"type": "context/replace", "data": {"messages": messages}}]
        gateway.call("session.append", sessionId=session, events=events)
    compare(partial(_context, "`history.context` with all in a `context/replace`"), sessions)
