"""Seeded property tests: the index agrees with a plain model, and whatever is accepted can be read."""

import json
from collections import defaultdict
from copy import deepcopy
from random import Random

import pytest

from persistence.errors import InvalidParams, NotFound, TurnClosed, TurnOpen
from tests.support import busy_worker, chunk, event, message, turn

IDS = [f"m{n}" for n in range(12)]


@pytest.fixture(autouse=True)
def deltas_of_any_size(monkeypatch):
    monkeypatch.setattr("persistence.schema.deltas.SMALLEST_DELTA", 0)
    monkeypatch.setattr("gateway.sessions.deltas.SMALLEST_DELTA", 0)


class Model:
    """The history as dicts. A dict keeps a key's place when it is written again, as an upsert does."""

    def __init__(self):
        self.history, self.context = {}, {}
        self.versions = defaultdict(list)
        self.snapshots = {-1: []}
        self.seq = -1
        self.turns = 0
        self.sent = []

    def apply(self, sent):
        self.seq += 1
        self.sent.append(sent["data"])
        kind, data = sent["type"], sent["data"]
        if kind == "turn/start":
            self.turns += 1
        elif kind == "context/replace":
            self.context = {one["id"]: one for one in data["messages"]}
        elif kind == "message/retract":
            for id in data["messageIds"]:
                self.history.pop(id, None)
                self.context.pop(id, None)
        elif "messages" in data:
            self.history, self.context = {}, {}
            for one in data["messages"]:
                self._write(one)
        elif "message" in data:
            self._write(data["message"])
        self.snapshots[self.seq] = list(self.history.values())

    def _write(self, one):
        id = one["id"]
        if id in self.context or id not in self.history:  # An edit does not bring back what was compacted away.
            self.context[id] = one
        self.history[id] = {"message": one, "version": len(self.versions[id]) + 1, "seq": self.seq}
        self.versions[id].append(self.history[id])


def random_commit(rng, model):
    def said(ids, most):
        chosen = rng.sample(ids, rng.randint(0, min(most, len(ids))))
        return [message(id, f"{id} at {model.seq}", rng.choice(["user", "assistant", "system"])) for id in chosen]

    def revised():
        """The history as an agent sends it again: mostly the same, with messages added, changed, dropped or moved."""
        messages = [item["message"] for item in model.history.values() if rng.random() < 0.9]
        for one in said(IDS, 2) + rng.sample(messages, bool(messages) and rng.random() < 0.2):
            at = rng.choice([0, len(messages), len(messages), rng.randint(0, len(messages))])
            messages = [other for other in messages if other["id"] != one["id"]]
            messages.insert(at, one)
        return messages

    def edit():
        upsert = event("message/upsert", message=message(rng.choice(IDS), f"edit {rng.random()}"))
        edits = [
            (upsert, 8),
            (event("message/retract", messageIds=rng.sample(IDS, rng.randint(1, 3))), 3),
            (event("context/replace", messages=said(IDS, 4)), 2),
            (event("history/replace", messages=said(IDS, 9)), 1),
            (event("history/replace", messages=revised(), reason="stop"), 8),
            (event("legacy/import", source={}, messages=said(IDS, 9)), 0.5),
            (event("session/update", title="renamed"), 0.5),
            (event("x-note", anything=[1]), 0.5),
        ]
        return rng.choices(*zip(*edits, strict=True))[0]

    if not model.turns or rng.random() < 0.35:
        return turn(model.turns + 1, *said([id for id in IDS if id not in model.history], 4))
    return [edit() for _ in range(rng.randint(1, 3))]


async def follow(host, page, side, limit):
    """The items beyond a page on one side, oldest first, and the last page that was read."""
    items, seq = [], page["seq"]
    while cursor := page[f"{side}Cursor"]:
        page = await host.page("s", cursor=cursor, limit=limit)
        assert page["seq"] == seq and 0 < len(page["items"]) <= limit
        items = page["items"] + items if side == "older" else items + page["items"]
    return items, page


async def check_snapshot(host, rng, model, seq):
    expected, limit = model.snapshots[seq], rng.randint(1, 5)
    at = {} if seq == model.seq else {"asOfSeq": seq}
    newest = await host.page("s", limit=limit, **at)
    assert (newest["status"], newest["seq"], newest["newerCursor"]) == ("ready", seq, None)
    assert newest["items"] == expected[-limit:]
    older, oldest = await follow(host, newest, "older", limit)
    assert older + newest["items"] == expected
    assert oldest["items"] + (await follow(host, oldest, "newer", limit + 1))[0] == expected

    ids, id = [item["message"]["id"] for item in expected], rng.choice(IDS)
    before, after = rng.randint(0, 3), rng.randint(0, 3)
    call = host.page("s", "history.window", messageId=id, before=before, after=after, **at)
    if id not in ids:
        with pytest.raises(NotFound):
            await call
        return
    window, low, high = await call, max(0, ids.index(id) - before), ids.index(id) + after + 1
    assert window["items"] == expected[low:high]
    assert (await follow(host, window, "older", 4))[0] == expected[:low]
    assert (await follow(host, window, "newer", 4))[0] == expected[high:]


async def check_present(host, rng, model):
    await check_snapshot(host, rng, model, model.seq)
    context = await host.call("history.context", sessionId="s")
    assert context == {"seq": model.seq, "messages": list(model.context.values())}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.contract
async def test_steps_a_restart_and_a_rebuild_agree_with_the_model(host, seed):
    rng, model, held = Random(seed), Model(), []
    await host.new("s")
    for way in ("steps", "restart", "rebuild"):
        if way != "steps":
            await (host.rebuild() if way == "rebuild" else host.restart())
            await check_present(host, rng, model)
        for _ in range(22 if way == "steps" else 4):
            events = random_commit(rng, model)
            for one in events:
                model.apply(one)
            assert await host.call("session.append", sessionId="s", events=events) == {"seq": model.seq}
            await check_present(host, rng, model)
            held.append(await host.page("s", limit=2))
        for seq in [-1, *rng.sample(range(model.seq), 8)]:
            await check_snapshot(host, rng, model, seq)
        for page in rng.sample(held, 6):
            assert (await follow(host, page, "older", 5))[0] + page["items"] == model.snapshots[page["seq"]]
        for id, versions in model.versions.items():
            found = await host.call("history.versions", sessionId="s", messageId=id)
            assert found == {"items": versions, "nextCursor": None}
        assert [one["data"] for one in await host.events("s")] == model.sent
        await host.call("session.compact", sessionId="s")
        await host.call("session.fork", sessionId="s", newSessionId=way)
        assert await host.history(way) == model.snapshots[model.seq]
        await host.call("session.delete", sessionId=way)
        assert sorted(await host.search("edit")) == sorted(
            id for id, item in model.history.items() if "edit" in item["message"]["content"][0]["text"]
        )


@pytest.mark.parametrize("seed", range(4))
async def test_reads_that_go_ahead_of_a_busy_worker_agree_with_the_model(host, monkeypatch, seed):
    rng, model = Random(seed), Model()
    await host.new("s")
    for round in range(4):
        if round:  # In the first round, the cache has no rows of the session at all.
            await host.settle()
        with busy_worker(host, monkeypatch):
            for _ in range(8):
                events = random_commit(rng, model)
                for one in events:
                    model.apply(one)
                await host.call("session.append", sessionId="s", events=events)
                await check_present(host, rng, model)
                await check_snapshot(host, rng, model, rng.randrange(-1, model.seq))
            for id, versions in model.versions.items():
                assert (await host.call("history.versions", sessionId="s", messageId=id))["items"] == versions
            assert host.gateway.index.pending(None) == 1


TEXTS = ["", " ", "\x00", "a\x00b", "\u2028\r\n", "👩‍👩‍👧", "'\"%_\\", "\u0301", "历史", "§1 ¶", "\uffff", "é" * 200]
VALUES = [*TEXTS, None, True, 0, -1, 2**63 - 1, -(2**63), 2**64 - 1, 1.0, -0.0, 1e308, 5e-324, [], {}, {"": [None]}]


def odd_blocks(rng, depth=0):
    def block():
        text, call = rng.choice(TEXTS), rng.choice(TEXTS[1:4])
        return rng.choice(
            [
                {"type": "text", "text": text},
                {"type": "reasoning", "text": text, "meta": {text: rng.choice(VALUES)}},
                {"type": "tool-call", "id": call, "name": text, "arguments": text},
                {"type": "tool-result", "callId": call, "content": odd_blocks(rng, depth + 1)},
                {"type": "image", "url": text},
                {"type": "data", "value": rng.choice(VALUES)},
            ]
        )

    return [block() for _ in range(rng.randint(0, 3 - depth))]


def odd_event(rng):
    """An event of awkward values, of which one may be removed or swapped for any other."""

    def said():
        role = rng.choice(["user", "assistant", "tool", "system"])
        extras = {"time": rng.choice([0, -1, 2**63 - 1]), "source": {"kind": "user"}, "meta": {"k": rng.choice(VALUES)}}
        chosen = dict(rng.sample(list(extras.items()), rng.randint(0, 3)))
        return {"id": rng.choice(TEXTS[1:]), "role": role, "content": odd_blocks(rng), **chosen}

    def slots(value):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            if isinstance(inner, dict | list):
                yield from slots(inner)

    sent = deepcopy(
        rng.choice(
            [
                *(event("message/upsert", 1, message=said(), reason="") for _ in range(6)),
                event("history/replace", 1, messages=[said(), said()], sourceSequences=[0]),
                event("context/replace", 1, messages=[said()]),
                event("legacy/import", 1, source={}, messages=[said()], goal={}, modelRef=""),
                event("message/retract", 1, messageIds=[rng.choice(TEXTS)]),
                event("session/update", title=rng.choice(TEXTS), cwd=rng.choice(TEXTS), tags=TEXTS[:3]),
                event("x-odd", value=rng.choice(VALUES)),
                chunk(rng.choice(TEXTS), message_id="draft"),
            ]
        )
    )
    if rng.random() < 0.5:
        holder, key = rng.choice(list(slots(sent)))
        if rng.random() < 0.3:
            del holder[key]
        else:
            holder[key] = rng.choice(VALUES)
    return sent


async def read_everything(host):
    page = await host.page("s", limit=1000)
    assert page["status"] == "ready"
    events = await host.events("s")
    ids = {one["data"]["message"]["id"] for one in events if one["type"] == "message/upsert"}
    return {
        "page": page,
        "events": events,
        "versions": [await host.call("history.versions", sessionId="s", messageId=id) for id in sorted(ids)],
        "context": [await host.call("history.context", sessionId="s", format=f) for f in ("native", "openai")],
        "hits": [await host.search(text, sessionId="s") for text in TEXTS],
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.contract
async def test_whatever_the_writer_accepts_can_be_read(host, seed):
    rng, accepted = Random(seed), []
    await host.new("s")
    await host.call("session.append", sessionId="s", events=[event("turn/start", 1)])
    for _ in range(150):
        sent = odd_event(rng)
        try:
            await host.call("session.append", sessionId="s", events=[sent])
        except (InvalidParams, TurnClosed, TurnOpen):
            continue
        accepted.append(sent)
        page = await host.page("s", limit=1000)
        assert (page["status"], page["seq"]) == ("ready", len(accepted))
        one = sent["data"].get("message")
        if one and "id" in one and isinstance(one["content"], list):
            # As text, since 1 == 1.0 == True in Python.
            assert json.dumps(one, sort_keys=True) in [json.dumps(i["message"], sort_keys=True) for i in page["items"]]
    assert 50 < len(accepted) < 130
    await host.call("session.stop", sessionId="s")
    live = await read_everything(host)
    assert [one["type"] for one in live["events"][1 : len(accepted) + 1]] == [one["type"] for one in accepted]
    assert await read_everything(await host.rebuild()) == live
