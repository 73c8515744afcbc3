"""The command as a user runs it, against gateways in other processes."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.formats.dsh_log import Log

COMMAND = [sys.executable, "-c", "from gateway.cli.main import main; main()"]
SAMPLES = Path(__file__).parents[3] / "shared" / "samples"


def run_import(data, *paths, env=None):
    command = [*COMMAND, "import", *paths, "--data", data]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


@contextmanager
def serving(data):
    arguments = ["serve", "--data", data, "--port", "0", "--json", "--exit-with-stdin"]
    with subprocess.Popen([*COMMAND, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        ready = json.loads(process.stdout.readline())
        headers = {"Authorization": f"Bearer {ready['token']}", "Content-Type": "application/json"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def call(method, **params):
            body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
            with opener.open(urllib.request.Request(f"{ready['url']}/rpc", body, headers)) as response:
                answer = json.load(response)
            assert "error" not in answer
            return answer["result"]

        yield call


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_with_good_bad_and_stray_files(tmp_path):
    source, data = tmp_path / "source", tmp_path / "data"
    Log("bad").turn(1).add("user/message", 5).write(source / "a" / "session.jsonl")
    Log("good").turn(1).add("odd\x1b[2J", {}).write(source / "b" / "session.jsonl")
    (source / "notes.jsonl").write_text('{"note": 1}\n')
    before = contents(source)

    first = run_import(data, source, tmp_path / "absent")
    assert first.returncode == 1
    imported = ["imported bad: 2 messages", "imported good: 2 messages"]
    assert first.stdout.splitlines() == [*imported, "2 imported, 0 unchanged, 1 skipped, 1 failed"]
    assert f"{source / 'a' / 'session.jsonl'}:6: left out: bad user/message" in first.stderr
    assert "notes.jsonl: its format is none of those that can be imported" in first.stderr
    assert "odd" in first.stderr
    assert "\x1b" not in first.stderr

    stored = contents(data / "sessions")
    with serving(data) as call:
        assert run_import(data, source).stdout == "0 imported, 2 unchanged, 1 skipped, 0 failed\n"
        assert (contents(data / "sessions"), contents(source)) == (stored, before)
        moved = Log("good").turn(1).turn(2).write(tmp_path / "moved.jsonl")
        assert run_import(data, moved).returncode == 0
        assert len(call("history.page", sessionId="good")["items"]) == 4


@pytest.mark.skipif(not (SAMPLES / "dsh").is_dir(), reason="needs logs written by DeepSeek Harness")
def test_real_logs_are_listed_edited_searched_and_rebuilt(tmp_path):
    done = run_import(tmp_path, SAMPLES / "dsh", SAMPLES / "dsh-recorded")
    assert (done.stdout.splitlines()[-1], done.stderr) == ("13 imported, 0 unchanged, 0 skipped, 0 failed", "")

    def answers(call):
        while call("gateway.status")["pending"]:
            pass
        rows = call("session.list", hideBlank=True)["items"]
        pages = {row["sessionId"]: call("history.page", sessionId=row["sessionId"], limit=1000) for row in rows}
        return rows, pages, call("session.search", query="zebra")["items"]

    with serving(tmp_path) as call:
        for path in (SAMPLES / "dsh" / "expected").iterdir():
            context = call("history.context", sessionId=path.name.split(".")[0])["messages"]
            assert [m["id"] for m in context] == [m["id"] for m in json.loads(path.read_bytes())]

        rows, pages, _ = answers(call)
        assert len(rows) == 11
        assert not {"blank", "blank-large"} & pages.keys()
        for row in rows:
            messages = [item["message"] for item in pages[row["sessionId"]]["items"]]
            prompts = [m["time"] for m in messages if m["source"]["kind"] == "user"]
            assert row["updatedAt"] == max([row["createdAt"], *prompts])
        assert rows == sorted(rows, key=lambda row: -row["updatedAt"])

        assert call("session.open", sessionId="renamed")["session"]["title"] == "My chosen title"
        call("history.replace", sessionId="renamed", messages=[{"id": "z", "role": "user", "content": "A zebra"}])
        before = answers(call)
        assert [(hit["sessionId"], hit["messageId"]) for hit in before[2]] == [("renamed", "z")]

    shutil.rmtree(tmp_path / "cache")
    with serving(tmp_path) as call:
        assert "0 imported, 13 unchanged" in run_import(tmp_path, SAMPLES / "dsh", SAMPLES / "dsh-recorded").stdout
        assert answers(call) == before


def test_no_path_reads_the_usual_folders_oldest_first_and_reports_in_json(tmp_path):
    env = {key: value for key, value in os.environ.items() if not key.endswith(("_HOME", "_DIR"))}
    env |= {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "CODEX_HOME": str(tmp_path / "moved")}
    empty = run_import(tmp_path / "data", env=env)
    assert (empty.returncode, "No transcripts in" in empty.stderr) == (0, True)
    for age, folder in enumerate([".dsh/sessions", ".claude/projects", "moved/sessions", ".codex/sessions"]):
        path = Log(f"s{age}").turn(1).add("novel", {}).write(tmp_path / folder / "log.jsonl")
        os.utime(path, (1e9 - age * 10, 1e9 - age * 10))
    (tmp_path / ".claude" / "projects" / "index.json").write_text('{\n"version": 1\n}')
    result = json.loads(run_import(tmp_path / "data", "--json", env=env).stdout)
    assert [file["sessionId"] for file in result.pop("files")] == ["s2", "s1", "s0"]
    assert result == {"imported": 3, "unchanged": 0, "skipped": 0, "failed": 0, "unknownKinds": {"novel": 3}}


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs transcripts written by other tools")
def test_every_sample_imports_and_is_searchable(tmp_path):
    folders = [SAMPLES / name for name in ("claude-code", "codex", "dsh", "dsh-recorded")]  # The formats that we read.
    first = json.loads(run_import(tmp_path, *folders, "--json").stdout)
    assert [file for file in first["files"] if file["status"] != "imported"] == []
    assert first["imported"] == sum(len(list(folder.rglob("*.jsonl*"))) for folder in folders)
    with serving(tmp_path) as call:
        assert json.loads(run_import(tmp_path, *folders, "--json").stdout)["unchanged"] == first["imported"]
        while call("gateway.status")["pending"]:
            pass
        for session_id in (file["sessionId"] for file in first["files"] if file["messages"]):
            items = call("history.page", sessionId=session_id, limit=1000)["items"]
            blocks = [block for item in items for block in item["message"]["content"]]
            blocks += [inner for block in blocks for inner in block.get("content", [])]
            word = next(
                word
                for block in blocks
                if block["type"] == "text"
                for word in block["text"].split()
                if any(map(str.isalnum, word))
            )
            assert call("session.search", query=word, sessionId=session_id)["items"]
