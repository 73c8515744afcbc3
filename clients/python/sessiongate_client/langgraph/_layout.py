"""How a thread is laid out in a session. No I/O.

The root graph's `messages` are the session's history. All else is in events, which are found by their types:

- A **record** holds a checkpoint, or one task's writes to it, or says that it was deleted. Each checkpoint has a type
  of its own, so one call finds all of its records.
- An **entry** lists a checkpoint, and says which is the latest. Each namespace has a type of its own for these.
- A namespace is announced once, when it gets its first checkpoint.
"""

import hashlib
import json
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata

Json = dict[str, Any]

ROOT = ""
MESSAGES = "messages"
TAG = "langgraph"
NAMESPACE = "x-langgraph-namespace"
SEED_ID = "00000000-0000-0000-0000-000000000000"
ID_LENGTH = 200  # the longest id that the gateway takes, for a session, a message or a tool call


def entry_type(namespace: str) -> str:
    return f"x-langgraph-list-{_digest(namespace)}"


def record_type(namespace: str, checkpoint_id: str) -> str:
    return f"x-langgraph-{_digest(namespace, checkpoint_id)}"


def session_id_of(thread_id: object) -> str:
    """The thread's id itself, unless a session cannot have that."""
    text = str(thread_id)
    encodable = text.encode(errors="replace").decode()
    return text if encodable == text and 0 < len(text) <= ID_LENGTH else f"{encodable[:150]}~{_digest(text)}"


def config_of(thread_id: object, namespace: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


def seed() -> tuple[Checkpoint, CheckpointMetadata]:
    """What a session starts from if it has a conversation, but no graph has run on it yet."""
    checkpoint = Checkpoint(
        v=4,
        id=SEED_ID,
        ts="1970-01-01T00:00:00+00:00",
        channel_values={},
        channel_versions={MESSAGES: 1},
        versions_seen={},
        updated_channels=None,
    )
    return checkpoint, CheckpointMetadata(source="update", step=-1, parents={})


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:24]
