"""One log in a file."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Generator, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from persistence.errors import Gone, Unreadable
from persistence.files.compaction import copy_compactly, is_loose, replace_file
from persistence.files.pools import Pools
from persistence.files.reader import LogReader
from persistence.files.salvage import salvage
from persistence.files.staged import StagedFile
from persistence.frames import FRAME_BYTES
from persistence.schema.deltas import Source
from persistence.schema.header import Header
from persistence.schema.messages import Message
from persistence.schema.shapes import MAX_INT
from persistence.store import START, Batch, Log, NewBatch, Position, Salvaged, Stamp, Switch
from persistence.threads import iterate_in_thread

T = TypeVar("T")

_WORTHWHILE = 0.95  # A compact copy is used only if it is at most this fraction of the old size.


class FileLog(Log):
    """`size` counts the bytes that readers may look at. An append in progress lies beyond it."""

    __slots__ = ("_path", "_pools", "moving", "stamp", "waypoints", "writing")

    def __init__(
        self, pools: Pools, name: str, stamp: Stamp, path: Path | None = None, deleted_at: int | None = None
    ) -> None:
        super().__init__(name, stamp.size, None, deleted_at)
        self._pools, self._path = pools, path
        self.stamp = stamp  # of the file when it last had no writer
        self.writing = False
        self.moving: asyncio.Event | None = None  # present while the store may be renaming or removing the file
        self.waypoints: Sequence[Position] = ()  # after each frame that the last compaction wrote

    @property
    def path(self) -> Path:
        return self._path or self._pools.folder.path(self.name)

    async def header(self) -> Header:
        return await self._with_reader(lambda reader: reader.header()[0])

    async def starts_with(self, position: Position) -> bool:
        """Whether the file still begins with the bytes that `position` was taken from."""
        return await self._with_reader(lambda reader: reader.starts_with(position))

    async def text_size_after(self, position: Position) -> int:
        """This decompresses nothing, so it tells cheaply what a read would cost."""
        return await self._with_reader(lambda reader: reader.frames.declared_size(position.offset))

    async def read(
        self, after: int = -1, near: Position = START, *, until: int = MAX_INT, to_end_of_file: bool = False
    ) -> AsyncGenerator[Batch, None]:
        # The first append goes where a torn tail was, so a read that it overtakes could meet bytes that are not yet
        # synced. A compaction moves every frame. A read that either overtakes starts again from where it had got to.
        def is_overtaken() -> bool:
            return (may_be_torn and self.size != size) or self.waypoints is not waypoints

        overtaken = True
        while overtaken and ((near := self._in_this_file(near)).offset != self.size or to_end_of_file or near == START):
            size, may_be_torn, waypoints, overtaken = self.size, self.seq is None, self.waypoints, False
            frames = self._batches(after, near, until, None if to_end_of_file else size, sync=may_be_torn)
            try:
                async with aclosing(self._stream(frames, lambda batch: batch.text_size)) as batches:
                    async for batch in batches:
                        if overtaken := is_overtaken():
                            break
                        after, near = batch.events[-1].seq if batch.events else after, batch.end or near
                        yield batch
            except (Unreadable, Gone):
                if self.gone or not is_overtaken():
                    raise
            overtaken = overtaken or self.waypoints is not waypoints

    async def messages_at(self, sources: Collection[Source]) -> dict[Source, Message]:
        return await self._with_reader(lambda reader: reader.messages_at(sources))

    def salvage(self) -> AsyncGenerator[Salvaged, None]:
        return self._stream(salvage(self.path), lambda stretch: stretch.size)

    async def append(self, end: Position, batch: NewBatch) -> Position | None:
        if self.gone or self.seq not in (None, end.seq):
            return None
        self.size = end.offset  # Readers must stay out of a torn tail while it is overwritten.
        begin = self._pools.folder.begin_append
        end = await self._pools.write_in_two_steps(begin, self.name, end, batch.lines, batch.events[-1].seq)
        self.size, self.seq = end.offset, end.seq
        return end

    async def is_loose(self) -> bool:
        return await self._in_thread(partial(is_loose, self.path))

    @asynccontextmanager
    async def compacting(
        self, end: Position, on_switch: Callable[["FileLog", Position], None]
    ) -> AsyncIterator[Switch]:
        async def switch() -> Position:
            if copy.size > end.offset * _WORTHWHILE:
                return end
            self.moving = moving = asyncio.Event()
            try:
                await self._pools.write(replace_file, self._pools.folder, self.name, end, copy)
                self.waypoints, self.size = waypoints, copy.size
                self.stamp = self._pools.folder.stamp(self.name) or self.stamp
                on_switch(self, end)
            finally:
                self.moving = None
                moving.set()
            return waypoints[-1]

        copy = await self._pools.upkeep(StagedFile, self._pools.folder.disk, self.path.parent)
        try:
            frames = iterate_in_thread(copy_compactly(self.path, end, copy), lambda _: FRAME_BYTES, self._pools.upkeep)
            async with aclosing(frames):
                waypoints = [position async for position in frames]
            await self._pools.upkeep(copy.finish)
            yield switch
            await self.sync()
        finally:
            await self._pools.upkeep(self._pools.folder.discard, copy)

    async def keep_original(self) -> str:
        copy = await self._pools.upkeep(self._pools.folder.set_aside, self.name, 0, "damaged")
        return f"{copy.parent.name}/{copy.name}"

    async def sync(self) -> None:
        if self._pools.folder.syncs.pending:
            await self._pools.write(self._pools.folder.retry_syncs, self.name)

    def close(self) -> None:
        self.writing = False
        self._pools.folder.close_handle(self.name)
        # With any other size, the old stamp stays, and the next `find` sees that the file has changed.
        if (stamp := self._pools.folder.stamp(self.name)) and stamp.size == self.size:
            self.stamp = stamp

    def _in_this_file(self, near: Position) -> Position:
        """A position that was taken before a compaction means nothing after it, except for its seq."""
        if not self.waypoints or near == START or near.seq > self.waypoints[-1].seq:
            return near
        return self.waypoints[bisect_right(self.waypoints, near.seq, key=lambda waypoint: waypoint.seq) - 1]

    async def _with_reader(self, use: Callable[[LogReader], T]) -> T:
        def read() -> T:
            with LogReader(self.path) as reader:
                return use(reader)

        return await self._in_thread(read)

    def _batches(
        self, after: int, near: Position, until: int, size: int | None, *, sync: bool
    ) -> Generator[Batch, None, None]:
        with LogReader(self.path, size) as reader:
            if sync:
                self._pools.folder.sync_before_reading(self.path)
            for batch in reader.batches(near, after):
                yield batch
                if batch.end and batch.end.seq >= until:
                    return

    def _stream(self, items: Generator[T, None, None], size_of: Callable[[T], int]) -> AsyncGenerator[T, None]:
        return iterate_in_thread(items, size_of, self._in_thread)

    async def _in_thread(self, read: Callable[[], T]) -> T:
        try:
            return await self._pools.read(read)
        finally:
            # If the file was replaced meanwhile, whatever was read belongs to another log.
            if self.moving:
                await self.moving.wait()
            if self.gone:
                raise self.gone_error()
