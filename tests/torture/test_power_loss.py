"""Cut the power after every disk operation of every kind of write, and look at all that could be left."""

import asyncio
import json
import random
from typing import NamedTuple

import pytest

from persistence.files.folder import Folder
from persistence.layout import SUFFIX
from tests.support import Host, chunk, frame, message, turn
from tests.torture.power import Platter, RecordingDisk, logs_in
from tests.torture.scale import sized

LONG = [message(f"long{n}", "text " * 500) for n in range(3)]


class Call(NamedTuple):
    name: str
    first: int  # of its records
    answered: int


async def record(data):
    disk, calls = RecordingDisk(data), []
    host = await Host(data).start(disk=disk)

    async def do(name, method, session_id, **params):
        first = len(disk.records)
        await host.call(method, sessionId=session_id, **params)
        calls.append(Call(name, first, len(disk.records)))

    async def spoil(name, change):
        await host.stop()
        Folder(data, disk).write_file(host.path(name), [change(host.path(name).read_bytes())])
        await host.start(disk=disk)

    try:
        await do("create", "session.create", "a")
        for n in range(4):
            await do("append", "history.append", "a", messages=[message(f"m{n}"), message(f"r{n}", role="assistant")])
        await spoil("a", lambda log: log + frame([{"torn": "off"}])[:-7])
        await do("tail recovery", "history.append", "a", messages=[message("after")])
        await do("fork", "session.fork", "a", newSessionId="b")
        await do("compact", "session.compact", "a")
        await do("append", "history.append", "a", messages=[message("compacted")])
        await do("replace", "history.replace", "a", messages=LONG[:2])
        await do("delta", "history.replace", "a", messages=LONG)
        await do("joined chunks", "session.append", "a", events=[*turn(7)[:1], *[chunk("word ", 7)] * 50, turn(7)[1]])
        await do("compact", "session.compact", "a")
        await do("import", "session.import", "c", source={"kind": "test"}, once="key", messages=[message("old")])
        await do("delete", "session.delete", "b")
        await do("restore", "session.restore", "b")
        await do("delete", "session.delete", "c")
        await do("purge", "session.delete", "c", purge=True)
        await spoil("a", lambda log: log[:200] + bytes([log[200] ^ 255]) + log[201:])
        await do("repair", "session.repair", "a")
        await do("append", "history.append", "a", messages=[message("repaired")])
        await do("purge", "session.delete", "a", purge=True)
    finally:
        await host.stop()
    return disk.records, calls


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return asyncio.run(record(tmp_path_factory.mktemp("recorded")))


def crashes(recording, without=None):
    """Each call's name, an image that a power cut could leave, and what is wrong with that image, if anything."""
    (records, calls), platter, whole, played = recording, Platter(without), Platter(), 0
    for call in calls:
        for one in records[played : call.first]:
            platter.play(*one)
            whole.play(*one)
        before, played = whole.present(), call.answered
        for one in records[call.first : played]:
            whole.play(*one)
        after = whole.present()
        assert after != before, f"{call.name} changed nothing"
        for at in range(call.first, played):
            platter.play(*records[at])
            for image in platter.images(stride=sized(17, 1)):
                yield call.name, image, fault_in(image, before, after, answered=at == played - 1)


def fault_in(image, before, after, *, answered):
    logs = logs_in(image)
    if logs != logs_in(after) and (answered or logs != logs_in(before)):
        return "an acknowledged write is lost, or a commit is half made"
    kept, due = (
        {path: data for path, data in files.items() if path.parts[0] in ("aside", "imported")}
        for files in (image, after)
    )
    if answered and kept != due:
        return "a copy or a receipt is lost, or purged text is back"
    if logs != logs_in(before) and any(kept.get(path) != due[path] for path in due if path.parts[0] == "aside"):
        return "a log was changed before its old bytes were safe"
    return None


def test_every_power_cut_leaves_each_call_done_or_not_done(recording, tally):
    found = [(name, fault) for name, _, fault in crashes(recording)]
    assert {one for one in found if one[1]} == set()
    assert {name for name, _ in found} == {call.name for call in recording[1]}
    tally("power cuts", len(found))


@pytest.mark.parametrize("sync", ["draft", "log", ".", "sessions", "trash", "aside", "imported"])
def test_the_check_fails_without_each_kind_of_sync(recording, sync):
    assert any(fault for _, _, fault in crashes(recording, without=sync))


async def test_a_gateway_reads_and_writes_what_a_power_cut_left(recording, tmp_path, tally):
    by_call, chance = {}, random.Random(7)
    for name, image, _ in crashes(recording):
        by_call.setdefault(name, []).append(image)
    sample = [image for all in by_call.values() for image in chance.sample(all, min(len(all), sized(1, 10)))]
    for number, image in enumerate(sample):
        host = Host(tmp_path / str(number))
        for path, data in image.items():
            (host.data / path).parent.mkdir(parents=True, exist_ok=True)
            (host.data / path).write_bytes(data)
        logs = {p.name.removesuffix(SUFFIX): log for p, log in logs_in(image).items() if p.parts[0] == "sessions"}
        try:
            await host.start()
            await host.settle()
            rows = await host.rows()
            assert rows.keys() == logs.keys()
            for name, (events, damaged) in logs.items():
                assert await host.events(name) == list(map(json.loads, events))
                assert bool(rows[name].get("damaged")) == damaged
                if damaged:
                    await host.call("session.repair", sessionId=name)
                await host.call("session.stop", sessionId=name)  # The damage may have taken the end of a turn.
                await host.call("history.append", sessionId=name, messages=[message("power is back")])
                assert (await host.ids(name))[-1] == "power is back"
        finally:
            await host.stop()
    tally("gateways started after a power cut", len(sample))
