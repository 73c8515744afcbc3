"""Whatever our parsers are given, they answer or name the cause."""

import asyncio
import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.caller import SHARED
from gateway.formats.detect import read_transcripts
from gateway.formats.errors import SourceError
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Message
from gateway.importer.progress import Progress
from gateway.importer.reading import Reading
from gateway.rpc.dispatch import Dispatcher
from gateway.rpc.table import METHODS
from persistence.errors import Damaged, Unsupported
from persistence.files.reader import LogReader
from persistence.files.salvage import salvage
from persistence.spool import whole
from tests.formats import test_claude_code as claude
from tests.formats import test_codex as codex
from tests.formats.dsh_log import Log, call, text
from tests.formats.importing import import_paths
from tests.formats.test_openai_list import CHAT
from tests.support import T0, chunk, event, frame, message, request, turn
from tests.torture.mutations import EDITS, edited, nested, variants
from tests.torture.scale import sized

EXAMPLES = sized(100, 500)


def some(cases, count):
    cases = list(cases)
    return Random(1).sample(cases, min(count, len(cases)))


def read_log(path):
    """The events that the reader gives, and those that salvage gives."""
    read = []
    with suppress(Unsupported), LogReader(path) as log:
        with suppress(Damaged):
            for batch in log.batches():
                read += batch.events
        return read, [event for stretch in salvage(path) for event in stretch.events]
    return [], []  # Both refuse what needs a newer release.


async def test_a_spoiled_log_gives_every_untouched_commit_and_nothing_else(host, tmp_path, tally):
    await host.new("s")
    ends = [host.path("s").stat().st_size]
    for number in range(5):
        await host.call("history.append", sessionId="s", messages=[message(f"m{number}", "é" * 50 ** (number % 3))])
        ends.append(host.path("s").stat().st_size)
    data, (events, _), path = host.path("s").read_bytes(), read_log(host.path("s")), tmp_path / "spoiled"
    each = len(events) // 5
    commits = {data[ends[at] : ends[at + 1]]: events[at * each : (at + 1) * each] for at in range(5)}

    @settings(max_examples=EXAMPLES * 2)
    @given(EDITS)
    def check(edits):
        path.write_bytes(spoiled := edited(data, edits))
        read, salvaged = read_log(path)
        assert read == events[: len(read)] == salvaged[: len(read)]
        assert salvaged == [one for one in events if one in salvaged]
        assert all(one in salvaged for raw, commit in commits.items() if raw in spoiled for one in commit)
        tally("spoiled logs", 1)

    check()


def test_sound_frames_with_odd_records_are_read_or_called_damaged(tmp_path, tally):
    header = {"type": "session", "version": 1, "id": "s", "createdAt": T0}
    records = [header, *({"seq": at, "time": T0} | one for at, one in enumerate(turn(1, message("m"))))]
    for spoiled in some(variants(records), sized(400, 5000)):
        with suppress(TypeError, UnicodeEncodeError):  # Not a list, or not text.
            (tmp_path / "log").write_bytes(b"".join(frame([one]) for one in spoiled))
            tally("spoiled logs", 1)
        if (tmp_path / "log").exists():
            read, salvaged = read_log(tmp_path / "log")
            assert read == salvaged[: len(read)]


S, WRITE = {"sessionId": "s"}, {"sessionId": "s", "opId": "op", "baseSeq": 4}
FILTERS = {"tool": "t", "model": "m", "parentSessionId": "p", "meta": {"a": 1}, "after": 0, "before": 2**50}
NEW = {"sessionId": "n", "cwd": "/p", "title": "t", "meta": {"a": 1}, "createdAt": T0, "parentSessionId": "s"}
SAID = message("x", time=T0, source={"kind": "user"}, meta={"a": 1})
ASKS = {"id": "y", "role": "assistant", "content": [call("c")]}
CALLS = {
    **{
        name: {} for name in ("rpc.discover", "gateway.status", "gateway.reindex", "list.subscribe", "list.unsubscribe")
    },
    **{f"session.{name}": S for name in ("peek", "unsubscribe", "verify", "repair", "compact")},
    "transcript.scan": {},
    "transcript.import": {"tools": ["codex"]},
    "gateway.stats": {"limit": 1},
    "gateway.usage": {"by": "day", "timeZone": "+05:30", "after": 0, "before": 1, "model": "m", "sessionId": "s"},
    "session.list": {"limit": 1, "cwd": "/p", "hideBlank": True, "archived": False, "pinned": False, "tag": "t"}
    | FILTERS,
    "session.orphans": {"limit": 1},
    "workspace.list": {"limit": 1, "archived": False},
    "session.create": NEW,
    "session.import": NEW | {"source": {"tool": "t"}, "messages": [SAID], "once": "key"},
    "session.open": S | {"limit": 1},
    "session.append": WRITE
    | {"events": [event("turn/start", 2), chunk("a", 2), event("turn/end", 2, status="failed")]},
    "session.events": S | {"afterSeq": 0, "beforeSeq": 4, "limit": 1, "types": ["turn/end"], "newest": True},
    "session.update": S
    | {"title": "t", "cwd": "/p", "pinned": True, "archived": True, "tags": ["t"], "meta": {"a": 1}},
    "session.search": S
    | {"query": "word", "cwd": "/p", "limit": 1}
    | {"match": "substring", "in": ["prompt", "title"], "order": "relevance", "group": True}
    | FILTERS,
    "session.ids": {"prefix": "s", "limit": 1},
    "session.fork": S | {"atSeq": 1, "newSessionId": "n"},
    "session.delete": S | {"purge": False},
    "session.restore": S | {"deletedAt": T0},
    "session.prompt": WRITE | {"content": [text("hi")], "messageId": "x", "replaces": "a"},
    "session.retry": WRITE | {"agent": None},
    "session.approve": WRITE | {"approvalId": "a", "optionId": "yes"},
    "session.stop": S | {"turn": 1, "discard": True},
    "session.subscribe": S | {"afterSeq": 0},
    "history.page": S | {"limit": 1, "asOfSeq": 2},
    "history.window": S | {"messageId": "a", "before": 1, "after": 1, "asOfSeq": 2},
    "history.context": S | {"format": "openai"},
    "history.versions": S | {"messageId": "a"},
    "history.branches": S | {"limit": 1},
    "history.prompts": S | {"limit": 1, "oldest": True},
    "history.restore": WRITE | {"asOfSeq": 1},
    "history.append": WRITE | {"messages": [SAID, ASKS]},
    "history.replace": WRITE | {"messages": [SAID], "reason": "edit", "sourceSequences": [1]},
    "history.upsert": WRITE | {"message": SAID, "reason": "edit"},
    "history.retract": WRITE | {"messageIds": ["a"], "reason": "edit"},
    "history.annotate": S | {"opId": "op", "messageId": "a", "annotations": {"rating": 1}},
    "owner.list": {"limit": 1},
    "owner.erase": {"owner": "ann"},
    "prompt.list": {"limit": 1, "waitMs": 0},
    "prompt.claim": S | {"logId": "log", "turn": 1, "claimId": "mine", "owner": "ann"},
    "gateway.prune": {"olderThanMs": 0, "dryRun": True, "limit": 1, "tag": "t", "archived": False},
    "trash.list": {"limit": 1},
    "trash.empty": S,
    "trash.events": S | {"deletedAt": T0, "limit": 1, "attachments": "links"},
    "session.redact": S | {"text": "word"},
    "gateway.redact": {"text": "word"},
    "markdown.render": {"texts": ["*a*"]},
}
THREE = [message("a", "word é 日本語"), message("b", "word", "assistant"), message("c", "word", "assistant")]


async def answer(host, body):
    """The reply, which may be any error but one that blames the gateway."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    reply = json.loads(whole(await Dispatcher(host.gateway, SHARED).dispatch(body) or b"[]"))
    for one in reply if isinstance(reply, list) else [reply]:
        if "result" not in one:
            assert one["error"]["data"]["kind"] not in ("internal", "storage", "damaged"), (body[:600], one)
            assert one["error"]["message"]
    return reply


@pytest.mark.parametrize("method", sorted(METHODS))
async def test_a_spoiled_call_is_never_an_internal_error(host, method, tally):
    fresh = False
    for number, params in enumerate([CALLS[method], *some(variants(CALLS[method]), sized(15, 400))]):
        if not fresh:  # After a write, the next would only be a replay or a conflict.
            names = {'"s"': f'"s{number}"', '"n"': f'"n{number}"', '"key"': f'"key{number}"'}
            await host.new(f"s{number}", *THREE, cwd="/p")
        body = json.dumps(request(method, 1) | {"params": params})
        for name, own in names.items():
            body = body.replace(name, own)
        reply = await answer(host, body.encode())
        assert number or reply.get("error", {}).get("code") != -32602, reply
        fresh = "error" in reply or not METHODS[method].queued
        tally("spoiled calls", 1)
    await host.settle()
    for session_id, row in (await host.rows(limit=1000)).items():
        assert not row.get("damage")
        await host.history(session_id)


async def test_spoiled_bytes_are_never_an_internal_error(host, tally):
    await host.new("s", *THREE)
    loop = asyncio.get_running_loop()
    valid = request("history.append", 1, **CALLS["history.append"])
    for spoiled in some(variants([request("session.peek", 1, **S)]), 300):
        await answer(host, spoiled)

    @settings(max_examples=EXAMPLES)
    @given(st.binary() | EDITS.map(lambda edits: edited(json.dumps(valid).encode(), edits)))
    def check(body):
        asyncio.run_coroutine_threadsafe(answer(host, body), loop).result()
        tally("spoiled calls", 1)

    await asyncio.to_thread(check)


@pytest.mark.parametrize("method", ["session.list", "session.search", "history.page", "history.versions", "trash.list"])
async def test_a_spoiled_cursor_is_never_an_internal_error(host, method, tally):
    for name in "stuv":
        await host.new(name, *THREE)
    for name in "uv":
        await host.call("session.delete", sessionId=name)
    params = {"session.search": {"query": "word"}, "history.page": S}.get(method, {}) | {"limit": 1}
    if method == "history.versions":
        params = CALLS[method]
        for letter in "xy":
            await host.call("history.upsert", sessionId="s", message=message("a", letter + " " * 2**21))
    await host.settle()
    page = await host.call(method, **params)
    cursor = page.get("olderCursor") or page["nextCursor"]
    raw = urlsafe_b64decode(cursor + "==")
    fields = json.loads(raw)
    sides = [fields, ["newer", *fields[1:]]] if method == "history.page" else [fields]
    spoiled = [json.dumps(one).encode() for side in sides for one in variants(side)]
    spoiled += [raw[:at] + put + raw[at:] for at in range(len(raw)) for put in (b"\xff", b"[" * 2000, b"9" * 30)]
    for one in [*(urlsafe_b64encode(one).decode() for one in spoiled), "é", "=", cursor[:-1], cursor + "\0"]:
        await answer(host, request(method, 1, **params, cursor=one))
        tally("spoiled cursors", 1)


async def test_any_query_is_answered(host, tally):
    await host.new("s", *THREE)
    await host.settle()
    loop = asyncio.get_running_loop()
    marks = st.sampled_from([*"\"'*^:(){}-+\\%_ \0\u0301\u200dİßﷺé日本", "word", " NEAR ", " OR ", " NOT ", "a" * 300])

    @settings(max_examples=EXAMPLES)
    @given(st.lists(marks | st.text(max_size=3), max_size=8).map("".join), st.sampled_from([1, 1, 1, 300]))
    def check(query, times):
        call = answer(host, request("session.search", 1, query=query * times))
        reply = asyncio.run_coroutine_threadsafe(call, loop).result()
        for hit in reply.get("result", {}).get("items", []):
            assert all(0 <= start < end for start, end in hit["matches"])
        tally("search queries", 1)

    await asyncio.to_thread(check)


_DSH = Log().turn(1).start().user("q").reply("a", call("c")).result("r", "c", error={"code": "E"}, meta={"a": 1})
_DSH.user("sum").replacing("q1", "a1").title("t").chunk("text-delta", text="a").packed("b").end("error", message="no")
SOURCES = {
    "dsh": _DSH.rows,
    "codex": [codex.head(), *codex.BUSY],
    "claude": [
        claude.row("user", "q", None, sessionId="s"),
        claude.call("a", "q", "reply"),
        claude.result("r", "a"),
        *claude.compaction("sum", "r"),
        claude.row("user", "other", "q", [{"type": "image", "source": {"url": "data:,"}}]),
        claude.row("assistant", "back", "sum", [{"type": "thinking", "thinking": "hm"}]),
        {"type": "custom-title", "customTitle": "t"},
    ],
    "openai": CHAT,
}


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in (rows if isinstance(rows, list) else [rows])).encode()


def steps_of(file):
    return [step for each in read_transcripts(file) for step in Reading(file, each, 0).steps(Progress())]


def read_source(path, data):
    path.write_bytes(data)
    try:
        return steps_of(SourceFile(path))
    except SourceError as error:
        assert str(error)


@pytest.mark.parametrize("source", [*SOURCES, "document"])
def test_a_spoiled_transcript_is_read_or_refused_with_a_cause(source, tmp_path, tally):
    path, rows = tmp_path / "chat.jsonl", SOURCES.get(source, {"title": "t", "messages": CHAT})
    assert read_source(path, as_lines(rows))
    for spoiled in some(variants(rows), sized(300, 2000)):
        read_source(path, as_lines(spoiled))
        tally("spoiled transcripts", 1)

    @settings(max_examples=EXAMPLES)
    @given(EDITS)
    def check(edits):
        read_source(path, edited(as_lines(rows), edits))
        tally("spoiled transcripts", 1)

    check()


@pytest.mark.parametrize(
    ("rows", "value", "cause"),
    [
        (CHAT[:1], b"9" * 5000, "number"),
        (CHAT[:1], b"[" * 20_000, "nested too deeply"),
        ([codex.head(), codex.item("message", role="user", content="Be brief")], b"[" * 1000 + b"]" * 1000, "nested"),
    ],
    ids=["long number", "too deep to parse", "too deep to convert"],
)
def test_an_extreme_value_is_named(rows, value, cause, tmp_path):
    (tmp_path / "chat.jsonl").write_bytes(as_lines(rows).replace(b'"Be brief"', value))
    try:
        steps_of(file := SourceFile(tmp_path / "chat.jsonl"))
    except SourceError as error:
        file.skip(0, str(error))
    assert cause in str(file.bad_lines)


def test_a_tool_call_keeps_deeply_nested_arguments(tmp_path):
    row = claude.row("assistant", "a", None, [{"type": "tool_use", "name": "ls", "input": nested(300)}])
    step, _ = [step for step in read_source(tmp_path / "chat.jsonl", as_lines([row])) if isinstance(step, Message)]
    assert json.loads(step.message["content"][0]["arguments"]) == nested(300)


@pytest.mark.parametrize("source", SOURCES)
async def test_a_spoiled_transcript_is_imported_or_refused_with_a_cause(host, source, tmp_path, tally):
    for number, spoiled in enumerate(some(variants(SOURCES[source]), sized(15, 100))):
        path = tmp_path / f"{number}.jsonl"
        path.write_bytes(as_lines(spoiled).replace(b'"s"', b'"s%d"' % number))
        (outcome,) = [each async for each in import_paths(host.remote, [path])]
        assert outcome.status == "imported" or not re.match(r"\w+Error: |internal|$", outcome.cause), outcome
        tally("spoiled transcripts", 1)
