"""A Chat Completions server on loopback that does as it is told."""

import asyncio
import json

from aiohttp import web


def delta(finish=None, **fields):
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


class StandIn:
    """Each request takes the next of `scripts`.

    A script is a status, a body and perhaps headers, or else a list of steps: a chunk, bytes, an Event or seconds to
    wait for, "hang" or "drop".
    """

    def __init__(self):
        self.scripts = []
        self.requests = []
        self.headers = []
        self.hung_up = asyncio.Event()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._answer)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _answer(self, request):
        self.requests.append(await request.json() | {"authorization": request.headers["Authorization"]})
        self.headers.append(request.headers)
        script = self.scripts.pop(0)
        if isinstance(script, tuple):
            return web.json_response(script[1], status=script[0], headers=dict(*script[2:]))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for step in script:
            if step == "hang":
                try:
                    await asyncio.Event().wait()
                finally:
                    self.hung_up.set()
            elif isinstance(step, asyncio.Event):
                await step.wait()
            elif isinstance(step, float):
                await asyncio.sleep(step)
            elif isinstance(step, bytes):
                await response.write(step)
            elif step == "drop":
                request.transport.close()
                return response
            else:
                await response.write(f"data: {json.dumps(step)}\n\n".encode())
        await response.write(b"data: [DONE]\n\n")
        return response
