"""Finds the messages of channels that give a checkpoint only what has changed."""

from contextlib import suppress
from typing import Any, NamedTuple

from langgraph.graph.message import add_messages
from langgraph.types import Overwrite

from ._codec import Codec, Ext, Tree, unpack
from ._layout import MESSAGES, ROOT
from ._reader import Reader

_DELTA_SNAPSHOT = 7  # The serializer's code for the whole value of a `DeltaChannel`.


class Continuation(NamedTuple):
    """The value of a `TranscriptChannel`: the first `kept` of the parent's messages, and then those `added`."""

    kept: int
    added: list[Tree]


def dump_channel(value: Any, codec: Codec) -> Tree | Continuation:
    match type(value).__name__:  # These classes are private, so an import could fail with a later LangGraph.
        case "_TranscriptRef":
            return Continuation(value.head, [])
        case "_TranscriptWrite":
            return Continuation(value.base, [codec.dump(entry.value) for entry in value.entries])
    return codec.dump(value)


async def continued(value: Continuation, reader: Reader, namespace: str, parent_id: str | None, channel: str) -> Tree:
    """The whole list. Once a `TranscriptChannel` has loaded that, it gives whole lists itself."""
    codec, kept = reader.snapshot.codec, []
    if value.kept and parent_id:
        parent = await reader.snapshot.checkpoint(namespace, parent_id)
        kept = (await reader.values(parent, [channel]))[channel][: value.kept]
    return codec.dump([*kept, *map(codec.load, value.added)])


def messages_in(tree: Tree) -> list[Tree] | None:
    if type(tree) is Ext and tree.code == _DELTA_SNAPSHOT:
        tree = unpack(tree.packed)
    return tree if isinstance(tree, list) else None


async def delta_messages(reader: Reader, parent_id: str, *, updated: bool) -> list[Tree] | None:
    """What a `DeltaChannel` most likely holds. We do not have its reducer, so this is shown but never loaded."""
    [parent] = await reader.snapshot.records(ROOT, [parent_id])
    if not parent.checkpoint:
        return None
    messages: Any = await reader.messages(parent.checkpoint["seq"])
    with suppress(ValueError, NotImplementedError):  # The channel holds something other than messages.
        for _, _, update in await reader.writes(parent, [MESSAGES]) if updated else ():
            messages = (
                add_messages([], update.value) if isinstance(update, Overwrite) else add_messages(messages, update)
            )
        return messages_in(reader.snapshot.codec.dump(messages))
    return None
