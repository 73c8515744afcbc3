-- How the cache is read, and how rows are set aside. Each query of a page costs what it returns.
-- The tables are in schema.sql.

-- name: epoch
SELECT epoch FROM meta WHERE version = :version;

-- name: commits
SELECT coalesce(max(commits), 0) FROM meta;

-- name: listings
SELECT name, progress, listing, checksum FROM sessions WHERE state = 'current';

-- name: other_names
SELECT DISTINCT name FROM sessions WHERE state <> 'current';

-- name: session
SELECT sid, progress FROM sessions WHERE name = :name AND state = 'current';

-- name: checkpoint
SELECT progress, states FROM sessions WHERE name = :name AND state = 'current';

-- name: current_and_earlier
SELECT sid, state, progress, listing FROM sessions WHERE name = :name AND state IN ('current', 'earlier');

-- name: first_missing
-- The seq of the first message in the earlier rows that the current ones do not have.
SELECT min(seq) FROM messages AS old WHERE sid = :earlier AND NOT EXISTS (
    SELECT 1 FROM messages
    WHERE sid = :sid AND message_id = old.message_id AND version = old.version AND seq = old.seq AND body = old.body
);

-- name: copy_session
INSERT INTO sessions (name, state, progress, listing, states, checksum)
SELECT name, 'earlier', progress, listing, '', checksum FROM sessions WHERE sid = :sid;

-- name: copy_messages
INSERT INTO messages (sid, message_id, version, place, seq, until, deltas, size, body)
SELECT :copy, message_id, version, place, seq, until, deltas, size, body FROM messages WHERE sid = :sid;

-- name: copy_replacements
INSERT INTO replacements SELECT :copy, seq, deltas, first_place FROM replacements WHERE sid = :sid;

-- name: copy_context
INSERT INTO context (sid, message_id, size, body)
SELECT :copy, message_id, size, body FROM context WHERE sid = :sid ORDER BY id;

-- name: copy_ops
INSERT INTO ops SELECT :copy, number, op FROM ops WHERE sid = :sid;

-- name: ops
SELECT op FROM ops WHERE sid = :sid ORDER BY number;

-- name: waypoint
SELECT offset, seq, crc FROM waypoints WHERE sid = :sid AND seq < :seq ORDER BY seq DESC LIMIT 1;

-- name: sources
-- SQLite has no arrays, so the caller fills in one mark for each id.
SELECT message_id, seq, place FROM messages INDEXED BY messages_by_id
WHERE sid = ?1 AND seq <= ?2 AND (until IS NULL OR until > ?2) AND message_id IN ({marks});

-- name: last_versions
-- With max(), SQLite takes the other columns from the row that has the highest version.
SELECT message_id, until, id, place, version - deltas + coalesce((
    SELECT deltas FROM replacements WHERE sid = ?1 AND seq < coalesce(until, ?2) ORDER BY seq DESC LIMIT 1
), 0), seq, size FROM (
    SELECT message_id, until, id, place, max(version) AS version, deltas, seq, size
    FROM messages INDEXED BY messages_by_id WHERE sid = ?1 AND message_id IN ({marks}) GROUP BY message_id
);

-- name: bodies
SELECT id, body, message_id FROM messages WHERE id IN ({marks});

-- name: last_replacement
SELECT seq, deltas, first_place FROM replacements WHERE sid = :sid AND seq <= :seq ORDER BY seq DESC LIMIT 1;

-- name: rows
-- past_rows goes in the gap only if a row has ended since :seq, so old edits do not slow a read of the present.
SELECT id, place, version - deltas + :deltas, max(seq, :replaced_at), size
FROM messages INDEXED BY messages_current
WHERE sid = :sid AND place BETWEEN :low AND :high AND seq <= :seq AND until IS NULL
{past_rows}
ORDER BY place {direction} LIMIT :count;

-- name: past_rows
UNION ALL SELECT id, place, version - deltas + :deltas, max(seq, :replaced_at), size
FROM messages INDEXED BY messages_past
WHERE sid = :sid AND place BETWEEN :low AND :high AND seq <= :seq AND until > :seq

-- name: versions
-- Each row gives its own version, and one more for each delta that kept it.
WITH some_rows AS (
    SELECT id, place, version, seq, until, deltas, size FROM messages
    WHERE sid = :sid AND message_id = :message_id AND version >= (
        SELECT coalesce(max(version), 0) FROM messages
        WHERE sid = :sid AND message_id = :message_id AND version <= :after
    ) ORDER BY version LIMIT :count + 1
)
SELECT id, place, version, seq, size FROM (
    SELECT id, place, version, seq, size FROM some_rows
    UNION ALL
    SELECT id, place, version - m.deltas + r.deltas, r.seq, size FROM some_rows m JOIN replacements r
    ON r.sid = :sid AND r.seq > m.seq AND r.seq < coalesce(until, 9223372036854775807)
) versions WHERE version > :after ORDER BY version LIMIT :count;

-- name: replaced_context
SELECT id, size FROM context WHERE sid = :sid ORDER BY id;

-- name: context_bodies
SELECT body, message_id FROM context WHERE id IN ({marks}) ORDER BY id;

-- name: following_context
SELECT id, size FROM messages AS m INDEXED BY messages_current
WHERE sid = :sid AND until IS NULL AND place >= :start
    AND NOT EXISTS (SELECT 1 FROM context WHERE sid = :sid AND message_id = m.message_id)
ORDER BY place;

-- name: sessions_with_facet
SELECT sid FROM facets WHERE facet = :facet LIMIT :count;

-- name: search
-- Small bodies come along, which saves a second query. The joins are outer ones so that a lost row is noticed.
SELECT words.rowid, name, progress, messages.id, size, message_id, CASE WHEN size <= 4096 THEN body END
FROM words LEFT JOIN messages ON doc = words.rowid LEFT JOIN sessions USING (sid)
WHERE words MATCH ? AND words.rowid < ? AND until IS NULL AND state IS NOT 'dropped' {has_facets}
ORDER BY words.rowid DESC LIMIT ?;

-- name: has_facet
AND (name IS NULL OR EXISTS (SELECT 1 FROM facets WHERE sid = messages.sid AND facet = ?))
