"""LangGraph's interface, in its synchronous and its asynchronous form."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from .._client import Client
from ._background import Background, background
from ._operations import Operations

_Result = TypeVar("_Result")
_Writes = Sequence[tuple[str, Any]]
_Filter = dict[str, Any] | None


class GatewaySaver(BaseCheckpointSaver[Any]):
    """Pass it to a graph as `checkpointer`. A thread is the gateway's session with the same id.

    It takes only the address and token from `client`, and has connections of its own, which need no closing.
    """

    def __init__(self, client: Client, *, serde: SerializerProtocol | None = None) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"GatewaySaver takes a sessiongate_client.Client, not a {type(client).__name__}")
        super().__init__(serde=serde)
        self._client = client
        self._made: tuple[SerializerProtocol, Background, Operations] | None = None

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return _wait(self._operations.get(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await _await(self._operations.get(config))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: _Filter = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        matches = self._operations.find(config, filter or {}, before)
        for _ in islice(count(), limit):
            if not (found := _wait(_next(matches))):
                return
            yield found

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: _Filter = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        matches = self._operations.find(config, filter or {}, before)
        for _ in islice(count(), limit):
            if not (found := await _await(_next(matches))):
                return
            yield found

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return _wait(self._operations.put(config, checkpoint, metadata, new_versions))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await _await(self._operations.put(config, checkpoint, metadata, new_versions))

    def put_writes(self, config: RunnableConfig, writes: _Writes, task_id: str, task_path: str = "") -> None:
        _wait(self._operations.put_writes(config, writes, task_id, task_path))

    async def aput_writes(self, config: RunnableConfig, writes: _Writes, task_id: str, task_path: str = "") -> None:
        await _await(self._operations.put_writes(config, writes, task_id, task_path))

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return _wait(self._operations.delta_history(config, channels))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await _await(self._operations.delta_history(config, channels))

    def delete_thread(self, thread_id: str) -> None:
        _wait(self._operations.delete(thread_id))

    async def adelete_thread(self, thread_id: str) -> None:
        await _await(self._operations.delete(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        _wait(self._operations.delete_runs(run_ids))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await _await(self._operations.delete_runs(run_ids))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        _wait(self._operations.copy(source_thread_id, target_thread_id))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await _await(self._operations.copy(source_thread_id, target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        _wait(self._operations.prune(thread_ids, strategy))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await _await(self._operations.prune(thread_ids, strategy))

    def get_next_version(self, current: Any, channel: None) -> Any:
        """A thread that was copied from one of LangGraph's own savers has texts as versions, and must keep to them."""
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}"
        return super().get_next_version(current, channel)

    @property
    def _operations(self) -> Operations:
        # LangGraph copies a saver to give it another serializer, and a forked process cannot use what we remember.
        loop, made = background(), self._made
        if not made or made[0] is not self.serde or made[1] is not loop:
            made = self._made = self.serde, loop, Operations(loop.twin_of(self._client), self.serde)
        return made[2]


async def _next(matches: AsyncIterator[CheckpointTuple]) -> CheckpointTuple | None:
    return await anext(matches, None)


def _wait(work: Coroutine[Any, Any, _Result]) -> _Result:
    return background().submit(work).result()


async def _await(work: Coroutine[Any, Any, _Result]) -> _Result:
    return await asyncio.wrap_future(background().submit(work))
