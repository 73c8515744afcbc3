"""An agent with one tool, which adds a line to notes.txt: python examples/outside_agent.py "Buy milk"

Kill the gateway while this runs, and start it again within 30 seconds. Nothing here handles that: the client waits,
finds the new gateway, and resends the write that was under way with the same opId, so that it is stored once.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import AsyncIterator
from uuid import uuid4

from sessiongate_client import Client, GatewayError, Turn


async def model(reply: str) -> AsyncIterator[str]:
    """Stands in for a model's stream, so that the example needs no key."""
    for word in reply.split():
        await asyncio.sleep(0.15)
        yield word + " "


async def save_note(text: str) -> str:
    await asyncio.sleep(0.5)  # A real tool takes a while.
    with open("notes.txt", "a", encoding="utf-8") as notes:
        notes.write(text + "\n")
    return "saved"


async def say(turn: Turn, reply: str) -> str:
    said = ""
    async for piece in model(reply):
        await turn.chunk(piece)  # After Stop this raises, and the `turn` block ends quietly.
        print(piece, end="", flush=True)
        said += piece
    print(flush=True)
    return said.strip()


async def main(session_id: str, prompt: str) -> None:
    async with Client() as client:
        await client.session_create(session_id=session_id)
        async with client.turn(session_id, prompt) as turn:
            said = await say(turn, "I will write that down.")
            call_id, arguments = uuid4().hex, json.dumps({"text": prompt})
            await turn.message(
                [
                    {"type": "text", "text": said},
                    {"type": "tool-call", "id": call_id, "name": "save_note", "arguments": arguments},
                ]
            )

            await turn.tool_start(call_id)
            print("[save_note]", flush=True)
            await turn.tool_result(call_id, await save_note(prompt))

            await say(turn, "It is now the last line of your notes.")  # The turn's end makes a message of the chunks.


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("prompt", help="what to note down")
    parser.add_argument("--session", default="notes", help="the session's id")
    options = parser.parse_args()
    try:
        asyncio.run(main(options.session, options.prompt))
    except GatewayError as error:
        sys.exit(str(error))
