"""What each kind of write adds to a commit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata

from ._channels import Continuation, continued, delta_messages, dump_channel, messages_in
from ._codec import Codec, Tree
from ._layout import MESSAGES, NAMESPACE, ROOT, SEED_ID, TAG, Json, entry_type, record_type, seed
from ._sharing import Sharer
from ._thread_writer import Commit, ThreadWriter


@dataclass
class Put:
    """A checkpoint, serialized at once because the graph goes on changing its state."""

    namespace: str
    id: str
    parent_id: str | None
    run_id: str | None
    checkpoint: Tree  # without its values
    metadata: Tree
    values: dict[str, Tree | Continuation]
    has_messages: bool
    updated: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, codec: Codec, namespace: str, parent_id: str | None, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> Self:
        return cls(
            namespace,
            checkpoint["id"],
            parent_id,
            str(metadata["run_id"]) if metadata.get("run_id") else None,
            codec.dump({**checkpoint, "channel_values": {}}),
            codec.dump(metadata),
            {channel: dump_channel(value, codec) for channel, value in checkpoint["channel_values"].items()},
            MESSAGES in checkpoint["channel_versions"] or MESSAGES in checkpoint["channel_values"],
        )


async def put_checkpoint(thread: ThreadWriter, put: Put) -> None:
    if put.namespace == ROOT and not put.parent_id:
        thread.start_afresh()
    if put.parent_id == SEED_ID:
        await thread.write(lambda commit: _add_seed(thread, commit))
    await thread.write(lambda commit: _add_checkpoint(thread, put, commit))


async def put_writes(
    thread: ThreadWriter, namespace: str, checkpoint_id: str, task: str, path: str, writes: list[tuple[int, str, Tree]]
) -> None:
    def fields(sharer: Sharer) -> Json:
        stored = [[index, channel, sharer.store(tree)] for index, channel, tree in writes]
        return {"task": task, "path": path, "writes": stored}

    async def add(commit: Commit) -> None:
        thread.add_record(commit, record_type(namespace, checkpoint_id), fields)

    await thread.write(add)


async def delete_checkpoints(thread: ThreadWriter, is_doomed: Callable[[Json, bool], bool]) -> None:
    """`is_doomed` gets each checkpoint's entry, and whether it is the latest of its namespace."""

    async def add(commit: Commit) -> None:
        snapshot = commit.reader.snapshot
        for namespace in await snapshot.namespaces():
            entries = [entry async for entry in snapshot.entries(namespace) if not entry.get("deleted")]
            doomed = {entry["id"]: entry for entry in entries if is_doomed(entry, entry is entries[0])}
            latest = commit.latest[namespace] = next((e["id"] for e in entries if e["id"] not in doomed), None)
            for entry in doomed.values():
                commit.events.append({"type": record_type(namespace, entry["id"]), "data": {"deleted": True}})
                _add_entry(commit, namespace, entry | {"deleted": True})
            shows_messages = namespace == ROOT and thread.codec.is_readable
            if shows_messages and entries and entries[0]["id"] in doomed and entries[0]["hasMessages"]:
                await _go_back(thread, commit, entries[0]["id"], latest)

    if await thread.reader(None):
        await thread.write(add)


async def _go_back(thread: ThreadWriter, commit: Commit, deleted_id: str, latest_id: str | None) -> None:
    """The history becomes the latest checkpoint's messages, and then those that others added after the deleted one."""
    snapshot = commit.reader.snapshot
    seq = (await snapshot.checkpoint(ROOT, latest_id))["seq"] if latest_id else -1
    added = await snapshot.ids_added_since((await snapshot.checkpoint(ROOT, deleted_id))["seq"])
    earlier = [tree for id, tree in (await snapshot.as_of(seq).trees()).items() if id not in added]
    await thread.set_history(commit, earlier + [tree for id, tree in (await snapshot.trees()).items() if id in added])


async def _add_seed(thread: ThreadWriter, commit: Commit) -> None:
    if await thread.latest(commit, ROOT) is None:
        put = Put.of(thread.codec, ROOT, None, *seed())
        await _add_record_and_entry(thread, put, {}, commit, messages_in_history=True)


async def _add_checkpoint(thread: ThreadWriter, put: Put, commit: Commit) -> None:
    values = dict(put.values)
    for channel, value in values.items():
        if isinstance(value, Continuation):
            values[channel] = await continued(value, commit.reader, put.namespace, put.parent_id, channel)
    latest, messages = await thread.latest(commit, put.namespace), None
    if put.namespace == ROOT and put.id >= (latest or "") and thread.codec.is_readable:
        if MESSAGES in values:
            messages = messages_in(values[MESSAGES])
        elif put.has_messages and put.parent_id and (MESSAGES in put.updated or put.parent_id != latest):
            messages = await delta_messages(commit.reader, put.parent_id, updated=MESSAGES in put.updated)
    if messages is not None:
        await thread.set_history(commit, messages)
    if in_history := messages is not None and messages is values.get(MESSAGES):
        del values[MESSAGES]
    await _add_record_and_entry(thread, put, values, commit, messages_in_history=in_history)


async def _add_record_and_entry(
    thread: ThreadWriter, put: Put, values: dict[str, Tree], commit: Commit, *, messages_in_history: bool
) -> None:
    def fields(sharer: Sharer) -> Json:
        return {
            "parent": put.parent_id,
            "checkpoint": sharer.store(put.checkpoint),
            "metadata": sharer.store(put.metadata),
            "values": {channel: sharer.store(tree) for channel, tree in values.items()},
            "messagesInHistory": messages_in_history,
        }

    if (latest := await thread.latest(commit, put.namespace)) is None:
        commit.events.append({"type": NAMESPACE, "data": {"namespace": put.namespace}})
        if TAG not in (tags := commit.reader.snapshot.peek["session"]["tags"]):
            commit.labels["tags"] = [*tags, TAG]
    thread.add_record(commit, record_type(put.namespace, put.id), fields)
    commit.latest[put.namespace] = max(put.id, latest or "")
    entry = {"id": put.id, "parent": put.parent_id, "runId": put.run_id, "hasMessages": put.has_messages}
    _add_entry(commit, put.namespace, entry)


def _add_entry(commit: Commit, namespace: str, entry: Json) -> None:
    commit.events.append({"type": entry_type(namespace), "data": entry | {"latest": commit.latest[namespace]}})
