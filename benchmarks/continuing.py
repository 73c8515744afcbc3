"""Carrying on a long session, beside a short one: the end of its context, its branches, marks, outline and events."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import corpus
from benchmarks.corpus import Json, check
from benchmarks.databases import scratch_database
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed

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


def _context_times(gateway: Gateway, sessions: dict[str, list[Json]]) -> list[float]:
    """The sessions take turns, so that the machine's noise falls on them alike."""
    gateway.drain()
    times: dict[str, list[float]] = {session: [] for session in sessions}
    for _ in range(50):
        for session, messages in sessions.items():
            ms, context = timed(gateway.call, "history.context", sessionId=session, maxTokens=_TOKENS)
            rules, *turns = context["messages"]
            check("history.context", (rules["id"], turns), ("rules", messages[-len(turns) :]))
            times[session].append(ms)
    return list(map(median, times.values()))


def _branch_times(gateway: Gateway, sessions: dict[str, list[Json]]) -> dict[str, list[float]]:
    """Each round changes the last prompt and goes back, so it leaves the history as it was."""
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(50):
        for session, messages in sessions.items():
            call = partial(gateway.call, sessionId=session)
            before = call("session.peek")["seq"]
            ms, _ = timed(call, "session.prompt", content="Or else?", replaces=messages[-2]["id"])
            times["Replacing the last prompt"][session].append(ms)
            call("session.stop")
            ms, _ = timed(call, "history.restore", asOfSeq=before)
            times["`history.restore` of that branch"][session].append(ms)
            gateway.drain()
            ms, branches = timed(call, "history.branches", limit=10)
            times["A page of 10 branches"][session].append(ms)
            check("history.branches", [one["restored"] for one in branches["items"][:2]], [False, True])
    return {work: list(map(median, by_session.values())) for work, by_session in times.items()}


def _reading_times(gateway: Gateway, counts: dict[str, int]) -> dict[str, list[float]]:
    """These sessions have ten failed turns each, so in the long one thousands of messages lie between two prompts."""
    for session, count in counts.items():
        _fill_with_failures(gateway, session, count)
    gateway.drain()
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number in range(50):
        for session, count in counts.items():
            call = partial(gateway.call, sessionId=session)
            ms, page = timed(
                call, "history.window", messageId=f"5-{count // _TURNS - 1}", before=4, after=4, marks=True
            )
            check("marks", [mark["error"] for item in page["items"] for mark in item.get("marks", ())], ["turn 5"])
            times["A window with marks"][session].append(ms)
            ms, outline = timed(call, "history.prompts")
            check("history.prompts", len(outline["items"]), _TURNS)
            times[f"An outline of {_TURNS} prompts"][session].append(ms)
            ms, found = timed(call, "session.events", types=["user/message"], newest=True, limit=1)
            check("session.events", [event["turn"] for event in found["events"]], [_TURNS])
            times["The newest event of a rare type"][session].append(ms)
            ms, _ = timed(call, "history.annotate", messageId="1-1", annotations={"rating": number})
            times["Annotating an early message"][session].append(ms)
            gateway.drain()
    return {work: list(map(median, by_session.values())) for work, by_session in times.items()}


def _fill_with_failures(gateway: Gateway, session: str, count: int) -> None:
    gateway.call("session.create", sessionId=session)
    for turn in range(1, _TURNS + 1):
        gateway.call("session.prompt", sessionId=session, content=f"Task {turn}")
        steps = ({"id": f"{turn}-{at}", "role": "assistant", "content": "Step"} for at in range(1, count // _TURNS))
        events: list[Json] = [{"type": "assistant/message", "turn": turn, "data": {"message": one}} for one in steps]
        events.append({"type": "turn/end", "turn": turn, "data": {"status": "failed", "error": f"turn {turn}"}})
        for start in range(0, len(events), _MESSAGES_A_CALL):
            gateway.call("session.append", sessionId=session, events=events[start : start + _MESSAGES_A_CALL])


def continuing(run: Run) -> None:
    count = run.long(100_000).messages
    for database in dict.fromkeys([None, run.database]):
        with (
            scratch_database(database) as flags,
            TemporaryDirectory(dir=run.work) as data,
            Gateway(Path(data), *flags) as gateway,
        ):
            sessions = {"long": _fill(gateway, "long", count), "short": _fill(gateway, "short", _SHORT)}
            where = ", on PostgreSQL" if database else ""
            long, short = _context_times(gateway, sessions)
            title = f"`history.context`, {_TOKENS:,} tokens of {count:,} messages{where}"
            run.add(Row(title, long, "ms", f"{_SHORT} messages", short, within=2))
            reading = _reading_times(gateway, {"long failures": count, "short failures": _SHORT})
            for work, (long, short) in (_branch_times(gateway, sessions) | reading).items():
                run.add(Row(f"{work}, {count:,} messages{where}", long, "ms", f"{_SHORT} messages", short, within=2))
            for session, messages in sessions.items():
                events = [{"type": "context/replace", "data": {"messages": messages}}]
                gateway.call("session.append", sessionId=session, events=events)
            long, short = _context_times(gateway, sessions)
            title = f"`history.context`, with all in a `context/replace`{where}"
            run.add(Row(title, long, "ms", f"{_SHORT} messages", short, within=2))
