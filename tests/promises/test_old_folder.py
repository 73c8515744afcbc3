"""A folder written in each format version opens whole. If this fails, mend the code: users have such folders."""

import json
import shutil
from pathlib import Path
from typing import get_args

import pytest

from persistence.errors import NotFound
from persistence.schema.events import PAYLOADS, decode_event, encode
from persistence.schema.messages import Block
from tests.promises.make_folder import MESSAGES, every_event
from tests.support import message

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
# A stored line of each event type that came after those folders were written. Add to it, but change no line.
LATER_EVENTS = Path(__file__).with_name("later-events.jsonl").read_bytes().splitlines()
LATER_TYPES = {json.loads(line)["type"] for line in LATER_EVENTS}


def recorded_answers(folder):
    return [json.loads(line) for line in (folder / "answers.jsonl").read_bytes().splitlines()]


def known_part(now, then):
    """Today's answer without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known_part(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [known_part(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def kept(request):
    return request.param


@pytest.fixture(params=["old cache", "no cache"])
async def old(cold, kept, request):
    shutil.copytree(kept / "data", cold.data)
    if request.param == "no cache":
        shutil.rmtree(cold.data / "cache")
    await cold.start()
    await cold.settle()
    return cold


async def test_it_gives_the_recorded_answers_and_reading_changes_no_log(old, kept):
    for method, params, then in recorded_answers(kept):
        assert known_part(await old.call(method, **params), then) == then, (method, params)
    for log in (kept / "data" / "sessions").iterdir():
        assert (old.data / "sessions" / log.name).read_bytes() == log.read_bytes()


async def test_its_op_receipt_trash_and_torn_tail_still_work(old):
    events = await old.events("all")
    retried = await old.call("session.append", sessionId="all", events=every_event(), opId="op-1")
    assert retried["seq"] == next(event["seq"] for event in events if "op" in event)
    assert await old.events("all") == events

    with pytest.raises(NotFound):
        await old.call("session.import", sessionId="gone", source={"kind": "test"}, messages=MESSAGES, once="source-1")
    await old.call("session.restore", sessionId="gone")
    assert [item["message"] for item in await old.history("gone")] == MESSAGES

    await old.call("history.append", sessionId="torn", messages=[message("next")])
    assert await old.ids("torn") == ["q", "a", "next"]
    assert len(list((old.data / "aside").glob("torn.*.torn"))) == 1


def test_the_latest_holds_every_event_type_and_block_type():
    recorded = recorded_answers(FOLDERS[-1])
    events = [event for method, _, result in recorded if method == "session.events" for event in result["events"]]
    blocks = [block for event in events for block in event["data"].get("message", {}).get("content", ())]
    assert {event["type"] for event in events} | LATER_TYPES == {*PAYLOADS, "x-note"}
    assert {block["type"] for block in blocks} == {block.__struct_config__.tag for block in get_args(Block)}


@pytest.mark.parametrize("line", LATER_EVENTS)
def test_a_later_event_is_read_whole_and_earlier_releases_may_pass_over_it(line):
    event = decode_event(line)
    assert (type(event.data), encode(event), event.ignorable) == (PAYLOADS[event.type], line, True)
