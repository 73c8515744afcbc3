"""`transcript.scan` and `transcript.import`, which `serve` offers to a caller on its own machine."""

import json
import subprocess

import psutil
import pytest

from tests.cli.test_serve import call, fetch
from tests.cli.test_watch import has_ended, wait_for
from tests.formats.dsh_log import Log
from tests.home import move_home
from tests.support import COMMAND, TOKEN, request, serving
from tests.users.people import SECRET, token

DSH = {"tools": ["dsh"]}


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    folder = move_home(monkeypatch, tmp_path / "home") / ".dsh" / "sessions"
    Log("a").turn(1).write(folder / "a.jsonl")
    return folder


def error_kind(ready, method, params, **headers):
    headers = {"Authorization": f"Bearer {ready['token']}"} | headers
    return json.loads(fetch(ready, "/rpc", json.dumps(request(method, 1, **params)), **headers)[1])["error"]["data"][
        "kind"
    ]


def status(ready):
    return call(ready, "gateway.status")["transcriptImport"]


def run_import(ready):
    assert call(ready, "transcript.import", **DSH)["state"] == "running"
    return wait_for(lambda: (now := status(ready))["state"] != "running" and now)


def counts(ready):
    return {one["tool"]: (one["transcripts"], one["pending"]) for one in call(ready, "transcript.scan")["items"]}


def importer_of(gateway):
    children = psutil.Process(gateway.pid).children
    return wait_for(lambda: next((one for one in children() if "on_request.child" in " ".join(one.cmdline())), None))


@pytest.mark.contract
def test_it_imports_the_chosen_tools_after_the_command_and_tells_what_went_wrong(tmp_path, logs, cold):
    flags = ("--database", cold.database, "--token", TOKEN) if cold.database else ()
    with serving(cold.data, *flags) as gateway:
        ready = gateway.ready
        target = ("--url", ready["url"], "--token", TOKEN) if cold.database else ("--data", cold.data)
        subprocess.run([*COMMAND, "import", *target], check=True, capture_output=True)
        torn = Log("b").turn(1)
        torn.rows.append("not a line of a log")
        torn.write(logs / "b.jsonl")
        Log("newer", version=999).write(logs / "newer.jsonl")
        (logs / "settings.json").write_text("{}")
        Log("unchosen").turn(1).write(logs.parents[1] / ".codex" / "sessions" / "c.jsonl")
        assert status(ready)["state"] == "idle"
        assert counts(ready) == {"dsh": (3, 2), "codex": (1, 1)}

        done = run_import(ready)
        expected = {"state": "done", "fraction": 1, "imported": 1, "unchanged": 1, "failed": 1, "badLines": 1}
        assert expected.items() <= done.items()
        assert [one["path"] for one in done["failures"]] == [str(logs / "newer.jsonl")]
        assert [one["path"] for one in done["omissions"]] == [str(logs / "b.jsonl")]
        assert {row["sessionId"] for row in call(ready, "session.list")["items"]} == {"a", "b"}
        assert counts(ready) == {"dsh": (3, 1), "codex": (1, 1)}


def test_it_runs_once_at_a_time_survives_its_importer_and_stops_with_the_gateway(tmp_path, logs):
    for number in range(200):
        Log(f"s{number}").turn(1).write(logs / f"{number}.jsonl")
    with serving(tmp_path / "data", stderr=subprocess.PIPE) as gateway:
        call(gateway.ready, "transcript.import", **DSH)
        (importer := importer_of(gateway)).suspend()
        assert error_kind(gateway.ready, "transcript.import", DSH) == "conflict"
        importer.kill()
        assert "the importer ended" in wait_for(lambda: status(gateway.ready)["problem"])
        assert status(gateway.ready)["state"] == "failed"

        call(gateway.ready, "transcript.import", **DSH)
        importer = importer_of(gateway)
        wait_for(lambda: call(gateway.ready, "gateway.status")["sessions"])
        importer.suspend()
        gateway.terminate()
        assert gateway.wait(30) == 0 and has_ended(importer)
        assert b"Traceback" not in gateway.stderr.read()
    with serving(tmp_path / "data") as gateway:
        done = run_import(gateway.ready)
        assert done["imported"] + done["unchanged"] == call(gateway.ready, "gateway.status")["sessions"] == 201


def test_a_user_a_forwarded_request_and_a_path_are_refused(tmp_path, logs):
    with serving(tmp_path / "data", "--jwt-secret", SECRET, "--allow-origin", "https://app.example") as gateway:
        ready = gateway.ready
        assert status(ready | {"token": token()}) is None
        for headers in [
            {"Authorization": f"Bearer {token()}"},
            {"Forwarded": "for=192.0.2.1"},
            {"X-Forwarded-For": "192.0.2.1"},
            {"X-Forwarded-Proto": "https"},
            {"X-Real-IP": "192.0.2.1"},
            {"Via": "1.1 proxy"},
            {"Origin": "https://app.example"},
        ]:
            assert error_kind(ready, "transcript.scan", {}, **headers) == "forbidden"
            assert error_kind(ready, "transcript.import", DSH, **headers) == "forbidden"
        for params in ({"tools": [str(logs)]}, {"tools": ["chatgpt"]}, {"tools": []}, DSH | {"paths": [str(logs)]}):
            assert error_kind(ready, "transcript.import", params) == "invalid_params"
        assert status(ready)["state"] == "idle"


@pytest.mark.parametrize("flags", [("--host", "0.0.0.0"), ("--allow-host", "chat.example")])
def test_a_gateway_that_others_can_reach_refuses_everyone(tmp_path, flags):
    with serving(tmp_path / "data", *flags) as gateway:
        assert status(gateway.ready) is None
        assert error_kind(gateway.ready, "transcript.scan", {}) == "forbidden"
        assert error_kind(gateway.ready, "transcript.import", DSH) == "forbidden"


def test_a_watching_gateway_has_no_second_importer(tmp_path):
    with serving(tmp_path / "data", "--watch") as gateway:
        assert error_kind(gateway.ready, "transcript.import", DSH) == "conflict"
