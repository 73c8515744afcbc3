"""PostgreSQL as one end of a migration."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import asyncpg

from gateway.backends.postgres.copying import download, stage
from gateway.data_folder import CannotServe
from gateway.migration.logs import Place, verify
from persistence.errors import Conflict, Gone, SessionError
from persistence.postgres import Database
from persistence.schema.events import encode
from persistence.schema.messages import new_id
from projections.folds import BUILT_IN
from projections.postgres.sessions import MIGRATIONS, Head, Sessions
from projections.registry import Registry

_CONNECT_SECONDS = 5


class DatabaseStore:
    def __init__(self, db: Database) -> None:
        self._sessions, self._registry = Sessions(db, f"migrate-{new_id()}"), Registry(BUILT_IN)
        self._sids: dict[Place, int] = {}
        self._fetched: dict[Place, tuple[int, int]] = {}

    async def places(self) -> list[Place]:
        # One statement, so that a session which is deleted or restored meanwhile is seen once.
        rows = await self._sessions.db.fetch(
            "SELECT name, CASE state WHEN 'trashed' THEN deleted_at END, sid FROM sessions"
            " WHERE state <> 'staged' ORDER BY sid"
        )
        self._sids = {Place(name, deleted_at): sid for name, deleted_at, sid in rows}
        return list(self._sids)

    async def fetch(self, place: Place, path: Path) -> bytes:
        head = await self._download(self._sids[place], path)
        self._fetched[place] = head.sid, head.seq
        return encode(head.listing)

    async def put(self, place: Place, path: Path, label: bytes) -> None:
        sid = await stage(self._sessions, self._registry, path)
        try:
            await self._download(sid, read_back := path.with_name("read-back"))
            verify(path, read_back)
        except BaseException:
            with suppress(SessionError):
                await self._sessions.drop(sid)
            raise
        # Not dropped if this raises: the move may have been committed.
        state = "present" if place.deleted_at is None else "trashed"
        if not await self._sessions.move(sid, "staged", state, place.deleted_at, self._fetched.get(place)):
            await self._sessions.drop(sid)
            raise Conflict("the session changed in the target while it was being copied")

    async def receipts(self) -> set[str]:
        return set(await self._sessions.receipts())

    async def add_receipts(self, digests: set[str]) -> None:
        await self._sessions.add_receipts(digests)

    async def check(self) -> None:
        await self._sessions.db.value("SELECT 1")

    async def _download(self, sid: int, path: Path) -> Head:
        if not (head := (await self._sessions.heads([sid])).get(sid)):
            raise Gone("the session was purged or replaced during the migration")
        await download(self._sessions, sid, head.seq, path)
        return head


@asynccontextmanager
async def open_database(url: str, *, source: bool) -> AsyncIterator[DatabaseStore]:
    # Opening makes or upgrades the schema, which must not happen to a source.
    version = await _schema_version(url)
    if source and not version:
        raise CannotServe("the source database has no sessiongate schema")
    if source and version < len(list(MIGRATIONS.glob("*.sql"))):
        raise CannotServe("the source database has an older schema; `serve --database` upgrades it")
    db = Database(url)
    try:
        await db.open(MIGRATIONS)
        yield DatabaseStore(db)
    finally:
        await db.close()


async def _schema_version(url: str) -> int:
    try:
        db = await asyncpg.connect(url, timeout=_CONNECT_SECONDS)
        try:
            return int(await db.fetchval("SELECT coalesce(max(version), 0) FROM sessiongate.migrations"))
        finally:
            await db.close()
    except (asyncpg.UndefinedTableError, asyncpg.InvalidSchemaNameError):
        return 0
    except (ValueError, IndexError, OverflowError):  # Its message may quote a piece of the password.
        raise CannotServe("the database URL is malformed: check its host, port and options") from None
    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise CannotServe(f"cannot use the database: {str(error) or type(error).__name__}") from None
