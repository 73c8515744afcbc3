import re
import unicodedata
from random import Random
from unittest.mock import ANY
from zlib import crc32

import pytest

from persistence.errors import InvalidParams, NotFound
from tests.support import T0, event, message, turn

LATIN = ["café", "CAFE", "cafe\u0301", "cafés", "Über", "uber", "naïve", "Straße", "strasse", "or", "NOT", "x1", "42"]
UNSPACED = ["历史", "加载失败", "史", "検索する", "ガイド", "カイ", "データ", "안녕하세요", "세션", "하세"]
SEPARATORS = [" ", " ", ", ", "\n", "-", "。", "_"]
WORD = "[a-z0-9]"


def plain(text):
    decomposed = unicodedata.normalize("NFD", text.casefold())
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed))


def pattern(term):
    """A Latin word must be whole. Any other may be part of a longer run."""
    words = [rf"(?<!{WORD}){word}(?!{WORD})" if word.isascii() else word for word in plain(term).split()]
    return re.compile(r"[\W_]+".join(words))


def scan(blocks, terms):
    return all(any(pattern(term).search(plain(block)) for block in blocks) for term in terms)


def random_text(rng):
    def word():
        return rng.choice(LATIN) if rng.random() < 0.6 else "".join(rng.choices(UNSPACED, k=rng.randint(1, 2)))

    return "".join(word() + rng.choice(SEPARATORS) for _ in range(rng.choice([1, 4, 8, 60])))


def random_term(rng):
    run = rng.choice(UNSPACED) + rng.choice(UNSPACED)
    start = rng.randrange(len(run))
    return rng.choice([rng.choice(LATIN), " ".join(rng.choices(LATIN, k=2)), run[start : start + rng.randint(1, 3)]])


def seed_sessions(host, rng):
    """Logs whose writes interleave in time. Returns the blocks of each current message, oldest write first."""
    logs, current = {name: [turn(1)] for name in ("s0", "s1", "s2")}, {}
    for step in range(1, 150):
        name, id = rng.choice(list(logs)), f"m{rng.randrange(25)}"
        current.pop((name, id), None)
        if rng.random() < 0.15:
            edit = event("message/retract", messageIds=[id])
        else:
            current[name, id] = [random_text(rng), random_text(rng)]
            outer, inner = ({"type": "text", "text": text} for text in current[name, id])
            unsearched = {"type": "reasoning", "text": random_text(rng)}
            content = [outer, unsearched, {"type": "tool-result", "callId": "c", "content": [inner]}]
            edit = event("message/upsert", message={"id": id, "role": "tool", "content": content})
        logs[name].append([{**edit, "time": T0 + step}])
    for name, commits in logs.items():
        host.seed(name, *commits, cwd="/b" if name == "s2" else "/a")
    return current


async def all_hits(host, query, limit=1000, **params):
    await host.settle()
    hits, cursor = [], None
    while True:
        page = await host.call("session.search", query=query, limit=limit, cursor=cursor, **params)
        assert page["pending"] == 0 and len(page["items"]) <= limit
        hits += page["items"]
        if not (cursor := page["nextCursor"]):
            return hits


def marked(hit):
    return [hit["snippet"][start:end] for start, end in hit["matches"]]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.contract
async def test_search_agrees_with_a_plain_scan(cold, seed):
    rng, found = Random(seed), 0
    current = seed_sessions(cold, rng)
    host = await cold.start()
    scopes = [({}, "s0 s1 s2"), ({"sessionId": "s1"}, "s1"), ({"cwd": "/a"}, "s0 s1")]
    for _ in range(80):
        terms, (scope, names) = [random_term(rng) for _ in range(rng.randint(1, 2))], rng.choice(scopes)
        query = " ".join(f'"{term}"' if " " in term else term for term in terms)
        hits = await all_hits(host, query, rng.choice([7, 20]), **scope)
        expected = [key for key in reversed(current) if key[0] in names and scan(current[key], terms)]
        assert [(hit["sessionId"], hit["messageId"]) for hit in hits] == expected, query
        for hit in hits:
            assert any(hit["snippet"].strip("…") in block for block in current[hit["sessionId"], hit["messageId"]])
            edges = [edge for match in hit["matches"] for edge in match]
            assert edges and edges == sorted(edges) and edges[0] >= 0 and edges[-1] <= len(hit["snippet"])
            assert all(any(pattern(term).search(plain(part)) for term in terms) for part in marked(hit)), hit
        found += bool(hits)
    assert found > 40


@pytest.mark.contract
async def test_order_and_cursors_survive_a_rebuild(host):
    for name in "abc":
        await host.new(name)
    for n in range(18):
        await host.call("history.upsert", sessionId="cab"[n % 3], message=message(f"m{n % 12}", "walrus"))
        await host.search("walrus")
    before = await all_hits(host, "walrus")
    assert len(before) == 12
    cursor = (await host.call("session.search", query="walrus", limit=5))["nextCursor"]
    assert await all_hits(await host.rebuild(), "walrus", 5) == before
    assert (await host.call("session.search", query="walrus", cursor=cursor))["items"] == before[5:]


@pytest.mark.contract
async def test_edits_and_a_new_cwd_show_at_once(host):
    await host.new("s", message("a", "walrus"), message("b", "walrus"), cwd="/old", title="Seals")
    assert await host.search("walrus") == ["b", "a"]
    await host.call("history.replace", sessionId="s", messages=[message("a", "orca")])
    await host.call("session.update", sessionId="s", cwd="/new")
    assert await host.search("walrus") == await host.search("orca", cwd="/old") == []
    assert await host.search("orca", sessionId="s", cwd="/old") == []
    hit = {"sessionId": "s", "messageId": "a", "title": "Seals", "snippet": "orca", "matches": [[0, 4]]}
    hit |= {"in": "prompt", "time": ANY, "tool": None, "cwd": "/new", "archived": False}
    assert await all_hits(host, "orca", cwd="/new") == [hit]
    with pytest.raises(NotFound):
        await host.search("orca", sessionId="nobody")


@pytest.mark.contract
async def test_a_cwd_that_many_sessions_share(cold):
    for n in range(80):
        cold.seed(f"s{n}", turn(1, message(f"m{n}", "walrus")), created=T0 + n, cwd="/a" if n % 10 else "/b")
    hits = await all_hits(await cold.start(), "walrus", 30, cwd="/a")
    assert [hit["messageId"] for hit in hits] == [f"m{n}" for n in reversed(range(80)) if n % 10]


@pytest.mark.contract
async def test_matches_are_code_point_ranges_in_the_stored_spelling(host):
    cases = [
        ("👩‍👩‍👧 Cafe\u0301 <b>CAFÉ</b>", "cafe", ["Cafe\u0301", "CAFÉ"]),
        ("Straße ﬁn", "STRASSE fin", ["Straße", "ﬁn"]),
        ("Łódź İstanbul Việt", "lodz istanbul viet", ["Łódź", "İstanbul", "Việt"]),
        ("𠮷野家のｶﾞｲﾄﾞ", "𠮷 ガイド", ["𠮷", "ｶﾞｲﾄﾞ"]),
        (unicodedata.normalize("NFD", "안녕하세요"), "녕하", [unicodedata.normalize("NFD", "녕하")]),
        ("见Ｓｅｓｓｉｏｎ日志", "session", ["Ｓｅｓｓｉｏｎ"]),
        ("hay " * 20_000 + "needle" + " hay" * 500, "needle", ["needle"]),
        ("one, two two", "“one two” two", ["one, two", "two"]),
        ("add ½ cup", "½", ["½"]),
    ]
    await host.new("s", *(message(f"m{n}", text) for n, (text, _, _) in enumerate(cases)))
    for _, query, expected in cases:
        [hit] = await all_hits(host, query)
        assert marked(hit) == expected and len(hit["snippet"]) < 210
    assert await host.search("12") == []


@pytest.mark.contract
async def test_a_snippet_stays_short_when_its_match_is_long(host):
    await host.new("s", message("m", "start" + "." * 100_000 + "finish"))
    [hit] = await all_hits(host, '"start finish"')
    assert len(hit["snippet"]) < 1100
    assert marked(hit) == [hit["snippet"].removesuffix("…")]


@pytest.mark.contract
async def test_a_query_is_text_of_bounded_length(host):
    words = " ".join(f"w{n}" for n in range(1000))
    await host.new("s", message("m", "near and text"), message("many", words))
    for query in ['NEAR("and', "text: *", "^near -text", "near AND", "text\x00near"]:
        assert await host.search(query) == ["m"], query
    for query in ["", '""', "*", "nea*", "near OR far", "§1", "¶"]:
        assert await host.search(query) == await host.search(query, sessionId="s") == [], query
    assert await host.search(words, sessionId="s") == await host.search(f'"{words}"') == ["many"]
    with pytest.raises(InvalidParams, match="1000 words"):
        await host.search(f"{words} more")


async def test_sessions_written_in_the_same_instant_are_all_found(cold):
    names = [f"s{n**3}" for n in range(150)]  # Enough for some to ask for the same place in the index.
    assert len({crc32(name.encode()) % 2**12 for name in names}) < len(names)
    for name in names:
        cold.seed(name, turn(1, message("a", "walrus"), message("b", "walrus")))
    hits = await all_hits(await cold.start(), "walrus", 100)
    assert sorted((hit["sessionId"], hit["messageId"]) for hit in hits) == [(s, m) for s in sorted(names) for m in "ab"]
