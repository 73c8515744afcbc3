"""Continuing stored conversations on llama.cpp and Ollama. `make test-models` runs these."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gateway.settings import Model
from tests.runners import real_servers
from tests.runners.histories import AWKWARD
from tests.support import COMMAND

pytestmark = [
    pytest.mark.skipif("TEST_MODEL" not in os.environ, reason="`make test-models` runs these"),
    pytest.mark.xdist_group("models"),
]
SLOWEST = pytest.mark.xdist_group("slowest")  # It gets a worker to itself.

HERE = Path(__file__).parent
SAMPLES = HERE.parents[2] / "shared" / "samples"


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with real_servers.ollama(tmp_path_factory.mktemp("ollama"), os.environ["TEST_MODEL"]) as started:
        yield started


@pytest.fixture
def model(server, ollama, tmp_path):
    url, gguf = ollama
    if server == "Ollama":  # It cuts a long history short without a word, so it has to be told the window.
        yield Model(url, real_servers.NAME, "Be brief.", context_tokens=real_servers.WINDOW)
        return
    flags = ["--chat-template-file", HERE / "strict.jinja"] if "strict" in server else []
    with real_servers.llama_cpp(tmp_path, gguf, *flags) as url:
        yield Model(url, real_servers.NAME, "Be brief.")


async def every_session(host):
    await host.settle()
    return [*await host.rows(), *await host.rows(archived=True)]


async def answer(host, session_id):
    """The events of a new turn, which must have completed and left the earlier history as it was."""
    await host.call("session.stop", sessionId=session_id)
    before, events = await host.history(session_id), []
    prompted = await host.call("session.prompt", sessionId=session_id, content="Say hello.")
    async with asyncio.timeout(300):
        while not events or events[-1]["type"] != "turn/end":
            await asyncio.sleep(0.05)
            events = (await host.events(session_id))[prompted["seq"] :]
    assert events[-1]["data"]["status"] == "completed", (session_id, events[-1]["data"])
    *earlier, _, reply = await host.history(session_id)
    assert earlier == before and reply["message"]["content"][0]["text"]
    return [event["type"] for event in events]


@pytest.mark.parametrize("server", ["Ollama", "llama.cpp with a strict template"])
async def test_awkward_histories_are_continued_and_no_refusal_comes_twice(cold, model, server, tally):
    shutil.copytree(HERE.parent / "promises" / "format-2" / "data", cold.data)  # It has every event and block type.
    host = await cold.start(model=model)
    for name, history in AWKWARD.items():
        await host.new(name, *history)
    for session_id in await every_session(host):
        await answer(host, session_id)
        assert "model/retry" not in await answer(host, session_id), session_id
        tally(f"awkward histories continued on {server}", 1)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="there are no samples")
@pytest.mark.parametrize("server", ["Ollama", pytest.param("llama.cpp", marks=SLOWEST)])
async def test_every_sample_is_continued(cold, model, server, tally):
    home = {"HOME": str(SAMPLES / "homes"), "PYTHONPATH": str(HERE.parents[1])}
    for paths in [], [path for path in SAMPLES.iterdir() if path.is_dir() and path.name != "homes"]:
        subprocess.run([*COMMAND, "import", "--data", cold.data, *paths], env=home, check=True)
    host = await cold.start(model=model)
    sessions = await every_session(host)
    assert sessions
    for session_id in sessions:
        events = await answer(host, session_id)
        tally(f"samples continued on {server}", 1)
        tally(f"samples summarised on {server}", "context/replace" in events)
