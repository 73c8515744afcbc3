"""Reads a thread's events and history, as they were at one `seq`."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from .._client import Client
from .._errors import Damaged
from ..openai_agents_attachments import with_bytes
from ._codec import Codec, Tree
from ._layout import NAMESPACE, Json, entry_type, record_type
from ._messages import is_plain_text, is_stand_in, to_value
from ._pages import read_history

_Value = TypeVar("_Value")
BATCH = 16  # How many checkpoints' records one call asks for.


@dataclass
class Records:
    """All that is stored for one checkpoint. Each is a record's data, with the `seq` of its event."""

    id: str
    checkpoint: Json | None = None
    writes: list[Json] = field(default_factory=list)
    deleted: bool = False


@dataclass
class Snapshot:
    client: Client
    codec: Codec
    session_id: str
    peek: Json

    @classmethod
    async def take(cls, client: Client, codec: Codec, session_id: str) -> Self:
        return cls(client, codec, session_id, await client.call("session.peek", sessionId=session_id))

    @property
    def seq(self) -> int:
        return int(self.peek["seq"])

    @property
    def created_at(self) -> int:
        return int(self.peek["session"]["createdAt"])

    def as_of(self, seq: int) -> Self:
        return replace(self, peek=self.peek | {"seq": seq, "session": self.peek["session"] | {"messageCount": None}})

    async def namespaces(self) -> list[str]:
        return sorted({event["data"]["namespace"] async for event in self._events([NAMESPACE])})

    async def latest(self, namespace: str) -> str | None:
        """The greatest id, which need not be the last written."""
        async for event in self._events([entry_type(namespace)]):
            latest: str | None = event["data"]["latest"]
            return latest
        return None

    async def entries(self, namespace: str) -> AsyncIterator[Json]:
        """The last entry of each checkpoint, even a deleted one. The greatest id comes first."""
        seen: set[str] = set()
        waiting: list[_GreatestFirst] = []
        async for event in self._events([entry_type(namespace)]):
            if (entry := event["data"])["id"] not in seen:
                seen.add(entry["id"])
                heapq.heappush(waiting, _GreatestFirst(entry))
            while waiting and waiting[0].entry["id"] >= (entry["latest"] or ""):  # No earlier entry is greater.
                yield heapq.heappop(waiting).entry
        while waiting:
            yield heapq.heappop(waiting).entry

    async def records(self, namespace: str, checkpoint_ids: list[str]) -> list[Records]:
        by_type = {record_type(namespace, id): Records(id) for id in checkpoint_ids}
        for event in reversed([event async for event in self._events(list(by_type))]):
            records, record = by_type[event["type"]], self._record_of(event)
            if "checkpoint" in record:
                records.checkpoint, records.deleted = record, False
            elif "writes" in record:
                records.writes.append(record)
            else:
                records.deleted = True
        return list(by_type.values())

    async def checkpoint(self, namespace: str, checkpoint_id: str) -> Json:
        """The record of a checkpoint that must exist."""
        [records] = await self.records(namespace, [checkpoint_id])
        if not records.checkpoint:
            raise Damaged(f"Session {self.session_id!r} has lost the checkpoint {checkpoint_id}")
        return records.checkpoint

    async def items(self, name: str, seq: int) -> list[Any]:
        """The items of the record at `seq`, or none if it has another name."""
        events: list[Any] = [event async for event in self.client.events(self.session_id, seq - 1, before_seq=seq + 1)]
        record = self._record_of(events[0]) if events else {}
        return record["items"] if record.get("name") == name else []

    async def history(self, convert: Callable[[Json], _Value]) -> dict[str, _Value]:
        """What `convert` makes of each message, by id. It gets the bytes of each upload in place of its link."""

        async def convert_with_bytes(message: Json) -> _Value:
            return convert(message if is_plain_text(message) else await with_bytes(self.client, message))

        likely_count = self.peek["session"]["messageCount"] or 0
        return await read_history(self.client, self.session_id, self.seq, likely_count, convert_with_bytes)

    async def trees(self) -> dict[str, Tree]:
        return await self.history(lambda message: self.codec.dump(to_value(message, self.codec)))

    async def stored_history(self) -> list[Json]:
        async def unchanged(message: Json) -> Json:
            return message

        return list((await read_history(self.client, self.session_id, self.seq, 0, unchanged)).values())

    async def ids_added_since(self, seq: int) -> set[str]:
        now, then = await asyncio.gather(self.stored_history(), self.as_of(seq).stored_history())
        return {message["id"] for message in now if not is_stand_in(message)} - {message["id"] for message in then}

    async def old_reply_ids(self) -> set[str]:
        """If the open turn is a retry, these are the messages that it is to replace."""
        if self.peek["session"]["running"]:
            async for event in self._events(["turn/retry"]):
                return set(event["data"]["messageIds"] if event["turn"] == self.peek["turn"] else ())
        return set()

    def _record_of(self, event: Json) -> Json:
        return self.codec.unseal(event["data"]) | {"seq": event["seq"]}

    def _events(self, types: list[str]) -> AsyncIterator[Any]:
        """Newest first."""
        return self.client.events(self.session_id, before_seq=self.seq + 1, types=types, newest=True)


@dataclass
class _GreatestFirst:
    entry: Json

    def __lt__(self, other: Self) -> bool:
        return bool(self.entry["id"] > other.entry["id"])
