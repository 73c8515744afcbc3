"""One log in a file."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Collection, Generator
from contextlib import aclosing
from pathlib import Path
from typing import TypeVar

from persistence.errors import Unreadable
from persistence.files.pools import Pools
from persistence.files.reader import LogReader
from persistence.files.salvage import salvage
from persistence.schema.deltas import Source
from persistence.schema.header import Header
from persistence.schema.messages import Message
from persistence.store import START, Batch, Log, NewBatch, Position, Salvaged, Stamp
from persistence.threads import iterate_in_thread

T = TypeVar("T")


class FileLog(Log):
    """`size` counts the bytes that readers may look at. An append in progress lies beyond it."""

    __slots__ = ("_path", "_pools", "moving", "stamp", "writing")

    def __init__(
        self, pools: Pools, name: str, stamp: Stamp, path: Path | None = None, deleted_at: int | None = None
    ) -> None:
        super().__init__(name, stamp.size, None, deleted_at)
        self._pools, self._path = pools, path
        self.stamp = stamp  # of the file when it last had no writer
        self.writing = False
        self.moving: asyncio.Event | None = None  # present while the store may be renaming or removing the file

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
        self, after: int = -1, near: Position = START, *, to_end_of_file: bool = False
    ) -> AsyncGenerator[Batch, None]:
        # The first append goes where a torn tail was, so a read that it overtakes could meet bytes that are not yet
        # synced. Such a read starts again from where it had got to.
        overtaken = True
        while overtaken and (to_end_of_file or near.offset != self.size or near == START):
            size, may_be_torn, overtaken = self.size, self.seq is None, False
            frames = self._batches(after, near, None if to_end_of_file else size, sync=may_be_torn)
            try:
                async with aclosing(self._stream(frames, lambda batch: batch.text_size)) as batches:
                    async for batch in batches:
                        if overtaken := may_be_torn and self.size != size:
                            break
                        after, near = batch.events[-1].seq if batch.events else after, batch.end or near
                        yield batch
            except Unreadable:
                if not (overtaken := may_be_torn and self.size != size):
                    raise

    async def messages_at(self, sources: Collection[Source]) -> dict[Source, Message]:
        return await self._with_reader(lambda reader: reader.messages_at(sources))

    def salvage(self) -> AsyncGenerator[Salvaged, None]:
        return self._stream(salvage(self.path), lambda stretch: stretch.size)

    async def append(self, end: Position, batch: NewBatch) -> Position | None:
        if self.gone or self.seq not in (None, end.seq):
            return None
        self.size = end.offset  # Readers must stay out of a torn tail while it is overwritten.
        end = await self._pools.write(self._pools.folder.append, self.name, end, batch.lines, batch.events[-1].seq)
        self.size, self.seq = end.offset, end.seq
        return end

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

    async def _with_reader(self, use: Callable[[LogReader], T]) -> T:
        def read() -> T:
            with LogReader(self.path) as reader:
                return use(reader)

        return await self._in_thread(read)

    def _batches(self, after: int, near: Position, size: int | None, *, sync: bool) -> Generator[Batch, None, None]:
        with LogReader(self.path, size) as reader:
            if sync:
                self._pools.folder.sync_before_reading(self.path)
            yield from reader.batches(near, after)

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
