"""`serve --watch` and `import --watch` as real processes."""

import json
import subprocess
import time

import jwt
import psutil
import pytest

from tests.cli.test_serve import call, refusal
from tests.formats.dsh_log import Log
from tests.home import move_home
from tests.support import COMMAND, serving

SECRET = "s" * 32


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    return move_home(monkeypatch, tmp_path / "home")


def wait_for(check):
    deadline = time.monotonic() + 30
    while not (value := check()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def watcher_of(gateway):
    return next(one for one in psutil.Process(gateway.pid).children(True) if "watch.child" in " ".join(one.cmdline()))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_serve_follows_the_usual_folders_and_its_watcher_lives_as_long_as_it_does(tmp_path, home):
    path, log = home / ".dsh" / "sessions" / "a.jsonl", Log("a").turn(1, "aardvark")
    log.write(path)
    flags = "--watch", "--log-format", "json", "--jwt-secret", SECRET
    with serving(tmp_path / "data", *flags, stderr=subprocess.PIPE) as gateway:

        def found(word):
            return call(gateway.ready, "session.search", query=word)["items"]

        def status():
            return call(gateway.ready, "gateway.status")["watch"]

        wait_for(lambda: found("aardvark"))
        assert gateway.ready["token"] not in " ".join(watcher_of(gateway).cmdline())
        user = gateway.ready | {"token": jwt.encode({"sub": "ann", "exp": time.time() + 600}, SECRET)}
        assert call(user, "gateway.status")["watch"] is None

        watcher_of(gateway).kill()
        log.turn(2, "baboon").write(path)
        wait_for(lambda: found("baboon"))
        log.rows.append("a private word")
        for number, word in enumerate(["camel", "dingo"], 3):
            log.turn(number, word).write(tmp_path / "next").replace(path)
            wait_for(lambda word=word: found(word))
        Log("newer", version=999).write(newer := home / ".codex" / "sessions" / "2026" / "newer.jsonl")
        last = wait_for(lambda: (now := status())["failed"] and not now["waiting"] and now)
        assert [failure["path"] for failure in last.pop("failures")] == [str(newer)]
        assert set(last.pop("folders")) == {str(path.parent), str(newer.parents[1])}
        counts = {"found": 2, "done": 1, "waiting": 0, "failed": 1, "restarts": 1}
        assert last == {"state": "watching", "problem": None, **counts}

        watcher = watcher_of(gateway)
        gateway.kill()
        wait_for(lambda: has_ended(watcher))
        logged = [json.loads(line)["message"] for line in gateway.stderr]
    for words in ("users with a JWT", "started again", "was left out: '[withheld]'", "newer.jsonl"):
        assert sum(words in line for line in logged) == 1, logged


def test_serve_watches_into_a_database_and_stops_quietly(tmp_path, home, database):
    assert "--token" in refusal(tmp_path, "--watch", "--database", database, "--jwt-secret", SECRET)
    Log("a").turn(1).write(home / ".dsh" / "sessions" / "a.jsonl")
    flags = "--watch", "--database", database, "--token", "t", "--exit-with-stdin"
    with serving(tmp_path / "data", *flags, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as gateway:
        wait_for(lambda: call(gateway.ready, "gateway.status")["watch"]["done"])
        assert len(call(gateway.ready, "history.page", sessionId="a")["items"]) == 2
        watcher = watcher_of(gateway)
        assert (gateway.communicate(timeout=30), gateway.returncode) == ((b"", b""), 0)
    assert has_ended(watcher)
    assert not (tmp_path / "data").exists()


async def test_without_the_flag_there_is_no_progress(host):
    assert (await host.call("gateway.status"))["watch"] is None


def test_import_lets_gateways_come_and_go(tmp_path):
    source, data, log = tmp_path / "source", tmp_path / "data", Log()

    def grow(number):
        log.turn(number).write(tmp_path / "next").replace(source / "log.jsonl")

    source.mkdir()
    arguments = ["import", source, "--data", data, "--watch", "--interval", "0.05", "--json"]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as watch:
        try:
            for number in (1, 3):
                grow(number)
                assert json.loads(watch.stdout.readline())["files"][0]["messages"] == 2
                with serving(data) as gateway:
                    grow(number + 1)
                    assert json.loads(watch.stdout.readline())["imported"] == 1
                    assert len(call(gateway.ready, "history.page", sessionId="s")["items"]) == 2 * (number + 1)
        finally:
            watch.kill()
