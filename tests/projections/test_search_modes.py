"""Every way to match, choose parts, order and group, held equal to a plain scan."""

import json
import re
import threading
from collections import Counter
from random import Random
from typing import NamedTuple
from unittest.mock import ANY

import pytest

from persistence.errors import InvalidParams
from projections.postgres.search import candidates, indexer, segments
from projections.postgres.search import entries as postgres_entries
from projections.search import finder, patterns, windows
from projections.search.parts import NARROW_PARTS, PARTS
from projections.sqlite import expressions
from projections.sqlite import search as sqlite_search
from tests.projections.test_search import all_hits, marked, plain
from tests.support import T0, event, message, turn

pytestmark = pytest.mark.contract

WORDS = ["retry", "RetryAfter", "policy", "pol", "src", "Café", "cafe\u0301s", "Straße", "foo", "bar", "x1", "a"]
WORDS += ["computeBackoffDelay", "历史", "加载失败", "ガイド", "세션", "f" * 120 + "tail"]
SEPARATORS = [" ", " ", "/", "_", ".", "(", ") -> ", "\n", '"', "\\", " % ", "—", "*"]
TOKEN = re.compile(r"[a-z0-9]+|[^\W_]")
SESSIONS = [f"s{number}" for number in range(9)]


class Entry(NamedTuple):
    session: str
    id: str
    time: int
    passages: list
    in_history: bool = True


def text(rng):
    return "".join(rng.choice(WORDS) + rng.choice(SEPARATORS) for _ in range(rng.choice([1, 2, 5, 12])))


def random_message(rng, id):
    """A message, and the text that it has in each part."""
    one, two, three = text(rng), text(rng), text(rng)
    said = {"type": "text", "text": one}
    call = {"type": "tool-call", "id": "c", "name": "run", "arguments": json.dumps({"cmd": [three, 7]})}
    fields, passages = rng.choice(
        [
            ({"role": "user", "content": [said]}, [("prompt", one)]),
            ({"role": "system", "content": [said]}, [("context", one)]),
            ({"role": "user", "content": [said], "source": {"kind": "context"}}, [("context", one)]),
            ({"role": "user", "content": [said], "source": {"kind": "compaction"}}, [("summary", one)]),
            (
                {"role": "tool", "content": [{"type": "tool-result", "callId": "c", "content": [said]}]},
                [("tool-result", one)],
            ),
            (
                {"role": "assistant", "content": [{"type": "reasoning", "text": two}, said, call]},
                [("reasoning", two), ("reply", one), ("tool-call", f"run cmd: {three} 7")],
            ),
        ]
    )
    return {"id": id, **fields, **({"time": rng.randrange(1000)} if rng.random() < 0.5 else {})}, passages


def seed_sessions(host, rng):
    """Logs whose writes interleave in time. Returns their entries, last written first."""
    logs, entries = {}, {}
    for step in range(1, 220):
        name, id, now = rng.choice(SESSIONS[: 3 + step // 20]), f"m{rng.randrange(25)}", T0 + 10 * step
        if name not in logs:
            logs[name] = [[{**one, "time": now - 5} for one in turn(1)]]
            entries[name, ""] = None  # A title keeps the place of its session's first event.
        if (chance := rng.random()) < 0.08 or not entries[name, ""]:
            title = " ".join(text(rng).split())[:100].strip()
            entries[name, ""] = Entry(name, "", T0, [("title", title)], in_history=False)
            edit = event("session/update", title=title)
        elif chance < 0.2:
            entries.pop((name, id), None)
            edit = event("message/retract", messageIds=[id])
        elif chance < 0.27:
            entries = {key: one for key, one in entries.items() if key[0] != name or not key[1] or one.in_history}
            summary = text(rng)
            entries.setdefault((name, id), Entry(name, id, now, [("summary", summary)], in_history=False))
            edit = event("context/replace", messages=[message(id, summary)])
        else:
            written, passages = random_message(rng, id)
            entries.pop((name, id), None)
            entries[name, id] = Entry(name, id, written.get("time", now), passages)
            edit = event("message/upsert", message=written)
        logs[name].append([{**edit, "time": now}])
    for name, commits in logs.items():
        host.seed(name, *commits, cwd="/b" if name in SESSIONS[::3] else "/a")
    return list(reversed(entries.values()))


def random_query(rng, entries):
    source = rng.choice(rng.choice(entries).passages)[1]
    match = rng.choice(["words", "prefix", "substring", "substring"])
    if match == "substring":
        source, start = plain(source), rng.randrange(len(source))
        query = source[start : start + rng.choice([1, 2, 4, 9, 25])].upper()
    else:
        terms = [rng.choices(WORDS[:13] + WORDS[-1:], k=rng.choice([1, 1, 2])) for _ in range(rng.choice([1, 1, 2]))]
        cut = (lambda word: word[: rng.randint(1, len(word))]) if match == "prefix" else str
        query = " ".join('"' + " ".join([*term[:-1], cut(term[-1])]) + '"' for term in terms)
    return {"query": query, "match": match, **rng.choice([{}, {"in": PARTS}, {"in": rng.sample(PARTS, 3)}])}


def holds(texts, query, match):
    if match == "substring":
        return bool(query.strip()) and any(plain(query) in plain(one) for one in texts)
    spaced = [f" {' '.join(TOKEN.findall(plain(one)))} " for one in texts]
    terms = [f" {plain(term)}{' ' * (match == 'words')}" for term in query.split('"')[1::2]]
    return all(any(term in one for one in spaced) for term in terms)


def scan(entries, params):
    for entry in entries:
        texts = [text for part, text in entry.passages if part in params.get("in", NARROW_PARTS)]
        cwd = "/b" if entry.session in SESSIONS[::3] else "/a"
        if (
            (entry.in_history or "in" in params)
            and (params.get("sessionId", entry.session), params.get("cwd", cwd)) == (entry.session, cwd)
            and params.get("after", 0) <= entry.time < params.get("before", 2 * T0)
            and holds(texts, params["query"], params["match"])
        ):
            yield entry


def keys(hits):
    return [(hit["sessionId"], hit["messageId"]) for hit in hits]


@pytest.fixture
def small_limits(monkeypatch):
    """A few hundred entries then need several windows, use up budgets, and have more words than can be named."""
    for module, limits in {
        windows: {"_MATCHES": 12, "_FEWEST_SESSIONS": 2, "_MOST_SESSIONS": 3},
        finder: {"_PATIENCE": 10_000, "_PATIENCE_FOR_A_MATCH": 0, "BUDGET": 60_000, "_SLICE_ENTRIES": 10},
        expressions: {"_FEW": 2, "_MANY": 4},
        sqlite_search: {"_LOOK_AHEAD": 1, "_FIRST_SESSIONS": 1, "_MOST_SESSIONS": 2},
        postgres_entries: {"_FEW_SESSIONS": 1},
        candidates: {"_FIRST_SEGMENTS": 1, "_MOST_SEGMENTS": 2, "_MOST_WORDS": 2, "_INLINE_PAGES": 2},
        segments: {"_PAGE_BYTES": 200},
        indexer: {"_SEGMENT_WEIGHT": 30_000, "_ENTRIES_AT_ONCE": 10},
    }.items():
        for name, value in limits.items():
            monkeypatch.setattr(module, name, value)


def seed_ballast(host):
    """A cache keeps a vocabulary only once it is large."""
    image = {"type": "data", "value": Random(0).randbytes(2**20).hex()}
    host.seed("ballast", turn(1, {"id": "m", "role": "assistant", "content": [image]}))


async def index_queue(host):
    """PostgreSQL would do this a little later."""
    if host.database:
        await host.gateway.index.indexer.catch_up(0)


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
async def test_every_mode_agrees_with_a_plain_scan(cold, request, large):
    rng, found = Random(large), Counter()
    entries = seed_sessions(cold, rng)
    if large:
        seed_ballast(cold)
        request.getfixturevalue("small_limits")
    host = await cold.start()
    await index_queue(host)
    narrowings = [{}, {}, {"sessionId": "s1"}, {"cwd": "/b"}, {"after": 300, "before": T0 + 900}, {"after": T0 + 1500}]
    for _ in range(70):
        params = random_query(rng, entries) | rng.choice(narrowings)
        expected = {(entry.session, entry.id): entry for entry in scan(entries, params)}
        order, group, limit = rng.choice(["newest", "relevance"]), rng.random() < 0.5, rng.choice([4, 7, 30])
        hits = await all_hits(host, limit=limit, order=order, group=group, **params)
        if group:
            counts = Counter(session for session, _ in expected)
            assert sorted((hit["sessionId"], hit["count"]) for hit in hits) == sorted(counts.items()), params
            newest = [next(key for key in expected if key[0] == session) for session in counts]
            assert order == "relevance" or keys(hits) == newest, params
        elif order == "newest":
            assert keys(hits) == list(expected), params
        else:
            assert Counter(keys(hits)) == Counter(list(expected)), params
        for key, hit in zip(keys(hits), hits, strict=True):
            assert hit["time"] == expected[key].time and hit["in"] in params.get("in", NARROW_PARTS)
            assert hit["snippet"].strip("…") in dict(expected[key].passages)[hit["in"]] and marked(hit)
            if params["match"] == "substring":
                assert all(plain(params["query"]) in plain(part) for part in marked(hit)), (params, hit)
        found[params["match"]] += bool(hits)
    assert min(found.values()) >= 6


async def test_relevance_prefers_titles_talk_and_dense_matches(host):
    hay = " hay" * 200
    result = {"type": "tool-result", "callId": "c", "content": [{"type": "text", "text": "walrus" + hay}]}
    await host.new("titled", message("other", "hay"), title="The walrus")
    await host.new("s", message("often", "walrus " * 5 + hay), message("once", "walrus" + hay), title="Hay")
    await host.new("noisy", *({"id": f"r{n}", "role": "tool", "content": [result]} for n in range(150)))
    wide = {"in": PARTS, "order": "relevance"}
    assert keys(await all_hits(host, "walrus", **wide))[:3] == [("titled", ""), ("s", "often"), ("s", "once")]
    groups = await all_hits(host, "walrus", 2, group=True, **wide)
    assert keys(groups) == [("titled", ""), ("s", "often"), ("noisy", ANY)]
    assert [hit["count"] for hit in groups] == [1, 2, 150]


async def test_a_session_written_to_between_pages_is_still_shown_once(host, small_limits):
    for number in range(8):
        await host.new(f"s{number}", message("a", "walrus"))
    await host.settle()
    first = await host.call("session.search", query="walrus", group=True, limit=2)
    for name in ("s0", "s7"):
        await host.call("history.append", sessionId=name, messages=[message("b", "walrus")])
    await host.settle()
    rest = await host.call("session.search", query="walrus", group=True, cursor=first["nextCursor"])
    assert keys(first["items"] + rest["items"]) == [(f"s{number}", "a") for number in reversed(range(8))]


async def test_odd_arguments_scripts_and_very_long_words_are_found(cold, small_limits):
    def call(id, arguments):
        block = {"type": "tool-call", "id": id, "name": "edit", "arguments": arguments}
        return {"id": id, "role": "assistant", "content": [block]}

    seed_ballast(cold)
    host = await cold.start()
    await host.new(
        "s",
        call("escaped", json.dumps({"new": 'say("café")\nreturn'})),
        call("not json", r"*** Patch: print('a\nb')"),
        call("deep", "[" * 1010 + '"bottom"' + "]" * 1010),
        call("half a pair", r'{"text": "lonely\ud83d"}'),
        call("numbers", '{"id": 123456789012345678901234567890, "v": 3.10, "ok": [true, -1e3]}'),
        message("scripts", "ดื่มน้ำก่อนทำงาน ນ້ຳ किताब ㅠㅠ add ½ cup, no\xa0break"),
        message("long", "é" * 20_000 + "needle" + "x" * 20_000),
    )
    await host.call("session.update", sessionId="s", title="A title")
    cases = {'("CAFE")\nret': "escaped", r"a\nb": "not json", "otto": "deep", "onely": "half a pair", "eedl": "long"}
    cases |= dict.fromkeys(["678901234567890", "v: 3.10", "true -1e3"], "numbers")
    cases |= dict.fromkeys(["น้ำ", "ทำงาน", "ນ້ຳ", "िताब", "ㅠㅠ", "½", "½ cu", "no br"], "scripts")
    await index_queue(host)
    for query, id in cases.items():
        assert keys(await all_hits(host, query, match="substring", **{"in": PARTS})) == [("s", id)], query


async def test_a_name_of_several_words_ranks_first_and_is_shown_where_it_is_whole(host):
    whole = "get it" + " hay" * 100 + " asyncio.get_event_loop()"
    await host.new("s", message("whole", whole), message("apart", "loop, event, get"))
    hits = await all_hits(host, "get_event_loop", order="relevance")
    assert keys(hits) == [("s", "whole"), ("s", "apart")]
    assert hits[0]["snippet"].endswith("asyncio.get_event_loop()") and marked(hits[0]) == ["get", "event", "loop"]


async def test_a_long_query_is_not_matched_on_the_event_loop(host, monkeypatch):
    words, threads, scan = " ".join(f"w{n}" for n in range(500)), set(), patterns.Words.ranges

    def noted(*arguments):
        threads.add(threading.current_thread())
        return scan(*arguments)

    monkeypatch.setattr(patterns.Words, "ranges", noted)
    await host.new("s", message("m", words))
    assert await host.search(words) == ["m"]
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize("params", [{"group": True}, {"order": "relevance"}, {"order": "relevance", "group": True}])
async def test_a_ranked_or_grouped_page_reads_a_bounded_amount(host, monkeypatch, params):
    read, score = [], finder.score
    monkeypatch.setattr(finder, "score", lambda passages, pattern: read.append(1) or score(passages, pattern))
    for module, name in (
        (finder, "BUDGET"),
        (finder, "_FOLLOW_UP_BUDGET"),
        (windows, "BUDGET"),
        (finder, "_SLICE_BYTES"),
    ):
        monkeypatch.setattr(module, name, 30_000)
    await host.new("s", *(message(f"m{n}", "a b " * 2500) for n in range(40)))
    await host.settle()
    for match in ("words", "substring"):
        read.clear()
        assert (await host.call("session.search", query="a b", match=match, limit=1, **params))["items"]
        assert len(read) <= 8


async def test_instructions_beside_a_marked_summary_are_not_found_as_one(host):
    rules = {"id": "rules", "role": "system", "content": "Never wake a walrus."}
    summary = {"id": "short", "role": "user", "content": "We met a walrus.", "source": {"kind": "compaction"}}
    await host.new("s", message("m"))
    await host.call("session.append", sessionId="s", events=[event("context/replace", messages=[rules, summary])])
    assert keys(await all_hits(host, "walrus", **{"in": PARTS})) == [("s", "short")]
    assert await host.search("walrus") == []


async def test_a_search_refuses_the_cursor_of_another_order(host):
    await host.new("s", message("a", "walrus"), message("b", "walrus"))
    await host.settle()
    cursor = (await host.call("session.search", query="walrus", order="relevance", limit=1))["nextCursor"]
    for params in ({}, {"group": True}):
        with pytest.raises(InvalidParams, match="cursor"):
            await host.call("session.search", query="walrus", cursor=cursor, **params)


async def test_fragments_are_substrings_in_any_order(host):
    await host.new("s", message("a", "Café: parseRetryAfter reads the header"), message("b", "the Retry button"))
    for query, ids in [
        ("etry", ["b", "a"]),
        ("eade  ETRYaft", ["a"]),
        ('"the retr', ["b"]),
        ('"ds the h" afe:', ["a"]),
        ("etry missing", []),
        ('"" ', []),
    ]:
        assert await host.search(query, match="fragments") == ids, query
    (hit,) = (await host.call("session.search", query="eade fe etryA ryAft", match="fragments"))["items"]
    assert [hit["snippet"][start:end] for start, end in hit["matches"]] == ["fé", "etryAft", "eade"]
