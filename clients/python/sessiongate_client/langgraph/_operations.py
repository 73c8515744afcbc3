"""The saver's operations, from LangGraph's arguments to the thread that they are about."""

from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from .._client import Client
from .._errors import NotFound
from ._codec import Codec
from ._layout import ROOT, TAG, Json, config_of, session_id_of
from ._thread_writer import ThreadWriter
from ._writes import Put, delete_checkpoints, put_checkpoint, put_writes

_REMEMBERED_THREADS = 256


class Operations:
    """`put` and `put_writes` serialize in their caller's thread, and return the rest of their work."""

    def __init__(self, client: Client, serde: SerializerProtocol) -> None:
        self._client = client
        self._codec = Codec(serde)
        self._by_session_id = lru_cache(_REMEMBERED_THREADS)(partial(ThreadWriter, client, self._codec))

    async def get(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, namespace, checkpoint_id = _place_of(config)
        thread, is_root = self._thread(thread_id), namespace == ROOT
        reader = await thread.reader(thread_id, loads_root=is_root, starts_run=is_root and not checkpoint_id)
        return await reader.get(namespace, checkpoint_id) if reader else None

    async def find(
        self, config: RunnableConfig | None, metadata: Json, before: RunnableConfig | None
    ) -> AsyncIterator[CheckpointTuple]:
        given = config["configurable"] if config else {}
        only_id, before_id = given.get("checkpoint_id"), get_checkpoint_id(before) if before else None

        def is_wanted(checkpoint_id: str) -> bool:
            return (not only_id or checkpoint_id == only_id) and (not before_id or checkpoint_id < before_id)

        for thread_id in [given["thread_id"]] if "thread_id" in given else [id async for id in self._all_ids()]:
            if reader := await self._thread(thread_id).reader(thread_id):
                only_namespace = given.get("checkpoint_ns")
                for namespace in await reader.snapshot.namespaces() if only_namespace is None else [only_namespace]:
                    async for found in reader.find(namespace, is_wanted, metadata):
                        yield found

    async def delta_history(self, config: RunnableConfig, channels: Sequence[str]) -> dict[str, DeltaChannelHistory]:
        thread_id, namespace, checkpoint_id = _place_of(config)
        reader = await self._thread(thread_id).reader(thread_id)
        if reader and (checkpoint_id := checkpoint_id or await reader.snapshot.latest(namespace)):
            return await reader.delta_history(namespace, checkpoint_id, channels)
        return {channel: DeltaChannelHistory(writes=[]) for channel in channels}

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, updated: ChannelVersions
    ) -> Coroutine[Any, Any, RunnableConfig]:
        thread_id, namespace, parent_id = _place_of(config)
        put = Put.of(self._codec, namespace, parent_id, checkpoint, get_checkpoint_metadata(config, metadata))
        put.updated = list(updated)

        async def store() -> RunnableConfig:
            await put_checkpoint(self._thread(thread_id), put)
            return config_of(thread_id, namespace, put.id)

        return store()

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Coroutine[Any, Any, None]:
        thread_id, namespace, _ = _place_of(config)
        checkpoint_id = config["configurable"]["checkpoint_id"]
        trees = [(WRITES_IDX_MAP.get(name, n), name, self._codec.dump(value)) for n, (name, value) in enumerate(writes)]
        return put_writes(self._thread(thread_id), namespace, checkpoint_id, task_id, task_path, trees)

    async def delete(self, thread_id: object) -> None:
        with suppress(NotFound):
            await self._client.session_delete(session_id_of(thread_id))

    async def delete_runs(self, run_ids: Sequence[object]) -> None:
        if doomed := set(map(str, run_ids)):
            async for thread_id in self._all_ids():
                await delete_checkpoints(self._thread(thread_id), lambda entry, _: entry["runId"] in doomed)

    async def copy(self, source_id: object, target_id: object) -> None:
        with suppress(NotFound):
            # With no seq, a fork would leave out the checkpoints of an open turn. With one, it refuses.
            seq = (await self._client.session_peek(source := session_id_of(source_id)))["seq"]
            await self._client.session_fork(source, at_seq=seq, new_session_id=session_id_of(target_id))

    async def prune(self, thread_ids: Sequence[object], strategy: str) -> None:
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"the strategy must be 'keep_latest' or 'delete', not {strategy!r}")
        for thread_id in thread_ids:
            if strategy == "delete":
                await self.delete(thread_id)
            else:
                await delete_checkpoints(self._thread(thread_id), lambda _, is_latest: not is_latest)

    def _thread(self, thread_id: object) -> ThreadWriter:
        return self._by_session_id(session_id_of(thread_id))

    async def _all_ids(self) -> AsyncIterator[str]:
        for archived in False, True:
            async for session in self._client.sessions(tag=TAG, archived=archived):
                yield session["sessionId"]


def _place_of(config: RunnableConfig) -> tuple[object, str, str | None]:
    given = config["configurable"]
    return given["thread_id"], given.get("checkpoint_ns") or ROOT, given.get("checkpoint_id")
