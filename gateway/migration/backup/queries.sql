-- name: hold
-- The snapshot lasts for the whole backup, and sits idle while a large copy is checked.
SET LOCAL idle_in_transaction_session_timeout = 0;

-- name: place
-- Neither a failover nor a new host name changes these.
SELECT datname, oid FROM pg_database WHERE datname = current_database();

-- name: logs
SELECT sid, name, state, seq, size, header, deleted_at, CASE WHEN state = 'trashed' THEN listing END AS listing,
    (extract(epoch FROM made_at) * 1000)::bigint AS made_at
FROM sessions WHERE state <> 'staged';

-- name: ending
SELECT substring(frame FROM length(frame) - :count::integer + 1) FROM frames WHERE sid = :sid AND last_seq = :seq;

-- name: has_table
-- A source keeps the schema that it has, which may be from an earlier release.
SELECT FROM pg_class WHERE oid = to_regclass(:name::text);

-- name: attachments
SELECT id, scope, digest, size, used, (extract(epoch FROM kept_until) * 1000)::bigint AS kept_until
FROM blobs WHERE digest IS NOT NULL;

-- name: pieces
SELECT start, bytes FROM blob_pieces WHERE blob = :id AND start > :after ORDER BY start LIMIT :count;
