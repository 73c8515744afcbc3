"""Writes a database with a real gateway, and records its answers: python -m tests.promises.make_database FOLDER

Run in a checkout of 3e18254, this made postgres-1/, which stands for users' data and is never made again.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.cluster import find_programs
from tests.postgres.cluster import running_cluster
from tests.promises.make_folder import MESSAGES, ODD_IDS, every_event
from tests.support import Host, chunk, event, message
from tests.users.people import SECRET, sign_in, token

CENTURY_MS = 100 * 365 * 24 * 3600 * 1000


async def write(host):
    await host.call("session.import", sessionId="all", source={"kind": "test"}, messages=MESSAGES[:1], cwd="/project")
    await host.call("session.append", sessionId="all", events=every_event(), opId="op-1")
    await host.call("session.update", sessionId="all", title="Everything", pinned=True, tags=["a"], meta={"k": 1})
    await host.call("session.fork", sessionId="all", newSessionId="fork")
    for session_id in ODD_IDS:
        await host.new(session_id, *MESSAGES)
    await host.new("nul", message("m\0", "a\0b"), cwd="/\0")
    await host.new("blank")
    await host.call("session.prompt", sessionId="con", content="Go on")
    await host.call("session.append", sessionId="con", events=[chunk("Half a rep", 2)])
    await host.call("session.stop", sessionId="con")
    await host.call("session.update", sessionId="Demo/1", archived=True)
    await host.call("session.import", sessionId="gone", source={"kind": "test"}, messages=MESSAGES, once="source-1")
    await host.call("session.delete", sessionId="gone")
    await host.new("open")
    await host.call("session.append", sessionId="open", events=[event("turn/start", 1, timeoutMs=CENTURY_MS)])
    await host.call("session.append", sessionId="open", events=[chunk("Still wri")])
    ann = await sign_in(host, token("ann"))
    await ann.new("all", message("hers", "Ann takes the train"))
    await ann.new("gone", message("hers"), title="Deleted by Ann")
    await ann.call("session.delete", sessionId="gone")
    await host.restart(jwt_secret=SECRET)
    await host.call("session.open", sessionId="all")


async def record(host):
    """Each as [user, method, params, result]."""
    shared = [("session.list", {}), ("trash.list", {}), ("session.search", {"query": "train"})]
    shared += [(method, {"sessionId": "all"}) for method in ("session.events", "history.page", "session.peek")]
    filters = [{"archived": True}, {"pinned": True}, {"tag": "a"}, {"cwd": "/project"}, {"hideBlank": True}]
    calls = shared + [("session.list", params) for params in filters]
    calls += [("session.search", {"query": query}) for query in ("bergen", "東京")]
    calls += [("history.versions", {"sessionId": "all", "messageId": "q"})]
    calls += [("history.page", {"sessionId": "all", "asOfSeq": 8})]
    calls += [("history.context", {"sessionId": "all", "format": format}) for format in ("native", "openai")]
    for session_id in ["fork", "nul", "blank", "open", *ODD_IDS]:
        calls += [(method, {"sessionId": session_id}) for method in ("session.events", "history.page", "session.peek")]
    ann = await sign_in(host, token("ann"))
    answers = [[None, method, params, await host.call(method, **params)] for method, params in calls]
    return answers + [["ann", method, params, await ann.call(method, **params)] for method, params in shared]


def dump(database):
    """Only plain SQL, with none of the settings or psql commands that differ between versions of PostgreSQL."""
    command = [find_programs() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", "--encoding=UTF8", database]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.decode().splitlines()
    dropped = ("--", "SET ", "\\", "SELECT pg_catalog.set_config")
    kept = [line for line in lines if line and not line.startswith(dropped)]
    return "\n".join(["SET client_encoding = 'UTF8';", "SET check_function_bodies = false;", *kept, ""])


async def main(target):
    target.mkdir()
    with running_cluster() as cluster, tempfile.TemporaryDirectory() as scratch:
        host = await Host(Path(scratch), cluster.new_database()).start(jwt_secret=SECRET)
        await write(host)
        answers = await record(host)
        await host.stop()
        (target / "dump.sql").write_bytes(dump(host.database).encode())
    lines = "".join(json.dumps(answer, ensure_ascii=False, separators=(",", ":")) + "\n" for answer in answers)
    (target / "answers.jsonl").write_bytes(lines.encode())


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
