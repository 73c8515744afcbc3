"""Puts checkpoints together from their records."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory, PendingWrite

from .._errors import Damaged
from ._codec import Tree
from ._layout import MESSAGES, ROOT, SEED_ID, Json, config_of, seed
from ._messages import is_stand_in, stored_id, to_value
from ._sharing import HISTORY, Gatherer, ItemIndex, Source
from ._snapshot import BATCH, Records, Snapshot


class Reader:
    def __init__(self, snapshot: Snapshot, item_index: ItemIndex, thread_id: object) -> None:
        self.snapshot = snapshot
        self._codec = snapshot.codec
        self._gatherer = Gatherer(item_index)
        self._thread_id = thread_id

    async def get(self, namespace: str, checkpoint_id: str | None) -> CheckpointTuple | None:
        if namespace == ROOT and not checkpoint_id:
            # Every run starts with this call, which nearly always needs the history, so we ask for both at once.
            messages, (latest, records) = await asyncio.gather(self._present_messages(), self._records(ROOT, None))
        else:
            messages, (latest, records) = None, await self._records(namespace, checkpoint_id)
        if not latest and namespace == ROOT and checkpoint_id in (None, SEED_ID):
            return self._seed(await self._present_messages(can_resume=False))
        return await self._tuple(namespace, records, latest, messages) if records else None

    async def find(
        self, namespace: str, has_wanted_id: Callable[[str], bool], metadata: Json
    ) -> AsyncIterator[CheckpointTuple]:
        latest = await self.snapshot.latest(namespace)
        entries = self.snapshot.entries(namespace)
        ids = (entry["id"] async for entry in entries if not entry.get("deleted") and has_wanted_id(entry["id"]))
        async for records in self._in_batches(namespace, ids):
            if records.checkpoint and metadata:
                stored = await self._load(records.checkpoint["metadata"], records.checkpoint)
                if any(stored.get(key) != value for key, value in metadata.items()):
                    continue
            if result := await self._tuple(namespace, records, latest):
                yield result

    async def delta_history(
        self, namespace: str, checkpoint_id: str, channels: Sequence[str]
    ) -> dict[str, DeltaChannelHistory]:
        """Deleted ancestors count too, so pruning cannot empty a delta channel."""
        histories = {channel: DeltaChannelHistory(writes=[]) for channel in channels}
        remaining = set(channels)
        async for records in self._in_batches(namespace, self._ancestors(namespace, checkpoint_id)):
            if not (remaining and (record := records.checkpoint)):
                break
            for write in reversed(await self.writes(records, remaining)):
                histories[write[1]]["writes"].append(write)
            for channel, value in (await self.values(record, remaining)).items():
                histories[channel]["seed"] = value
                remaining.remove(channel)
        for history in histories.values():
            history["writes"].reverse()
        return histories

    async def values(
        self, record: Json, only: Collection[str] | None = None, messages: list[Any] | None = None
    ) -> Json:
        values = {}
        for channel, stored in record["values"].items():
            if only is None or channel in only:
                values[channel] = await self._load(stored, record)
        if record["messagesInHistory"] and (only is None or MESSAGES in only):
            values[MESSAGES] = await self.messages(record["seq"]) if messages is None else messages
        return values

    async def messages(self, seq: int) -> list[Any]:
        history = await self.snapshot.as_of(seq).history(lambda message: to_value(message, self._codec))
        return list(history.values())

    async def writes(self, records: Records, only: Collection[str] | None = None) -> list[PendingWrite]:
        kept: dict[tuple[str, int], tuple[Json, str, Any]] = {}
        for record in records.writes:
            for index, channel, stored in record["writes"]:
                # As in LangGraph's savers, a task's first write stays, but its latest error, interrupt or resume does.
                if index < 0 or (record["task"], index) not in kept:
                    kept[record["task"], index] = record, channel, stored
        in_order = sorted(kept.items(), key=lambda item: (item[1][0]["path"], item[0]))
        return [
            (record["task"], channel, await self._load(stored, record))
            for _, (record, channel, stored) in in_order
            if only is None or channel in only
        ]

    async def _present_messages(self, *, can_resume: bool = True) -> list[Any]:
        """The history as it is now, so that the graph goes on from what a person sees.

        It leaves out a reply that is being retried. If the graph can be resumed, it also leaves out made-up results at
        the end, because with those the graph would skip the tools once they were approved.
        """
        old_reply = await self.snapshot.old_reply_ids()
        history = await self.snapshot.history(lambda message: (to_value(message, self._codec), is_stand_in(message)))
        kept = [pair for id, pair in history.items() if not (old_reply and old_reply & {id, stored_id(id)})]
        while can_resume and kept and kept[-1][1]:
            kept.pop()
        return [value for value, _ in kept]

    async def _records(self, namespace: str, checkpoint_id: str | None) -> tuple[str | None, Records | None]:
        """The id of the latest checkpoint, and the records of the one that was asked for."""
        latest = await self.snapshot.latest(namespace)
        wanted = checkpoint_id or latest
        return latest, (await self.snapshot.records(namespace, [wanted]))[0] if wanted else None

    async def _tuple(
        self, namespace: str, records: Records, latest: str | None, messages: list[Any] | None = None
    ) -> CheckpointTuple | None:
        if records.id == latest and not records.checkpoint:  # A graph must not start afresh.
            raise Damaged(f"Session {self.snapshot.session_id!r} has lost its latest checkpoint")
        if records.deleted or not (record := records.checkpoint):
            return None
        if records.id == latest and record["messagesInHistory"] and messages is None:
            messages = await self._present_messages()
        checkpoint = await self._load(record["checkpoint"], record)
        checkpoint["channel_values"] = await self.values(record, messages=messages)
        return CheckpointTuple(
            self._config(namespace, records.id),
            checkpoint,
            await self._load(record["metadata"], record),
            self._config(namespace, record["parent"]) if record["parent"] else None,
            await self.writes(records),
        )

    def _seed(self, messages: list[Any]) -> CheckpointTuple | None:
        if not messages:
            return None
        checkpoint, metadata = seed()
        checkpoint["channel_values"] = {MESSAGES: messages}
        return CheckpointTuple(self._config(ROOT, SEED_ID), checkpoint, metadata, None, [])

    async def _ancestors(self, namespace: str, checkpoint_id: str) -> AsyncIterator[str]:
        parents: dict[str, str | None] = {}
        child: str | None = checkpoint_id
        async for entry in self.snapshot.entries(namespace):
            parents[entry["id"]] = entry["parent"]
            while child in parents:
                if not (child := parents.pop(child)):
                    return
                yield child

    async def _in_batches(self, namespace: str, ids: AsyncIterator[str]) -> AsyncIterator[Records]:
        while True:
            batch: list[str] = []
            while len(batch) < BATCH and (checkpoint_id := await anext(ids, None)):
                batch.append(checkpoint_id)
            if not batch:
                return
            for records in await self.snapshot.records(namespace, batch):
                yield records

    async def _load(self, stored: Any, record: Json) -> Any:
        gatherer = self._gatherer
        gatherer.sources[Source(record["name"], record["seq"])] = record["items"]
        while True:
            tree = gatherer.gather(stored, record["seq"])
            if not (missing := list(gatherer.missing)):
                return self._codec.load(tree)
            gatherer.sources.update(zip(missing, await asyncio.gather(*map(self._fetch, missing)), strict=True))
            gatherer.missing.clear()

    async def _fetch(self, source: Source) -> list[Tree]:
        assert source.seq is not None
        if source.name == HISTORY:
            return list((await self.snapshot.as_of(source.seq).trees()).values())
        return await self.snapshot.items(source.name, source.seq)

    def _config(self, namespace: str, checkpoint_id: str) -> RunnableConfig:
        return config_of(self._thread_id, namespace, checkpoint_id)
