"""The logs of one database. Any replica may write to any of them, and each log's head decides who came first."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

from persistence.compaction import FEWEST_LOOSE_FRAMES
from persistence.errors import Conflict, Gone, StorageError
from persistence.names import scope_of_name
from persistence.postgres.blobs import PostgresBlobs
from persistence.postgres.compaction import merge_frames
from persistence.postgres.database import SQL, Database, Fetch
from persistence.postgres.log import PostgresLog, frames_of, new_commit
from persistence.postgres.owners import PostgresOwners
from persistence.schema.header import Header
from persistence.schema.shapes import MAX_INT
from persistence.store import (
    START,
    Log,
    LogStore,
    NewBatch,
    Original,
    Position,
    Receipts,
    RedactionMarks,
    Switch,
    Trash,
    Trashed,
    Usage,
)


class PostgresStore(LogStore):
    def __init__(self, db: Database) -> None:
        self.db = db
        self.blobs, self.trash, self.receipts = PostgresBlobs(db), PostgresTrash(self), PostgresReceipts(db)
        self.redactions, self.owners = PostgresRedactionMarks(db), PostgresOwners(db, self.log_of)
        self.in_use: WeakValueDictionary[int, PostgresLog] = WeakValueDictionary()  # by sid
        # Called when this replica has changed a log, or has found it to be gone.
        self.on_change: Callable[[PostgresLog], None] = lambda log: None
        db.check_new_server = self._forget_lost_logs

    async def find(self, name: str, *, writing: bool = False) -> PostgresLog | None:
        for row in await self.db.fetch(SQL.find, scope=scope_of_name(name), name=name):
            log = self.log_of(row)
            log.note_frame(row["seq"], row["checksum"])
            return log
        return None

    async def logs(self, scope: str | None = None) -> list[PostgresLog]:
        if scope is not None:
            return await self._logs_in(scope, ["present", "trashed"])
        return [PostgresLog(self.db, row, lambda log: None) for row in await self.db.fetch(SQL.logs)]

    async def ids(self, scope: str, prefix: str, count: int, state: str = "present") -> list[str]:
        start = prefix.encode()
        end = start + b"\xff"  # UTF-8 never has this byte.
        rows = await self.db.fetch(SQL.ids, scope=scope, state=state, start=start, end=end, count=count)
        return [row["session_id"].decode() for row in rows]

    async def originals(self, scope: str) -> list[Original]:
        """A replica that dies leaves its staged logs behind for a day, so those count too."""
        return [PostgresOriginal(self.db, log) for log in await self._logs_in(scope, ["aside", "staged"])]

    async def locate(self, names: Sequence[str]) -> list[None]:
        return [None] * len(names)

    async def create(self, header: Header, batch: NewBatch) -> tuple[PostgresLog, Position] | None:
        if not (row := await self._insert(header, batch, "present")):
            return None
        log = self.log_of(row)
        log.note_written(row["frames"])
        self._changed(log)
        return log, Position(row["size"], row["seq"], 0)

    @asynccontextmanager
    async def stage(self, header: Header, batches: AsyncIterator[NewBatch]) -> AsyncIterator[PostgresLog]:
        row = await self._insert(header, await anext(batches), "staged")
        assert row is not None  # Only present logs compete for a name.
        log = PostgresLog(self.db, row, lambda log: None)
        try:
            async for batch in batches:
                if not await log.append(log.end, batch):
                    raise Gone(f"session {header.id!r} was purged while it was being stored")
            yield log
        finally:
            if not log.gone:
                with suppress(StorageError):  # If it cannot be removed now, a replica removes it after a day.
                    await self.db.fetch(SQL.discard, scope=log.scope, sid=log.sid)

    async def publish(self, staged: Log, replacing: tuple[Log, Position] | None = None) -> None:
        assert isinstance(staged, PostgresLog)
        old, end = replacing or (None, START)
        assert old is None or isinstance(old, PostgresLog)
        replaced = {"replaced": old.sid if old else None, "replaced_seq": end.seq}
        if not await self.move(staged.sid, "staged", "present", scope=staged.scope, **replaced):
            raise Conflict("another replica wrote to that session just now; nothing was changed")
        self.on_change(staged)
        staged.mark_gone()
        if old:
            old.mark_gone()

    async def claim(self, log: Log) -> None:
        assert isinstance(log, PostgresLog)
        await self.db.fetch(SQL.claim, scope=log.scope, sid=log.sid, replica=self.db.runner_hash)

    async def maybe_loose(self, count: int) -> list[str]:
        return [row["name"] for row in await self.db.fetch(SQL.maybe_loose, fewest=FEWEST_LOOSE_FRAMES, count=count)]

    async def is_loose(self, log: Log) -> bool:
        assert isinstance(log, PostgresLog)
        return bool(await self.db.value(SQL.is_loose, sid=log.sid, fewest=FEWEST_LOOSE_FRAMES))

    @asynccontextmanager
    async def compacting(self, log: Log, end: Position) -> AsyncIterator[Switch]:
        async def nothing_to_switch() -> Position:
            return end

        assert isinstance(log, PostgresLog)
        await merge_frames(self.db, log, end.seq)
        yield nothing_to_switch

    async def usage(self, scope: str, largest: int) -> Usage:
        (totals,) = await self.db.fetch(SQL.usage, scope=scope)
        rows = await self.db.fetch(SQL.largest, scope=scope, count=largest)
        return Usage(**totals, largest=[(row["name"], row["size"]) for row in rows])

    def log_of(self, row: Mapping[str, Any]) -> PostgresLog:
        """The one object for the present log in this row of `sessions`, brought up to date with the row."""
        log = self.in_use.get(row["sid"])
        if log is None:
            log = self.in_use[row["sid"]] = PostgresLog(self.db, row, self._changed)
        log.advance(row["seq"], row["size"])
        return log

    async def move(self, sid: int, old_state: str, new_state: str, **values: object) -> bool:
        """False if the log was not in the old state, if its name is taken, or if the replaced log has moved on."""
        values = dict.fromkeys(["deleted_at", "replaced", "replaced_seq", "at_seq"]) | values
        states = {"old_state": old_state, "new_state": new_state}
        return bool(await self.db.value(SQL.move, sid=sid, replica=self.db.runner_hash, **states, **values))

    async def _logs_in(self, scope: str, states: list[str]) -> list[PostgresLog]:
        rows = await self.db.fetch(SQL.logs_of_owner, scope=scope, states=states)
        return [PostgresLog(self.db, row, lambda log: None) for row in rows]

    async def _forget_lost_logs(self, fetch: Fetch) -> bool:
        """A standby that was promoted may lack the latest commits, and other replicas may have written in their place.

        Each log that lost any is treated as replaced, so that whatever was folded from it is folded again.
        """
        if not (logs := dict(self.in_use)):
            return False
        columns = zip(*(log.seen() for log in logs.values()), strict=True)
        names = "sids", "headers", "seqs", "frame_seqs", "checksums"
        lost = await fetch(SQL.lost, **dict(zip(names, columns, strict=True)))
        for row in lost:
            logs[row["sid"]].mark_gone()
        return bool(lost)

    def _changed(self, log: PostgresLog) -> None:
        # A log keeps its sid through the trash, and needs a new object if it is restored.
        if log.gone and self.in_use.get(log.sid) is log:
            del self.in_use[log.sid]
        self.on_change(log)

    async def _insert(self, header: Header, batch: NewBatch, state: str) -> dict[str, Any] | None:
        name, seq = header.name, batch.events[-1].seq if batch.events else -1
        row: dict[str, Any] = {"name": name, "scope": scope_of_name(name), "session_id": header.id.encode()}
        row |= {"state": state, "header": header.line().rstrip(), "seq": seq, "deleted_at": None}
        row["frames"] = await frames_of(batch)
        commits = [new_commit(state, -1, batch, row["frames"])]
        made = await self.db.fetch(SQL.create, commits=commits, replica=self.db.runner_hash, **row)
        return row | dict(made[0]) if made else None


class PostgresTrash(Trash):
    """A deleted log keeps its row, which holds its listing already."""

    def __init__(self, store: PostgresStore) -> None:
        self._store, self._db = store, store.db

    async def put(self, log: Log, deleted_at: int, listing: bytes, *, at_seq: int | None = None) -> None:
        assert isinstance(log, PostgresLog)
        values = {"scope": log.scope, "deleted_at": deleted_at, "at_seq": at_seq}
        moved = not log.gone and await self._store.move(log.sid, log.state, "trashed", **values)
        if not moved and at_seq is not None:
            raise Conflict("another replica changed that session just now")
        log.mark_gone()
        if not moved:
            raise log.gone_error()

    async def page(self, scope: str, before: tuple[int, str] | None, count: int) -> list[Trashed]:
        deleted_at, name = before or (MAX_INT, "")
        rows = await self._db.fetch(SQL.trash_page, scope=scope, deleted_at=deleted_at, name=name, count=count)
        return [Trashed(row["deleted_at"], row["name"], row["size"], row["listing"]) for row in rows]

    async def ids(self, scope: str, prefix: str, count: int) -> list[str]:
        return await self._store.ids(scope, prefix, count, "trashed")

    async def find(self, name: str, deleted_at: int) -> PostgresLog | None:
        rows = await self._db.fetch(SQL.find_trashed, scope=scope_of_name(name), name=name, deleted_at=deleted_at)
        return PostgresLog(self._db, rows[0], lambda log: None) if rows else None

    async def deletion_times(self, name: str) -> list[int]:
        return list(await self._sids(name))

    async def restore(self, name: str, deleted_at: int) -> None:
        sid = (await self._sids(name)).get(deleted_at)
        if not (sid and await self._store.move(sid, "trashed", "present", scope=scope_of_name(name))):
            raise Conflict("the id came into use, or the session left the trash, just now")
        if log := await self._store.find(name):
            self._store.on_change(log)

    async def replace(self, old: Log, staged: Log, listing: bytes) -> None:
        assert isinstance(old, PostgresLog) and isinstance(staged, PostgresLog)
        values = {"replaced": old.sid, "seq": old.seq, "deleted_at": old.deleted_at, "replica": self._db.runner_hash}
        if not await self._db.value(SQL.replace_trashed, scope=old.scope, sid=staged.sid, **values):
            raise Conflict("the session left the trash just now")
        staged.mark_gone()

    async def purge(self, name: str, *, keep_present: bool, deleted_before: int = MAX_INT) -> None:
        values = {"name": name, "scope": scope_of_name(name), "replica": self._db.runner_hash}
        (purged,) = await self._db.fetch(SQL.purge, keep_present=keep_present, deleted_before=deleted_before, **values)
        if log := self._store.in_use.get(purged["present"]):
            log.mark_gone()

    async def _sids(self, name: str) -> dict[int, int]:
        rows = await self._db.fetch(SQL.trashed, scope=scope_of_name(name), name=name)
        return {row["deleted_at"]: row["sid"] for row in rows}


class PostgresOriginal(Original):
    log: PostgresLog

    def __init__(self, db: Database, log: PostgresLog) -> None:
        self._db, self.log, self.where = db, log, f"sessiongate.frames, sid {log.sid}"

    async def raw(self) -> AsyncGenerator[bytes, None]:
        after = -1
        while rows := await self.log.fetch_frames(after, 256):
            after = rows[-1]["last_seq"]
            yield b"".join(row["frame"] for row in rows)

    async def remove(self) -> None:
        await self._db.fetch(SQL.drop_original, scope=self.log.scope, sid=self.log.sid)


class PostgresRedactionMarks(RedactionMarks):
    def __init__(self, db: Database) -> None:
        self._db = db

    async def add(self, name: str) -> None:
        await self._db.fetch(SQL.add_redaction, name=name)

    async def remove(self, names: Collection[str]) -> None:
        await self._db.fetch(SQL.remove_redactions, names=list(names))

    async def all(self) -> set[str]:
        return {row["name"] for row in await self._db.fetch(SQL.redactions)}


class PostgresReceipts(Receipts):
    def __init__(self, db: Database) -> None:
        self._db = db

    async def has(self, receipt: str) -> bool:
        return bool(await self._db.value(SQL.has_receipt, receipt=receipt))

    async def add(self, receipts: Collection[str]) -> None:
        await self._db.fetch(SQL.add_receipts, receipts=list(receipts))

    async def all(self) -> set[str]:
        return {row["digest"] for row in await self._db.fetch(SQL.receipts)}

    async def of_owner(self, scope: str) -> set[str]:
        rows = await self._db.fetch(SQL.receipts_of_owner, scope=scope)
        return {row["digest"] for row in rows if scope_of_name(row["digest"]) == scope}
