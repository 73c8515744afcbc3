"""Talking to a session that an agent answers."""

import asyncio
import json
import sys
from pathlib import Path

import psutil

from gateway.settings import Agent

SCRIPTED_AGENT = Path(__file__).with_name("scripted_agent.py")


class Scripted:
    """A scripted agent, and what it has been sent."""

    def __init__(self, folder, name="scripted", shared=False):
        self.folder = folder
        folder.mkdir()
        self.setting = Agent(name, (sys.executable, str(SCRIPTED_AGENT), str(folder)), shared)

    def received(self, method=None):
        path = self.folder / "received.jsonl"
        messages = map(json.loads, path.read_text().splitlines() if path.exists() else ())
        return [message for message in messages if method in (None, message.get("method"))]

    @property
    def told(self):
        """The history that came in front of the last prompt, if any did."""
        return "".join(block["text"] for block in self.received("session/prompt")[-1]["params"]["prompt"][:-1])

    @property
    def running(self):
        pids = {message["pid"] for message in self.received()}
        pids |= {int(path.read_text()) for path in self.folder.glob("daemon")}
        return set(filter(psutil.pid_exists, pids))


async def prompt(host, *steps, session="s", **params):
    return await host.call("session.prompt", sessionId=session, content=json.dumps(steps), **params)


async def opened_with(host, field, session="s"):
    async with asyncio.timeout(60):
        while not (value := (await host.call("session.open", sessionId=session))[field]):
            await asyncio.sleep(0.01)
    return value


async def ending(host, session="s"):
    async with asyncio.timeout(60):
        while (await host.call("session.peek", sessionId=session))["session"]["running"]:
            await asyncio.sleep(0.01)
    return next(one["data"] for one in reversed(await host.events(session)) if one["type"] == "turn/end")


async def play(host, *steps, session="s", **params):
    await prompt(host, *steps, session=session, **params)
    return await ending(host, session)


async def contents(host, session="s"):
    return [item["message"]["content"] for item in await host.history(session)]


async def last_text(host, session="s"):
    return (await contents(host, session))[-1][-1]["text"]
