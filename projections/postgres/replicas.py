"""Statements by which replicas learn of each other, and of each other's changes to the list."""

from collections.abc import Collection

from persistence.postgres import Database
from projections.postgres.rows import key_of
from projections.postgres.sessions import Head

CHANNEL = "sessiongate"
DEAD_AFTER_SECONDS = 10


class Replicas:
    def __init__(self, db: Database, runner: str) -> None:
        self._db, self._runner = db, runner
        self._seen: str | None = None  # the snapshot in which `changes` was last read

    async def beat(self) -> set[str]:
        """Say that we are alive. Returns the runners that have left, or have been silent while the database was up."""
        rows = await self._db.fetch(
            "WITH beat AS (INSERT INTO replicas VALUES ($1, now()) ON CONFLICT (runner) DO UPDATE SET seen_at = now())"
            " SELECT runner FROM replicas WHERE runner <> $1 AND (seen_at = '-infinity'"
            " OR greatest(seen_at, pg_postmaster_start_time()) < now() - make_interval(secs => $2))",
            *(self._runner, DEAD_AFTER_SECONDS),
        )
        return {runner for (runner,) in rows}

    async def leave(self) -> None:
        await self._db.fetch("UPDATE replicas SET seen_at = '-infinity' WHERE runner = $1", self._runner)

    async def orphans(self, dead: Collection[str]) -> list[Head]:
        """The sessions whose open turn one of these was running."""
        query = "SELECT sid, name, seq, size, listing FROM sessions WHERE runner = ANY ($1) AND state = 'present'"
        return list(map(Head.of, await self._db.fetch(query, [key_of(runner) for runner in dead])))

    async def notify(self, payload: str) -> None:
        # Never part of a commit: NOTIFY takes a lock that would put all commits of all sessions in one queue.
        await self._db.fetch(
            "SELECT pg_notify($1, $2), set_config('synchronous_commit', 'off', true)", CHANNEL, payload
        )

    async def list_changes(self, scopes: Collection[str]) -> list[tuple[str, str, Head | None]]:
        """What other replicas changed since the last call: each name, its session id, and its head if it is there.

        Comparing snapshots misses nothing, in whatever order transactions commit.
        """
        rows = await self._db.fetch(
            "SELECT s.sid, c.name, s.seq, s.size, s.listing, c.session_id, now.snapshot"
            " FROM (SELECT pg_current_snapshot()::text AS snapshot) now LEFT JOIN ("
            " SELECT DISTINCT name, session_id FROM changes WHERE xid >= pg_snapshot_xmin($1::text::pg_snapshot)"
            " AND NOT pg_visible_in_snapshot(xid, $1::text::pg_snapshot) AND scope = ANY ($2) AND replica <> $3"
            ") c ON true LEFT JOIN sessions s ON s.name = c.name AND s.state = 'present'",
            *(self._seen, list(scopes), key_of(self._runner)),
        )
        self._seen = rows[0][6]
        return [(row[1], row[5].decode(), Head.of(row) if row[0] else None) for row in rows if row[1]]

    async def tidy(self, dead: Collection[str]) -> None:
        """Remove what no replica can need any more."""
        await self._db.fetch("DELETE FROM changes WHERE made_at < now() - interval '10 minutes'")
        await self._db.fetch(
            "DELETE FROM replicas r USING unnest($1::text[], $2::text[]) dead (runner, key)"
            " WHERE r.runner = dead.runner AND NOT EXISTS (SELECT FROM sessions WHERE runner = dead.key)",
            *(list(dead), [key_of(runner) for runner in dead]),
        )
        await self._db.fetch(
            "SELECT drop_logs(array_agg(sid)) FROM sessions"
            " WHERE state <> 'present' AND state = 'staged' AND made_at < now() - interval '1 day'"
        )
