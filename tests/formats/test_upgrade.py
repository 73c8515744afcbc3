"""Importing again what a release with other readers imported. Its sessions are written here as it wrote them."""

import json

import pytest

from gateway.formats.steps import digest_of
from tests.formats import test_codex as codex
from tests.formats.dsh_log import Log, text
from tests.formats.importing import import_paths
from tests.formats.reading import read, write_lines
from tests.redaction.traces import KEY, MARK, places_of
from tests.support import event, message, turn


async def import_as_before(host, path, messages, *, header=None, second=False):
    header = header or read(path).header
    identity = {"tool": header.tool, "sessionId": header.session_id}
    identity |= {"createdAt": header.created_at} if header.dated else {}
    session_id = f"{header.session_id}-{digest_of(identity)[:6]}-2" if second else header.session_id
    source = identity | {"version": 1, "path": str(path)}
    await host.call("session.import", sessionId=session_id, source=source, messages=[], createdAt=header.created_at)
    progress = event("x-import", steps=len(messages), digest="0123456789abcdef", title=None, standIns={})
    await host.call("session.append", sessionId=session_id, events=[*turn(1, *messages), progress])
    return session_id


async def run(host, *paths):
    return [each.status async for each in import_paths(host.remote, paths)]


async def texts(host):
    histories = {id: await host.history(id) for id in await host.rows()}
    return {id: [item["message"]["content"][0]["text"] for item in items] for id, items in histories.items()}


async def test_two_conversations_that_were_saved_at_one_path_stay_two(host, tmp_path):
    for second, topic in enumerate(["cats", "dogs"]):
        said = [("user", "hi"), ("assistant", "hello"), ("user", f"about {topic}"), ("assistant", topic)]
        (path := tmp_path / "chat.json").write_text(json.dumps([{"role": who, "content": what} for who, what in said]))
        await import_as_before(host, path, read(path).history, second=second)
    before = await texts(host)
    assert (await run(host, path), await texts(host)) == (["unchanged"], before)


async def test_a_file_that_was_cut_short_removes_nothing(host, tmp_path):
    path = (log := Log().turn(1).turn(2)).write(tmp_path / "log.jsonl")
    await import_as_before(host, path, read(path).history)
    assert (await run(host, log.write(path, 5)), await host.ids("s")) == (["skipped"], ["q1", "a1", "q2", "a2"])


@pytest.fixture
def rollout(tmp_path):
    """Writes a Codex file, and gives it with the messages that it has when it is read alone."""

    def rollout(name, day, *prompts, **meta):
        first = codex.head(name.partition("_")[0], **meta)
        first["payload"]["timestamp"] = f"2026-01-0{day}T00:00:00Z"
        rows = [first, *(row for prompt in prompts for row in codex.turn(prompt))]
        alone = read(write_lines(tmp_path / "alone.jsonl", rows))
        if start := 5 * (day > 1):
            first["payload"]["history_base"] = {"thread_id": "a", "end_ordinal_exclusive": start}
        rows = [row | {"ordinal": at, "timestamp": f"2026-01-0{day}T00:00:00Z"} for at, row in enumerate(rows, start)]
        path = write_lines(tmp_path / "sessions" / f"rollout-2026-01-0{day}T00-00-00-{name}.jsonl", rows)
        return path, [each | {"time": alone.header.created_at} for each in alone.history], alone.header

    return rollout


@pytest.mark.parametrize("carried_on", [False, True])
async def test_what_was_done_to_the_second_part_of_a_split_thread_holds_in_the_whole(host, rollout, carried_on):
    first, messages, _ = rollout("a", 1, "one", "reverted")
    await import_as_before(host, first, messages)
    second, messages, header = rollout("a_1", 2, f"it is {KEY}", "three")
    part = await import_as_before(host, second, messages, header=header, second=True)
    await host.call("session.redact", sessionId=part, text=KEY)
    await host.call("history.upsert", sessionId=part, message=message(messages[2]["id"], "edited"))
    await host.call("history.retract", sessionId=part, messageIds=[messages[3]["id"]])
    if carried_on:
        await host.call("history.append", sessionId=part, messages=[message("own")])
    await run(host, first, second)
    assert await run(host, second) == ["unchanged"]
    after = await texts(host)
    assert after["a"] == ["one", "re one", f"it is {MARK}", f"re it is {MARK}", "edited"]
    assert (part in after, await places_of(host)) == (carried_on, set())


async def test_a_fork_inherits_its_turns_without_what_was_redacted_from_its_source(host, rollout):
    files = [rollout("a", 1, f"it is {KEY}"), rollout("b", 2, "two", forked_from_id="a")]
    for path, messages, _ in files:
        await import_as_before(host, path, messages)
    await host.call("gateway.redact", text=KEY)
    await run(host, *(path for path, _, _ in files))
    assert ((await texts(host))["b"][::2], await places_of(host)) == ([f"it is {MARK}", "two"], set())


async def test_a_redacted_text_is_recognised_in_a_message_that_is_now_worded_otherwise(host, tmp_path):
    command = f"<command-name>/deploy</command-name>\n<command-args>with {KEY}</command-args>"
    said = [("user", command), ("assistant", [text("ok")]), ("user", "again"), ("assistant", [text(f"I used {KEY}.")])]
    rows = [
        {"type": who, "uuid": f"u{at}", "parentUuid": f"u{at - 1}", "sessionId": "s", "message": {"content": what}}
        for at, (who, what) in enumerate(said)
    ]
    path = write_lines(tmp_path / "s.jsonl", rows)
    await import_as_before(host, path, [message("u0", command, source={"kind": "command"})])
    await host.call("session.redact", sessionId="s", text=KEY)
    await run(host, path)
    assert ((await texts(host))["s"][-1], await places_of(host)) == (f"I used {MARK}.", set())
