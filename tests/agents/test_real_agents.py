"""opencode and Claude Code, against a model on loopback. docs/tested.md says how to run this."""

import json
import os
import socket

import psutil
import pytest

from gateway.cli.agent_flags import parse_agents
from tests.agents.obedient_model import ObedientModel
from tests.agents.support import contents, ending, last_text, opened_with
from tests.support import until

ASK = {"bash": "ask", "task": "deny"}  # as docs/agents.md advises for opencode
PROGRAMS = os.environ.get("AGENT_PROGRAMS")  # the folders that hold them and Node, as in PATH

pytestmark = pytest.mark.skipif(not PROGRAMS, reason="AGENT_PROGRAMS is not set")


@pytest.fixture
async def model():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "these agents must not reach the network"
    async with ObedientModel() as model:
        yield model


@pytest.fixture
def agents(model, tmp_path, monkeypatch):
    claude_settings = tmp_path / "home" / ".claude" / "settings.json"
    claude_settings.parent.mkdir(parents=True)
    claude_settings.write_text(json.dumps({"permissions": {"defaultMode": "default"}}))
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{model.url}/v1"}, "models": {"m": {}}}
    opencode_settings = {"model": "test/m", "provider": {"test": provider}, "permission": ASK}
    environment = {
        "HOME": str(tmp_path / "home"),
        "PATH": PROGRAMS + os.pathsep + os.defpath,
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "unused",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "OPENCODE_CONFIG_CONTENT": json.dumps(opencode_settings),
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
    }
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return parse_agents(["opencode=opencode acp", "claude=claude-agent-acp"], ())


@pytest.fixture
async def host(agents, cold, tmp_path):
    (tmp_path / "project").mkdir()
    await cold.start(agents=agents)
    await cold.new("s", cwd=str(tmp_path / "project"))
    return cold


async def say(host, text, **params):
    await host.call("session.prompt", sessionId="s", content=text, **params)


async def answer(host, kind):
    (approval,) = await opened_with(host, "approvals")
    option = next(one for one in approval["options"] if one["kind"] == kind)
    await host.call("session.approve", sessionId="s", approvalId=approval["id"], optionId=option["id"])
    return approval


async def completed(host):
    end = await ending(host)
    assert end["status"] == "completed", end


def working_in(folder):
    return [one for one in psutil.process_iter(["cwd"]) if one.info["cwd"] == str(folder)]


@pytest.mark.parametrize(("name", "other"), [("opencode", "claude"), ("claude", "opencode")])
async def test_an_approval_a_refusal_stop_a_restart_and_a_change_of_agent(host, agents, model, tmp_path, name, other):
    project = tmp_path / "project"
    await say(host, "RUN<touch allowed; echo lighthouse>", agent=name)
    await opened_with(host, "approvals")
    assert not (project / "allowed").exists()
    approval = await answer(host, "allow_once")
    await completed(host)
    _, (thought, said, call), (result,), reply = await contents(host)
    assert (thought["text"], said["text"], reply[-1]["text"]) == ("Let me see.", "Running it.", "That is done.")
    assert (await host.rows())["s"]["model"].startswith("test/m" if name == "opencode" else "claude")
    assert "task" not in [tool.get("function", tool)["name"] for tool in model.requests[-1]["tools"]]
    assert (call["name"].lower(), call["id"]) == ("bash", approval["callId"])
    assert json.loads(call["arguments"])["command"] == approval["title"] == "touch allowed; echo lighthouse"
    assert "lighthouse" in result["content"][0]["text"] and (project / "allowed").exists()

    await say(host, "RUN<touch refused>")
    await answer(host, "reject_once")
    await completed(host)
    assert [block.get("isError") for one in await contents(host) for block in one if "callId" in block] == [None, True]

    await say(host, "RUN<touch stopped>")
    await opened_with(host, "approvals")
    await host.call("session.stop", sessionId="s")
    await say(host, "HANG<>")
    await opened_with(host, "drafts")
    await host.call("session.stop", sessionId="s")
    await until(model.hung_up.is_set)

    await say(host, "RUN<touch sleeping; sleep 600>")
    await answer(host, "allow_once")
    await until((project / "sleeping").exists)
    await host.restart(agents=agents)
    assert (await ending(host))["status"] == "interrupted" and working_in(project) == []

    await say(host, "GREET<>")
    await completed(host)
    sent = json.dumps(model.requests[-1]["messages"])
    assert await last_text(host) == "Hello." and "lighthouse" in sent and "taking over" not in sent

    await say(host, "GREET<>", agent=other)
    await completed(host)
    sent = json.dumps(model.requests[-1]["messages"])
    assert "lighthouse" in sent and "taking over" in sent
    assert not (project / "refused").exists() and not (project / "stopped").exists()
