"""`sessiongate serve` as a real process."""

import http.client
import json
import os
import signal
import socket
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support import COMMAND, message, request, serving

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and file modes")


@pytest.fixture(autouse=True)
def no_inherited_flags(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SESSIONGATE_")]:
        monkeypatch.delenv(name)


def fetch(ready, path, body=None, **headers):
    with closing(http.client.HTTPConnection(ready["url"].removeprefix("http://"), timeout=30)) as link:
        link.request("POST" if body else "GET", path, body, headers)
        response = link.getresponse()
        return response.status, response.read()


def call(ready, method, /, **params):
    body = json.dumps(request(method, 1, **params))
    status, reply = fetch(ready, "/rpc", body, Authorization=f"Bearer {ready['token']}")
    assert status == 200
    return json.loads(reply)["result"]


def refusal(data, *flags):
    """What a gateway that must not start says."""
    command = [*COMMAND, "serve", "--data", str(data), "--port", "0", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert done.returncode != 0
    assert done.stdout == ""
    assert "Traceback" not in done.stderr
    return done.stderr


def test_the_ready_line_is_all_that_a_client_needs(tmp_path):
    with serving(tmp_path) as gateway:
        assert gateway.ready.keys() == {"url", "token", "pid"}
        assert gateway.ready["url"].startswith("http://127.0.0.1:")
        if sys.platform != "win32":  # There, a virtual environment's python is a launcher with its own pid.
            assert gateway.ready["pid"] == gateway.pid
        assert call(gateway.ready, "gateway.status")["sessions"] == 0
        assert [fetch(gateway.ready, path)[0] for path in ("/healthz", "/readyz", "/rpc")] == [200, 200, 401]


def test_flags_come_from_the_environment_and_a_person_gets_a_link(tmp_path, monkeypatch):
    flags = {
        "DATA": str(tmp_path / "my données"),
        "PORT": "0",
        "TOKEN": "a&b#c",
        "ALLOW_ORIGIN": "https://one.example, https://two.example",
        "EXIT_WITH_STDIN": "1",
    }
    for name, value in flags.items():
        monkeypatch.setenv(f"SESSIONGATE_{name}", value)
    with subprocess.Popen([*COMMAND, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gateway:
        try:
            url, token = gateway.stdout.readline().strip().split("/#token=")
            assert token == "a%26b%23c"
            ready = {"url": url, "token": "a&b#c"}
            call(ready, "session.create", sessionId="one")
            origins = [f"https://{name}.example" for name in ("one", "two", "three")]
            assert [fetch(ready, "/healthz", Origin=origin)[0] for origin in origins] == [200, 200, 403]
            gateway.stdin.close()
            assert gateway.wait(30) == 0
        finally:
            gateway.kill()
    assert (tmp_path / "my données" / "sessions" / "one.jsonl.zstd").is_file()


def test_the_token_is_kept_and_a_flag_outranks_it_and_the_environment(tmp_path):
    with serving(tmp_path) as gateway:
        kept = gateway.ready["token"]
    assert len(kept) >= 32
    with serving(tmp_path, "--token", "flag", env=os.environ | {"SESSIONGATE_TOKEN": "variable"}) as gateway:
        assert gateway.ready["token"] == "flag"
        assert fetch(gateway.ready, "/rpc", "{}", Authorization=f"Bearer {kept}")[0] == 401
    with serving(tmp_path) as gateway:
        assert gateway.ready["token"] == kept


@posix_only
def test_a_new_folder_and_its_secrets_are_private(tmp_path):
    data = tmp_path / "new" / "data"
    with serving(data, umask=0):
        modes = [stat.S_IMODE(path.stat().st_mode) for path in (data, data / "token", data / "gateway.json")]
    assert modes == [0o700, 0o600, 0o600]


def test_it_stops_when_stdin_closes(tmp_path):
    with serving(tmp_path, "--exit-with-stdin", stdin=subprocess.PIPE) as gateway:
        gateway.stdin.write(b"input is not the end of input\n")
        gateway.stdin.flush()
        call(gateway.ready, "session.create", sessionId="one")
        gateway.stdin.close()
        assert gateway.wait(30) == 0


@posix_only
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_quietly_and_keeps_the_writes(tmp_path, number):
    with serving(tmp_path, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as gateway:
        call(gateway.ready, "session.create", sessionId="one")
        call(gateway.ready, "history.append", sessionId="one", messages=[message("kept")])
        gateway.send_signal(number)
        assert gateway.communicate(timeout=30) == (b"", b"")
        assert gateway.returncode == 0
    assert not (tmp_path / "gateway.json").exists()
    with serving(tmp_path) as gateway:
        events = call(gateway.ready, "session.events", sessionId="one")["events"]
        assert [event["data"]["message"] for event in events if "message" in event["data"]] == [message("kept")]


def test_a_second_gateway_is_refused_until_the_first_dies(tmp_path):
    with serving(tmp_path) as first:
        assert f"{tmp_path} is in use" in refusal(tmp_path)
        assert json.loads((tmp_path / "gateway.json").read_bytes()) == first.ready
        call(first.ready, "session.create", sessionId="one")
        first.kill()
    with serving(tmp_path) as second:
        assert call(second.ready, "gateway.status")["sessions"] == 1


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1 port {port}" in refusal(tmp_path, "--port", str(port))


@pytest.mark.parametrize("flag, value", [("--port", "65536"), ("--token", "two words"), ("--allow-origin", "*")])
def test_a_bad_flag_is_named_and_nothing_is_made(tmp_path, flag, value):
    assert flag in refusal(tmp_path / "data", flag, value)
    assert not (tmp_path / "data").exists()


def test_serving_does_not_wait_for_packages_that_it_may_never_use():
    check = "import sys, gateway.cli.serve; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.split()
    assert "aiohttp" in loaded
    assert not {"openai", "rich", "asyncpg", "ijson", "markdown_it", "jwt"}.intersection(loaded)


@pytest.mark.parametrize(("flags", "lines"), [([], 1), (["--json"], 0), (["--agent", f"a='{sys.executable}'"], 0)])
def test_a_person_with_nobody_to_answer_is_told_in_one_line_what_to_add(tmp_path, flags, lines):
    command = [*COMMAND, "serve", "--data", tmp_path, "--port", "0", "--exit-with-stdin", *flags]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60, check=True)
    assert sum("--model-url" in line and "--agent" in line for line in done.stderr.splitlines()) == lines
