"""Starting and ending agents, also when they or the gateway go wrong."""

import json
import os
import shlex
import subprocess

import pytest

from gateway.remote import Remote
from gateway.runners.agents import client
from tests.agents.support import ending, last_text, opened_with, play, prompt
from tests.support import COMMAND, serving, until

DAEMON = {"start": "a daemon"}


async def test_stop_cancels_the_agent_which_then_takes_the_next_prompt(host, agent):
    await prompt(host, "Half", {"wait": "for cancel"})
    await opened_with(host, "drafts")
    await host.call("session.stop", sessionId="s")
    assert await last_text(host) == "Half"
    assert (await play(host, "Next"))["status"] == "completed"
    assert (len(agent.received("session/cancel")), len(agent.received("initialize")), agent.told) == (1, 1, "")


async def test_an_agent_that_ignores_stop_is_ended(host, agent, monkeypatch):
    monkeypatch.setattr(client, "_CANCEL_SECONDS", 0.1)
    await prompt(host, DAEMON, "Half", {"wait": "for ever"})
    await opened_with(host, "drafts")
    stubborn = agent.running
    await host.call("session.stop", sessionId="s")
    assert (await play(host, "Next"))["status"] == "completed"
    assert len(stubborn) == 2 and not stubborn & agent.running


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ({"crash": "Out of cheese"}, "exited with status 3. Its last output was:\nOut of cheese"),
        ({"wait": "for ever"}, "sent nothing for 2 s"),
        ({"answer": {"error": {"code": -32000, "message": "Authentication required"}}}, "required. Log in"),
        ({"answer": {"result": {"stopReason": "refusal"}}}, "refused"),
        ({"answer": {"result": {}}}, "broke the protocol"),
    ],
)
async def test_a_failure_ends_the_turn_with_its_reason_and_the_session_goes_on(cold, agent, step, reason):
    host = await cold.start(agents=(agent.setting,), turn_timeout=2)
    await host.new("s")
    end = await play(host, "Half", step)
    assert end["status"] == "failed" and reason in end["error"] and await last_text(host) == "Half"
    assert (await play(host, "Next"))["status"] == "completed" and len(agent.running) == 1
    assert len(agent.received("initialize")) == (1 if reason == "refused" else 2)


async def test_a_crash_leaves_none_of_its_commands_running(host, agent):
    await play(host, DAEMON, {"crash": ""})
    assert (agent.folder / "daemon").exists() and not agent.running


async def test_a_folder_that_is_missing_fails_the_turn(host, agent):
    await host.call("session.update", sessionId="s", cwd="/no/such/folder")
    assert "has no folder /no/such/folder" in (await play(host, "Hi"))["error"] and not agent.received()


async def test_idle_agents_are_ended_and_their_sessions_loaded_again(cold, agent):
    host = await cold.start(agents=(agent.setting,), agent_idle_seconds=0.1)
    await host.new("s")
    await play(host, DAEMON, "Hi")
    await until(lambda: not agent.running)
    await play(host, "Again")
    assert (agent.told, len(agent.received("session/load"))) == ("", 1)


async def test_an_idle_agent_gives_way_to_a_new_one_and_a_busy_one_does_not(cold, agent):
    host = await cold.start(agents=(agent.setting,), max_agents=1)
    for session in "st":
        await host.new(session)
        await play(host, "Hi", session=session)
    await until(lambda: len(agent.running) == 1)
    await prompt(host, "Half", {"wait": "for cancel"})
    await opened_with(host, "drafts")
    assert "--max-agents" in (await play(host, "Hi", session="t"))["error"]
    await host.call("session.delete", sessionId="s")
    await until(lambda: not agent.running)


async def test_shutting_down_keeps_what_was_said_and_ends_the_agent(host, agent):
    await prompt(host, DAEMON, "Half", {"wait": "for cancel"})
    await opened_with(host, "drafts")
    await host.restart()
    assert not agent.running
    assert (await ending(host))["status"] == "interrupted" and await last_text(host) == "Half"


async def test_an_agent_has_none_of_the_gateways_secrets_and_does_not_outlive_a_kill(cold, agent, tmp_path):
    secrets = {"SESSIONGATE_TOKEN": "a-long-shared-token", "SESSIONGATE_MODEL_KEY": "k", "COPY": "a-long-shared-token"}
    env = os.environ | secrets | {"ANTHROPIC_API_KEY": "its own"}
    python, script, folder = agent.setting.command
    flag = "scripted=" + shlex.join([python, os.path.basename(script), folder])
    with serving(cold.data, "--agent", flag, env=env, cwd=os.path.dirname(script)) as process:
        async with Remote(process.ready["url"], process.ready["token"]) as remote:
            await remote.call("session.create", sessionId="s", cwd=str(tmp_path))
            await prompt(remote, DAEMON, {"show": "surroundings"}, {"wait": "for ever"})
            seen = json.loads((await opened_with(remote, "drafts"))[0]["text"])
        assert len(agent.running) == 2
        process.kill()
    await until(lambda: not agent.running)
    assert seen["cwd"] == agent.received("session/new")[0]["params"]["cwd"] == str(tmp_path)
    assert seen["env"]["ANTHROPIC_API_KEY"] == "its own" and not secrets.keys() & seen["env"].keys()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--agent", "opencode acp"], "is not NAME=COMMAND"),
        (["--agent", "a=no-such-program acp"], "'no-such-program' was not found"),
        (["--share-agent", "a"], "no --agent is named 'a'"),
    ],
)
def test_a_bad_flag_is_refused_at_the_start(tmp_path, flags, cause):
    done = subprocess.run([*COMMAND, "serve", "--data", tmp_path, *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and cause in done.stderr
