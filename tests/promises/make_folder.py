"""Writes a data folder with a real gateway, and records its answers: python -m tests.promises.make_folder FOLDER

Each format-N/ was made by this script as it stood then. They stand for users' data, and are never made again.
"""

import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support import Host, chunk, event, frame, message

ODD_IDS = ["Demo/1", "con", "../日本語", "長" * 60]
MESSAGES = [message("q", "Plan a trip to Oslo"), message("a", "Take the train\r\n\u2028🚆", "assistant")]


def every_event():
    call = {"type": "tool-call", "id": "c1", "name": "weather", "arguments": '{"city":"Tromsø"}'}
    result = {"type": "tool-result", "callId": "c1", "content": [{"type": "text", "text": "Snow"}], "isError": False}
    blocks = [
        {"type": "reasoning", "text": "Look it up", "meta": {"signature": "s"}},
        {"type": "image", "url": "data:image/png;base64,AA=="},
        {"type": "data", "value": [1, 2.5, None, {"a": True}]},
        call,
    ]
    return [
        event("history/replace", messages=MESSAGES, reason="edit", sourceSequences=[0]),
        event("turn/start", 2, timeoutMs=60_000),
        event("user/message", 2, message=message("rules", "Be brief", "system")),
        event("user/message", 2, message=message("u", "Snow in 東京?", source={"kind": "user"}, time=5, meta={"n": 1})),
        chunk("Look it up", 2, kind="reasoning"),
        event("turn/heartbeat", 2),
        event("assistant/message", 2, message={"id": "reply", "role": "assistant", "content": blocks}, usage={"in": 3}),
        event("tool/start", 2, callId="c1"),
        event("tool/result", 2, message={"id": "t", "role": "tool", "content": [result]}),
        event("turn/end", 2, status="completed", usage={"out": 4}),
        event("message/upsert", message=message("q", "Plan a trip to Bergen"), reason="edit"),
        event("message/retract", messageIds=["rules"], reason="undo"),
        event("context/replace", messages=[message("summary", "A trip, and snow")]),
        event("x-note", stars=5),
    ]


async def write_version_2(host):
    """Attachments of each kind, deltas that keep, insert and drop messages, and joined chunks."""
    async with host.remote.transfer("POST", "/blobs", data=b"An upload") as response:
        upload = {"type": "file", "url": (await response.json())["url"], "mediaType": "text/plain", "name": "a.txt"}
    inline = [
        {"type": "image", "url": url} for url in ("data:image/png;base64," + "AAEC" * 1100, "data:," + "a%20" * 1100)
    ]
    first, *rest = [message(f"m{n}", f"Part {n}. " * 200) for n in range(5)]
    await host.new("once", first)
    await host.call("history.upsert", sessionId="once", message=first | {"content": [upload, *inline]})
    for messages in (rest[:3], rest, [first, *rest[1:]], [first, rest[1], message("m3", "Edited"), rest[3]]):
        await host.call("history.replace", sessionId="once", messages=messages)
    await host.call("session.prompt", sessionId="once", content="Count")
    for number in range(20):
        await host.call("session.append", sessionId="once", events=[chunk(f"{number} 🚆 ", 2)])
    await host.call("session.stop", sessionId="once")
    await host.call("session.compact", sessionId="once")


async def write(host):
    await write_version_2(host)
    await host.call("session.import", sessionId="all", source={"kind": "test"}, messages=MESSAGES[:1], cwd="/project")
    await host.call("session.append", sessionId="all", events=every_event(), opId="op-1")
    await host.call("session.update", sessionId="all", title="Everything", pinned=True, tags=["a"], meta={"k": 1})
    await host.call("session.fork", sessionId="all", newSessionId="fork")
    for session_id in [*ODD_IDS, "torn"]:
        await host.new(session_id, *MESSAGES)
    await host.call("session.prompt", sessionId="con", content="Go on")
    await host.call("session.append", sessionId="con", events=[chunk("Half a rep", 2)])
    await host.call("session.stop", sessionId="con")
    await host.call("session.update", sessionId="Demo/1", archived=True)
    await host.call("session.import", sessionId="gone", source={"kind": "test"}, messages=MESSAGES, once="source-1")
    await host.call("session.delete", sessionId="gone")
    await host.restart()
    await host.call("session.open", sessionId="all")
    await host.stop()
    with host.path("torn").open("ab") as log:
        log.write(frame([{"cut by": "a crash"}])[:-9])


async def record(host):
    """Each as [method, params, result]."""
    await host.settle()
    calls = [("session.list", {}), ("session.list", {"archived": True}), ("trash.list", {})]
    calls += [("session.search", {"query": query}) for query in ("bergen", "東京", "train", "crash")]
    calls += [("history.versions", {"sessionId": "all", "messageId": "q"})]
    calls += [("history.versions", {"sessionId": "once", "messageId": id}) for id in ("m0", "m2", "m3")]
    calls += [("history.context", {"sessionId": "all", "format": format}) for format in ("native", "openai")]
    for session_id in ["all", "fork", "once", "torn", *ODD_IDS]:
        calls += [(method, {"sessionId": session_id}) for method in ("session.events", "history.page", "session.peek")]
    return [[method, params, await host.call(method, **params)] for method, params in calls]


async def main(target):
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        host = await Host(Path(scratch) / "data").start()
        await write(host)
        answers = await record(await host.start())
        await host.stop()
        shutil.copytree(host.data, target / "data", ignore=shutil.ignore_patterns("token", "gateway.*"))
    lines = "".join(json.dumps(answer, ensure_ascii=False, separators=(",", ":")) + "\n" for answer in answers)
    (target / "answers.jsonl").write_bytes(lines.encode())


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
