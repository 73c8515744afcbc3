"""A model on loopback for real agents to call, in OpenAI's and Anthropic's dialects.

It obeys the last order in the conversation: `RUN<command>` calls the shell tool, `GREET<>` says a word, and `HANG<>`
says one and then stalls.
"""

import asyncio
import json
import re
from itertools import count

from aiohttp import web

_ORDER = re.compile(r"(RUN|HANG|GREET)<(.*?)>")


class ObedientModel:
    def __init__(self):
        self.requests = []  # those that offer tools, which leaves out an agent's requests for a title
        self.hung_up = asyncio.Event()
        self._numbers = count(1)

    async def __aenter__(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._answer)
        app.router.add_post("/v1/messages", self._answer)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _answer(self, request):
        body = await request.json()
        text, call, hang = self._decide(body)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        dialect = _anthropic if request.path.endswith("messages") else _openai
        for event in dialect(f"call_{next(self._numbers)}", text, call):
            if event is not None:
                name = f"event: {event['type']}\n" if "type" in event else ""
                await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            elif hang:
                try:
                    await asyncio.Event().wait()
                finally:
                    self.hung_up.set()
        return response

    def _decide(self, body):
        tools = {(name := tool.get("function", tool)["name"]).lower(): name for tool in body.get("tools", ())}
        if not tools:
            return "A title", None, False
        self.requests.append(body)
        said = json.dumps(body["messages"])
        *_, order = _ORDER.finditer(said)
        if re.search('"tool_call_id"|"tool_use_id"', said[order.end() :]):
            return "That is done.", None, False
        if order[1] == "RUN":
            return "Running it.", (tools["bash"], {"command": order[2], "description": "Run a command"}), False
        return "Hello.", None, order[1] == "HANG"


def _openai(id, text, call):
    """None stands for the place where the stream may stall."""

    def chunk(finish=None, **delta):
        return {"id": id, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield from (chunk(role="assistant", reasoning_content="Let me see."), chunk(content=text), None)
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        yield chunk(tool_calls=[{"index": 0, "id": id, "type": "function", "function": function}])
    yield chunk("tool_calls" if call else "stop") | {"usage": {"prompt_tokens": 100, "completion_tokens": 10}}


def _anthropic(id, text, call):
    def block(index, start, delta):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield from [None] * (start["type"] == "text")
        yield {"type": "content_block_stop", "index": index}

    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "stand-in", "content": []}
    yield {"type": "message_start", "message": message | {"usage": {"input_tokens": 100, "output_tokens": 0}}}
    yield from block(0, {"type": "thinking", "thinking": ""}, {"type": "thinking_delta", "thinking": "Let me see."})
    yield from block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": text})
    if call:
        start = {"type": "tool_use", "id": id, "name": call[0], "input": {}}
        yield from block(2, start, {"type": "input_json_delta", "partial_json": json.dumps(call[1])})
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    yield from ({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 10}}, {"type": "message_stop"})
