"""Keeps large images and documents out of the stored text of a Claude transcript entry.

An entry holds them as Base64, often twice. Each is stored as a link instead, and the event notes where. The gateway
names attachments by their content, so the link and the block of the entry's readable copy share one attachment.
"""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sessiongate_client import Client, Damaged, NotFound
from sessiongate_client._attachments import link_to
from sessiongate_client.claude_agent_messages import Json

__all__: list[str] = []

Path = list[str | int]

_SHORTEST = 4096  # The gateway also leaves a shorter `data:` URL in the log.


def detach(entry: Json) -> list[tuple[Path, bytes]]:
    """Put links into the entry. Returns where each one is, and the bytes that it names."""
    detached = []
    for holder, key, path in _base64_fields(entry):
        with suppress(ValueError):
            content = base64.b64decode(holder[key])
            if base64.b64encode(content).decode() == holder[key]:  # Otherwise it would not load as it was.
                holder[key] = link_to(content)
                detached.append((path, content))
    return detached


async def attach(client: Client, entry: Json, path: Path) -> None:
    """Put back the Base64 of the link at `path`."""
    holders: list[Any] = [entry]
    for step in path[:-1]:
        holders.append(holders[-1][step])
    try:
        content = b"".join([piece async for piece in client.download(holders[-1][path[-1]])])
    except (NotFound, Damaged):
        content = b""
        if path[-2:] == ["source", "data"]:  # The API would refuse the whole conversation for one empty image.
            holders[-2].clear()
            holders[-2].update(type="text", text="[missing attachment]")
    holders[-1][path[-1]] = base64.b64encode(content).decode()


def _base64_fields(entry: Json) -> Iterator[tuple[Json, str, Path]]:
    """The API's blocks have a `source` of type `base64`, and Claude Code's own tool results have a `base64` field."""
    waiting: list[tuple[Any, Path]] = [(entry, [])]
    while waiting:
        value, path = waiting.pop()
        if isinstance(value, dict):
            key = "data" if value.get("type") == "base64" else "base64"
            if isinstance(value.get(key), str) and len(value[key]) >= _SHORTEST:
                yield value, key, [*path, key]
        members = value.items() if isinstance(value, dict) else enumerate(value)
        waiting += [(inner, [*path, step]) for step, inner in members if isinstance(inner, dict | list)]
