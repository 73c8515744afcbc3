"""A gateway that counts each session's tool calls: python examples/own_projection.py DATA_FOLDER"""

import argparse
import asyncio
import signal
from collections import Counter
from pathlib import Path

import msgspec

from gateway import Event, Gateway, Settings, Unit, listen


def count_calls(counts: dict[str, int], event: Event) -> dict[str, int]:
    blocks = msgspec.to_builtins(event.data)["message"]["content"]
    called = Counter(block["name"] for block in blocks if block["type"] == "tool-call")
    return dict(Counter(counts) + called)  # A new dict: a fold must not change the state that it is given.


TOOL_CALLS: Unit[dict[str, int]] = Unit(
    key="toolCalls", version=1, initial={}, fold=count_calls, state_type=dict[str, int], types={"assistant/message"}
)


async def main(data: Path) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))

    async with Gateway(Settings(data=data, port=0)) as gateway:
        gateway.register(TOOL_CALLS)
        async with listen(gateway) as address:
            print(f"Listening on {address.url}", flush=True)
            await stopping.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="the data folder")
    asyncio.run(main(parser.parse_args().data))
