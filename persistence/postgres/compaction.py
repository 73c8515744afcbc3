"""Merging a log's rows of `frames`. Readers find frames by seq, so they notice nothing, on any replica."""

import asyncio

from persistence.compaction import FramePacker, Packed
from persistence.postgres.database import SQL, Database
from persistence.postgres.log import PostgresLog, decompress
from persistence.schema.lines import check_order, decode_lines


async def merge_frames(db: Database, log: PostgresLog, through: int) -> None:
    """Go on from where the last compaction stopped. Each merged frame is stored by a statement of its own."""
    stored = read = await db.value(SQL.compacted, scope=log.scope, sid=log.sid)
    packer = FramePacker(await log.header())

    def pack(rows: list[tuple[int, bytes]]) -> list[Packed]:
        nonlocal read
        finished = []
        for last_seq, frame in rows:
            read = check_order(events := decode_lines(decompress(frame, last_seq)), read)
            finished += packer.add(events)
        return finished + packer.finish() if read >= through else finished

    while stored is not None and read < through and (rows := await log.fetch_frames(read)):
        if await db.value(SQL.compacted, scope=log.scope, sid=log.sid) != stored:
            return  # Another replica is compacting it, so these rows may overlap those that we have read.
        for packed in await asyncio.to_thread(pack, rows):
            size = await db.value(SQL.merge_frames, scope=log.scope, sid=log.sid, after=stored, **packed._asdict())
            if size is None:  # Another replica is compacting it, or it is gone.
                return
            stored, log.size = packed.last_seq, size
