import asyncio
import shutil
from contextlib import AsyncExitStack
from uuid import UUID

import pytest

from tests.support import TOKEN, Host

sdk = pytest.importorskip("claude_agent_sdk")

from claude_agent_sdk.testing import run_session_store_conformance  # noqa: E402

from sessiongate_client import Client  # noqa: E402
from sessiongate_client.claude_agent import GatewayStore  # noqa: E402

KEY = {"project_key": "trips", "session_id": str(UUID(int=999))}
SUB = KEY | {"subpath": "subagents/agent-a1"}
ID = GatewayStore.gateway_id(KEY)


def line(n, role, content, **fields):
    links = {"uuid": str(UUID(int=n)), "parentUuid": str(UUID(int=n - 1)) if n > 1 else None}
    stamp = {"sessionId": KEY["session_id"], "timestamp": f"2025-01-01T00:00:{n % 60:02}Z", "cwd": "/trips"}
    return {"type": role, "message": {"role": role, "content": content}, **links, **stamp, **fields}


def title(text, kind="custom"):
    return {"type": f"{kind}-title", f"{kind}Title": text}


CALL = {"type": "tool_use", "id": "t1", "name": "timetable", "input": {"to": "Wien"}}
TALK = [
    line(1, "user", "Caveat", isMeta=True),
    line(2, "user", "<command-name>/model</command-name>"),
    line(3, "user", "<system-reminder>Be brief</system-reminder>"),
    line(4, "user", "<system-reminder>x</system-reminder> Find a sleeper"),
    line(5, "assistant", [{"type": "thinking", "thinking": "Look it up", "signature": "s"}, CALL]),
    line(6, "user", [{"type": "tool_result", "tool_use_id": "t1", "content": "Nightjet"}]),
    line(7, "assistant", [{"type": "text", "text": "Leave at nine"}]),
    line(8, "user", "[Request interrupted by user]"),
]


class Watched:
    """A real client whose calls are recorded, and whose next append can lose its reply."""

    def __init__(self, client):
        self.client, self.calls, self.lose = client, [], False

    def events(self, *args, **params):
        self.calls.append(("events", None))
        return self.client.events(*args, **params)

    async def call(self, method, **params):
        result = await self.client.call(method, **params)
        self.calls.append((method, result))
        if self.lose and method == "session.append":
            self.lose = False
            raise ConnectionError
        return result


@pytest.fixture
async def client(host):
    async with Client(host.url, TOKEN) as client:
        yield Watched(client)


@pytest.fixture
def store(client):
    return GatewayStore(client)


async def test_conformance_with_nothing_skipped(tmp_path):
    assert {"list_sessions", "list_session_summaries", "delete", "list_subkeys"} <= set(vars(GatewayStore))
    folders = (tmp_path / str(n) for n in range(100))
    async with AsyncExitStack() as stack:

        async def fresh():
            await stack.aclose()
            host = await Host(next(folders)).start()
            stack.push_async_callback(host.stop)
            return GatewayStore(await stack.enter_async_context(Client(host.url, TOKEN)))

        await run_session_store_conformance(fresh)


async def test_odd_entries_and_keys_load_exactly(store):
    deep = []
    for _ in range(150):
        deep = [deep]
    odd = [deep, 2**80, {"type": "tool_use", "id": "", "name": "n" * 300, "input": 2**80}, {"tool_use_id": ""}]
    entries = [
        line(1, "user", "cut \ud83d\0", cwd="\udc00", timestamp="9999-01-01T00:00:00Z", uuid="é" * 300),
        line(2, "assistant", odd, timestamp=5),
        line(3, "user", odd, uuid=None, origin=[]),
        line(4, "assistant", None),
        title("\ud800" + "t" * 900),
        {"type": ["x"], "float": 1.0},
    ]
    names = ["", "a", "A", "a/b", "../\0\ud800", "東" * 5000]
    for name in names:
        key = {"project_key": name, "session_id": name}
        for each in (key, key | {"subpath": name + "/"}):
            await store.append(each, entries)
            assert await store.load(each) == entries
        assert [row["session_id"] for row in await store.list_sessions(name)] == [name]
        assert await store.list_subkeys(key) == [name + "/"]
    with pytest.raises(ValueError, match="subpath is empty"):
        await store.delete(KEY | {"subpath": ""})


async def test_blocks_at_and_past_the_gateways_limits_are_stored(store):
    value, result, entries = 1, "ok", []
    for n in range(1, 100):
        value, result = [value], [{"type": "tool_result", "tool_use_id": "t", "content": result}]
        thinking = {"type": "thinking", "thinking": "hm", "signature": value}
        entries.append(line(n, "assistant", [value, thinking, *result, float("inf")]))
    await store.append(KEY, entries)
    assert await store.load(KEY) == entries


async def test_a_large_batch_is_split_and_a_huge_entry_not_copied(store, host):
    entries = [line(n, "user", [{"type": "blob", "x": "x" * 2**20 * size}]) for n, size in enumerate([3, 17, 3])]
    await store.append(KEY, entries)
    assert await store.load(KEY) == entries
    events = await host.events(ID)
    assert sum(event["type"] == "x-claude-entries" for event in events) == 3
    shown = [event["data"]["message"]["content"][0] for event in events if event["type"] == "user/message"]
    assert [block.get("text") for block in shown] == [None, "[Too large to show]", None]


async def test_retries_are_not_doubled(store, client):
    for batch in ([*TALK[:4], title("a")], [title("b")]):
        client.lose = True
        with pytest.raises(ConnectionError):
            await store.append(KEY, batch)
        await store.append(KEY, batch)
    await GatewayStore(client).append(KEY, [*TALK[:4], title("a")])
    await store.append(KEY, [title("b")])  # No uuid and no failure: a new entry.
    await store.append(KEY, TALK)
    assert await store.load(KEY) == [*TALK[:4], title("a"), title("b"), title("b"), *TALK[4:]]


async def test_a_changed_entry_replaces_its_uuid(store, host):
    await store.append(KEY, TALK)
    await store.append(KEY, [changed := line(7, "assistant", "Leave at ten")])
    assert await store.load(KEY) == [*TALK[:6], changed, TALK[7]]
    assert await host.search("leave ten") == [changed["uuid"]]
    assert await host.search("nine") == []


@pytest.mark.parametrize("open_turn", [False, True])
async def test_concurrent_writers_lose_nothing(client, host, open_turn):
    if open_turn:
        await host.new(ID)
        await host.call("session.prompt", sessionId=ID, content="From the web")
    stores = [GatewayStore(client) for _ in range(4)]
    fields = ["customTitle", "aiTitle", "gitBranch", "lastPrompt"]
    own = [[{"type": "x", "uuid": f"{name}{n}", name: str(n)} for n in range(8)] for name in fields]
    shared = {"type": "x", "uuid": "shared"}
    await asyncio.gather(*(s.append(KEY, [shared, e]) for s, mine in zip(stores, own, strict=True) for e in mine))
    loaded = await stores[0].load(KEY)
    assert [[entry for entry in loaded if name in entry] for name in fields] == own
    assert sum(len(event["data"].get("lines", ())) for event in await host.events(ID)) == 33
    [summary] = await stores[0].list_session_summaries("trips")
    assert summary["data"] == sdk.fold_session_summary(None, KEY, loaded)["data"]


async def test_a_session_deleted_and_remade_by_another_writer(store, client):
    await store.append(KEY, TALK[:1])
    other = GatewayStore(client)
    await other.delete(KEY)
    await other.append(KEY, TALK[1:])
    await store.append(KEY, TALK[:1])
    assert await store.load(KEY) == [*TALK[1:], TALK[0]]


async def test_readable_and_searchable(store, host):
    for entry in TALK:
        await store.append(KEY, [entry])
    await store.append(SUB, [line(1, "user", "Check fares", isSidechain=True)])
    messages = [item["message"] for item in await host.history(ID)]
    kinds = [message.get("source", {}).get("kind", message["role"]) for message in messages]
    assert " ".join(kinds) == "context command context context user assistant tool assistant interruption"
    assert messages[5]["content"] == [
        {"type": "reasoning", "text": "Look it up", "meta": {"signature": "s"}},
        {"type": "tool-call", "id": "t1", "name": "timetable", "arguments": '{"to":"Wien"}'},
    ]
    assert await host.search("nightjet") == [TALK[5]["uuid"]]
    rows = await host.rows(cwd="/trips")
    assert rows[ID]["title"] == "Find a sleeper"
    child = rows[store.gateway_id(SUB)]
    assert (child["parentSessionId"], child["title"]) == (ID, "Check fares")
    await store.append(KEY, [title("Mine")])
    await store.append(KEY, [title("Guessed", "ai")])
    assert (await host.rows())[ID]["title"] == "Mine"


async def test_renaming_and_archiving_in_the_gateway_changes_no_transcript(store, host):
    await store.append(KEY, [*TALK[:7], title("Old")])
    await host.call("session.fork", sessionId=ID)
    await host.call("history.replace", sessionId=ID, messages=[])
    await host.call("session.update", sessionId=ID, archived=True, title="New", tags=["mine"], meta={"a": 1})
    await store.append(KEY, TALK[7:])
    assert await store.load(KEY) == [*TALK[:7], title("Old"), TALK[7]]
    assert len(await store.list_sessions("trips")) == 1
    row = (await host.rows(archived=True, tag="mine"))[ID]
    assert (row["title"], row["meta"]["a"]) == ("New", 1)


async def test_calls_cost_what_they_return(store, client):
    for n in range(10):
        await store.append({"project_key": "other", "session_id": str(n)}, TALK)
        await store.append(KEY | {"subpath": str(n)}, TALK)
    await store.append(KEY, TALK[:4])
    client.calls.clear()
    await store.append(KEY, TALK[4:])
    assert [method for method, _ in client.calls] == ["session.peek", "session.append"]
    client.calls.clear()
    await store.list_session_summaries("trips")
    assert {row["sessionId"] for _, page in client.calls for row in page.get("items", ())} == {ID}


async def test_lists_are_whole_after_the_cache_is_lost(store, host):
    for n in range(20):
        await store.append(KEY | {"subpath": str(n)}, TALK)
    await host.stop()
    shutil.rmtree(host.data / "cache")
    await host.start()
    async with Client(host.url, TOKEN) as client:
        assert len(await GatewayStore(client).list_subkeys(KEY)) == 20


async def test_listing_ends_while_others_keep_writing(store, host):
    await store.append(KEY, TALK)
    listing = asyncio.create_task(store.list_sessions("trips"))
    async with asyncio.timeout(30):
        while not listing.done():
            await store.append(SUB, [{"type": "x"}])
    assert [row["session_id"] for row in listing.result()] == [KEY["session_id"]]


async def test_the_sdks_own_functions(store, tmp_path):
    at, name = {"directory": str(tmp_path)}, KEY["session_id"]
    project = {"project_key": sdk.project_key_for_directory(tmp_path)}
    seen = []
    for each in (sdk.InMemorySessionStore(), store):
        await each.append(KEY | project, TALK)
        await each.append(SUB | project, [line(1, "user", "Check fares", isSidechain=True)])
        await sdk.rename_session_via_store(each, name, "Vienna", **at)
        await sdk.tag_session_via_store(each, name, "rail", **at)
        [info] = await sdk.list_sessions_from_store(each, **at)
        assert (info.summary, info.tag) == ("Vienna", "rail")
        assert await sdk.list_subagents_from_store(each, name, **at) == ["a1"]
        messages = await sdk.get_session_messages_from_store(each, name, **at)
        child = await sdk.get_subagent_messages_from_store(each, name, "a1", **at)
        fork = (await sdk.fork_session_via_store(each, name, **at)).session_id
        await sdk.delete_session_via_store(each, name, **at)
        assert [info.session_id for info in await sdk.list_sessions_from_store(each, **at)] == [fork]
        assert await each.load(SUB | project) is None
        copied = await sdk.get_session_messages_from_store(each, fork, **at)
        assert [one.message for one in copied] == [one.message for one in messages] != []
        seen.append((messages, child, info.first_prompt, info.created_at))
    assert seen[0] == seen[1]
