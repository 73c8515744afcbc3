-- Each query that writes is one statement, so a replica that freezes never holds a lock.
-- The functions store_commits, move_log and drop_logs are defined in the migrations.

-- name: identify
-- A pooler makes up the process id that a connection is given at start-up, so the real one has to be asked for.
SELECT pg_backend_pid(), CASE WHEN NOT pg_is_in_recovery() THEN pg_postmaster_start_time() END;

-- name: configure
SET search_path = sessiongate;
SET synchronous_commit = on;
SET jit = off;
-- Writes are single statements, so only a read or a migration can be frozen inside a transaction.
SET idle_in_transaction_session_timeout = '20s';
-- A process that is sending an answer counts as being at work, so the server must end it if nothing gets through.
SET tcp_user_timeout = '20s';

-- name: end_abandoned_statements
SET client_connection_check_interval = '1s';

-- name: at_work
SELECT pid, wait_event, query_start FROM pg_stat_activity
WHERE datname = current_database() AND wait_event IS DISTINCT FROM 'ClientRead';

-- name: find
-- A frame ends with the checksum of its text.
SELECT sid, name, session_id, state, seq, size, header, deleted_at, (
    SELECT substring(frame FROM length(frame) - 3) FROM frames WHERE sid = sessions.sid AND last_seq = seq
) AS checksum
FROM sessions WHERE name = :name AND state = 'present';

-- name: lost
-- Those of these logs that no longer hold what we saw. A server that lost a log may have given its sid to another.
-- This runs on the watch's connection, which has no search path.
SELECT seen.sid FROM unnest(
    :sids::bigint[], :headers::bytea[], :seqs::bigint[], :frame_seqs::bigint[], :checksums::bytea[]
) seen (sid, header, seq, frame_seq, checksum)
WHERE NOT EXISTS (
    SELECT FROM sessiongate.sessions s WHERE s.sid = seen.sid AND s.header = seen.header AND s.seq >= seen.seq
) OR seen.checksum IS NOT NULL AND seen.checksum IS DISTINCT FROM (
    SELECT substring(frame FROM length(frame) - 3) FROM sessiongate.frames WHERE sid = seen.sid AND last_seq = frame_seq
) AND frame_seq > (SELECT compacted FROM sessiongate.sessions WHERE sid = seen.sid);  -- Compaction changes checksums.

-- name: confirm
-- Locking a row is the smallest write whose commit waits for the standby, which then has all earlier commits too.
SELECT sid FROM sessions WHERE sid = :sid FOR KEY SHARE;

-- name: logs
-- One statement, so that a session which is deleted or restored meanwhile is seen exactly once.
SELECT sid, name, session_id, state, seq, size, header, deleted_at FROM sessions
WHERE state IN ('present', 'trashed') ORDER BY sid;

-- name: ids
-- The condition on '' is redundant, but PostgreSQL needs it to see that the index by id applies.
SELECT DISTINCT session_id FROM sessions
WHERE scope = :scope AND state = :state AND session_id > '' AND session_id >= :start AND session_id < :end
ORDER BY session_id LIMIT :count;

-- name: head
SELECT seq, size FROM sessions WHERE sid = :sid AND state = :state;

-- name: create
WITH made AS (
    INSERT INTO sessions (name, scope, session_id, header, state) VALUES (:name, :scope, :session_id, :header, :state)
    ON CONFLICT DO NOTHING RETURNING sid
)
SELECT sid, new_size AS size FROM made, store_commits(ARRAY[sid], :commits, :replica, true);

-- name: append
SELECT * FROM store_commits(:sids, :commits, :replica, :wait);

-- name: claim
-- Makes the appends of other replicas lose for a quarter of a second, or until ours is in.
UPDATE sessions SET claimed_by = :replica, claimed_until = now() + interval '250 ms'
WHERE sid = :sid AND (claimed_by IS NULL OR claimed_by = :replica OR claimed_until < now())
RETURNING true;

-- name: frames
-- The first frame after a seq, and more while they fit the budget.
SELECT last_seq, frame FROM (
    SELECT last_seq, frame, sum(text_size) OVER (ORDER BY last_seq ROWS UNBOUNDED PRECEDING) - text_size AS ahead
    FROM frames WHERE sid = :sid AND last_seq > :after ORDER BY last_seq LIMIT :count
) next
WHERE ahead < :budget::bigint ORDER BY last_seq;

-- name: frames_holding
-- The frames that hold these seqs: the first, and more while they fit the budget.
SELECT last_seq, frame FROM (
    SELECT last_seq, frame, sum(text_size) OVER (ORDER BY last_seq ROWS UNBOUNDED PRECEDING) - text_size AS ahead
    FROM frames WHERE sid = :sid AND last_seq = ANY (ARRAY(
        SELECT (SELECT min(last_seq) FROM frames WHERE sid = :sid AND last_seq >= wanted)
        FROM unnest(:seqs::bigint[]) wanted
    ))
) holding
WHERE ahead < :budget::bigint ORDER BY last_seq;

-- name: maybe_loose
SELECT name FROM sessions WHERE state = 'present' AND seq - compacted >= :fewest ORDER BY sid DESC LIMIT :count;

-- name: is_loose
SELECT true FROM frames WHERE sid = :sid AND last_seq > (SELECT compacted FROM sessions WHERE sid = :sid)
OFFSET :fewest LIMIT 1;

-- name: compacted
SELECT compacted FROM sessions WHERE sid = :sid;

-- name: merge_frames
-- Puts one frame in place of all those after a seq and through its last. Returns the log's size, unless it lost a race.
-- A single frame that would not shrink is left as it is.
WITH old AS (
    SELECT count(*) AS frames, sum(length(frame)) AS size FROM frames
    WHERE sid = :sid AND last_seq > :after AND last_seq <= :last_seq
), merge AS (
    SELECT size - length(:frame::bytea) AS saved FROM old WHERE frames > 1 OR size * 0.95 > length(:frame::bytea)
), won AS (
    UPDATE sessions SET compacted = :last_seq, size = size - coalesce((SELECT saved FROM merge), 0)
    WHERE sid = :sid AND compacted = :after AND state = 'present' RETURNING size
), removed AS (
    DELETE FROM frames USING won, merge WHERE sid = :sid AND last_seq > :after AND last_seq < :last_seq
), replaced AS (
    UPDATE frames SET text_size = :text_size, frame = :frame::bytea FROM won, merge
    WHERE sid = :sid AND last_seq = :last_seq
)
SELECT size FROM won;

-- name: keep_original
-- The lock waits for a purge on another replica, after which there is nothing to copy.
WITH copy AS (
    INSERT INTO sessions (name, scope, session_id, header, state, seq, size)
    SELECT name, scope, session_id, header, 'aside', seq, size FROM sessions WHERE sid = :sid FOR KEY SHARE
    RETURNING sid
), copied AS (
    INSERT INTO frames SELECT copy.sid, last_seq, text_size, frame FROM copy, frames WHERE frames.sid = :sid
)
SELECT sid FROM copy;

-- name: move
-- Given a seq, the log moves only if it still ends there. The lock keeps an append from slipping in after that check.
SELECT move_log(:sid, :old_state, :new_state, :deleted_at, :replaced, :replaced_seq, :replica)
WHERE :at_seq::bigint IS NULL OR EXISTS (SELECT FROM sessions WHERE sid = :sid AND seq = :at_seq FOR UPDATE);

-- name: discard
-- The lock makes this wait for a move whose answer was lost, so a log that did get published is left alone.
SELECT drop_logs(ARRAY(SELECT sid FROM sessions WHERE sid = :sid AND state = 'staged' FOR UPDATE));

-- name: trash_page
SELECT deleted_at, name, size, listing FROM sessions
WHERE deleted_at IS NOT NULL AND scope = :scope AND (deleted_at, name COLLATE "C") < (:deleted_at, :name)
ORDER BY deleted_at DESC, name COLLATE "C" DESC LIMIT :count;

-- name: trashed
-- The condition on 'present' is redundant, but PostgreSQL needs it to see that the index by name applies.
SELECT sid, deleted_at FROM sessions
WHERE scope = :scope AND state <> 'present' AND state = 'trashed' AND name = :name ORDER BY deleted_at DESC;

-- name: find_trashed
SELECT sid, name, session_id, state, seq, size, header, deleted_at FROM sessions
WHERE scope = :scope AND deleted_at = :deleted_at AND name COLLATE "C" = :name;

-- name: purge
-- The lock waits for a restore on another replica, so that the log is judged by its new state.
-- An original or a staged copy goes with a deleted log if it is older than the deletion. A lower sid shows that too,
-- even if the clocks of the replica and the database disagree.
WITH named AS (
    SELECT sid, state, session_id, made_at, deleted_at FROM sessions WHERE sid = ANY (ARRAY(
        SELECT sid FROM sessions WHERE name = :name AND state = 'present'
        UNION ALL
        SELECT sid FROM sessions
        WHERE scope = :scope AND state <> 'present' AND state IN ('staged', 'trashed', 'aside') AND name = :name
    )) ORDER BY sid FOR UPDATE
), doomed AS (
    SELECT * FROM named
    WHERE NOT :keep_present OR deleted_at < :deleted_before
        OR NOT EXISTS (SELECT FROM named WHERE state = 'present' OR deleted_at >= :deleted_before)
        OR state IN ('staged', 'aside') AND EXISTS (
            SELECT FROM named deleted WHERE deleted.deleted_at < :deleted_before
                AND (named.sid < deleted.sid OR extract(epoch FROM named.made_at) * 1000 < deleted.deleted_at)
        )
), announced AS (
    INSERT INTO changes (replica, scope, name, session_id)
    SELECT :replica, :scope, :name, session_id FROM doomed WHERE state = 'present'
)
SELECT drop_logs(array_agg(sid)), max(sid) FILTER (WHERE state = 'present') AS present FROM doomed;

-- name: usage
SELECT
    count(*) FILTER (WHERE state = 'present') AS sessions,
    coalesce(sum(size) FILTER (WHERE state = 'present'), 0)::bigint AS log_bytes,
    coalesce(sum(size) FILTER (WHERE state = 'trashed'), 0)::bigint AS trash_bytes,
    coalesce(sum(size) FILTER (WHERE state = 'aside'), 0)::bigint AS aside_bytes
FROM sessions WHERE scope = :scope;

-- name: largest
SELECT name, size FROM sessions WHERE state = 'present' AND scope = :scope ORDER BY size DESC LIMIT :count;

-- name: has_receipt
SELECT true FROM receipts WHERE digest = :receipt;

-- name: add_receipts
INSERT INTO receipts SELECT unnest(:receipts::text[]) ON CONFLICT DO NOTHING;

-- name: receipts
SELECT digest FROM receipts;

-- name: receipts_of_owner
SELECT digest FROM receipts WHERE digest COLLATE "C" BETWEEN :scope AND :scope || '~';

-- name: add_blob_piece
WITH begun AS (
    INSERT INTO blobs (id, scope, kept_until) VALUES (:id, :scope, now() + :seconds::integer * interval '1 second')
    ON CONFLICT DO NOTHING
)
INSERT INTO blob_pieces VALUES (:id, :start, :bytes);

-- name: publish_blob
SELECT publish_blob(:scope, :id, :digest, :size, :seconds) AS id;

-- name: hide_unused_blobs
SELECT hide_unused_blobs(:scope, :digests) AS id;

-- name: delete_hidden_blob
-- A blob that did get published, though the answer was lost, is left alone.
DELETE FROM blobs WHERE id = :id AND digest IS NULL;

-- name: blob_size
SELECT size FROM blobs WHERE scope = :scope AND digest = :digest;

-- name: blob_piece
-- The rest of the piece that holds a byte. A piece is found by digest, as an upload may replace the blob at any time.
SELECT size, (
    SELECT substring(bytes FROM least(:start::bigint - start, length(bytes))::integer + 1 FOR :count::integer)
    FROM blob_pieces WHERE blob = blobs.id AND start <= :start ORDER BY start DESC LIMIT 1
) AS bytes
FROM blobs WHERE scope = :scope AND digest = :digest;

-- name: hold_blobs
SELECT digest, size FROM hold_blobs(:scope, :name, :digests, :write, :seconds);

-- name: finish_blob_uses
-- This write's rows stand in for those of earlier ones. Skipping rows that are locked rules out a deadlock.
WITH earlier AS (
    DELETE FROM blob_uses WHERE (name, digest, write) IN (
        SELECT name, digest, write FROM blob_uses
        WHERE name = :name AND digest = ANY (:digests) AND write <> :write AND (check_at IS NULL OR check_at <= now())
        FOR UPDATE SKIP LOCKED
    )
), uploads AS (
    UPDATE blobs SET used = true WHERE id IN (
        SELECT id FROM blobs WHERE scope = :scope AND digest = ANY (:digests) AND kept_until > now() AND NOT used
        FOR NO KEY UPDATE SKIP LOCKED
    )
)
UPDATE blob_uses SET check_at = now() WHERE name = :name AND digest = ANY (:digests) AND write = :write;

-- name: abandon_blob_uses
UPDATE blob_uses SET check_at = now() + :seconds::integer * interval '1 second'
WHERE name = :name AND digest = ANY (:digests) AND write = :write;

-- name: doubt_blob_uses
-- Says which of these names have uses, and leaves what a sweep needs if the replica dies before it has checked them.
WITH doubted AS (
    UPDATE blob_uses SET check_at = now() WHERE (name, digest, write) IN (
        SELECT name, digest, write FROM blob_uses WHERE name = ANY (:names) AND check_at IS NULL FOR UPDATE SKIP LOCKED
    )
), uploads AS (
    UPDATE blobs SET kept_until = now() WHERE id IN (
        SELECT id FROM blobs WHERE scope = :scope AND used AND kept_until > now()
            AND digest = ANY (ARRAY(SELECT digest FROM blob_uses WHERE name = ANY (:names)))
        FOR NO KEY UPDATE SKIP LOCKED
    )
)
SELECT DISTINCT name FROM blob_uses WHERE name = ANY (:names);

-- name: finished_blob_uses
SELECT digest, write FROM blob_uses WHERE name = :name AND (check_at <= now() OR check_at IS NULL AND :all);

-- name: settle_blob_uses
WITH checked AS (
    SELECT digest, write, digest = ANY (:unnamed) AS unnamed FROM blob_uses
    WHERE name = :name AND (digest, write) IN (SELECT * FROM unnest(:digests::text[], :writes::uuid[]))
    ORDER BY digest, write FOR UPDATE
), confirmed AS (
    UPDATE blob_uses SET check_at = NULL
    WHERE name = :name AND (digest, write) IN (SELECT digest, write FROM checked WHERE NOT unnamed)
)
DELETE FROM blob_uses WHERE name = :name AND (digest, write) IN (SELECT digest, write FROM checked WHERE unnamed);

-- name: logs_of_name
SELECT sid, seq FROM sessions WHERE name = :name AND state = 'present'
UNION ALL
SELECT sid, seq FROM sessions WHERE scope = :scope AND state <> 'present' AND state <> 'staged' AND name = :name;

-- name: doubted_names
-- An earlier release may also have removed a name's logs.
SELECT name, false AS all FROM blob_uses WHERE check_at <= now()
UNION
SELECT name, true FROM blob_uses uses
WHERE NOT EXISTS (SELECT FROM sessions WHERE name = uses.name AND state <> 'staged');

-- name: unused_blobs
SELECT scope, array_agg(digest) AS digests FROM blobs
WHERE digest IS NOT NULL AND kept_until <= now()
    AND NOT EXISTS (SELECT FROM blob_uses WHERE scope = blobs.scope AND digest = blobs.digest)
GROUP BY scope;

-- name: blobs_without_uses
SELECT digest FROM blobs WHERE scope = :scope AND digest IS NOT NULL
    AND NOT EXISTS (SELECT FROM blob_uses WHERE scope = :scope AND digest = blobs.digest)
ORDER BY digest;

-- name: expire_uploads
UPDATE blobs SET kept_until = now() WHERE scope = :scope AND digest = ANY (:digests);

-- name: abandoned_blobs
SELECT scope, id FROM blobs WHERE digest IS NULL AND kept_until <= now();

-- name: unused_uploads
SELECT scope, digest FROM blobs WHERE digest IS NOT NULL AND kept_until > now() AND NOT used;

-- name: blob_usage
SELECT count(*), coalesce(sum(size), 0)::bigint FROM blobs WHERE scope = :scope AND digest IS NOT NULL;

-- name: logs_of_owner
-- The condition on '' lets the index by id apply, and the sum keeps the planner from walking all sessions in order.
SELECT sid, name, session_id, state, seq, size, header, deleted_at FROM sessions
WHERE scope = :scope AND session_id > '' AND state = ANY (:states::text[]) ORDER BY sid + 0;

-- name: replace_trashed
-- The lock waits for a restore or a purge on another replica, after which there is nothing to replace.
WITH old AS (SELECT sid FROM sessions WHERE sid = :replaced AND deleted_at = :deleted_at AND seq = :seq FOR UPDATE)
SELECT true, drop_logs(ARRAY[sid]) FROM old WHERE move_log(:sid, 'staged', 'trashed', :deleted_at, NULL, NULL, :replica);

-- name: drop_original
SELECT drop_logs(ARRAY(SELECT sid FROM sessions WHERE sid = :sid AND state IN ('aside', 'staged') FOR UPDATE));

-- name: add_redaction
INSERT INTO redactions VALUES (:name) ON CONFLICT DO NOTHING;

-- name: remove_redactions
DELETE FROM redactions WHERE name = ANY (:names::text[]);

-- name: redactions
SELECT name FROM redactions;

-- name: scopes
-- Each step is one look-up in each index, so this costs nothing for the owners that it leaves out.
-- Here and below, the condition on '' is redundant, but PostgreSQL needs it to see that the index by id applies.
WITH RECURSIVE found (scope, number) AS (
    SELECT :after::text, 0
    UNION ALL
    SELECT least(
        (SELECT min(scope) FROM sessions WHERE scope > found.scope AND session_id > ''),
        (SELECT min(scope) FROM blobs WHERE scope > found.scope)
    ), number + 1 FROM found WHERE scope IS NOT NULL AND number < :count
)
SELECT scope FROM found WHERE number > 0 AND scope IS NOT NULL ORDER BY number;

-- name: holdings
-- The first column also counts what is half stored. The last seven are those of `Holdings`.
SELECT logs.rows + files.rows, (SELECT header FROM sessions WHERE sid = first_sid),
    present, trashed, log_bytes, trash_bytes, aside_bytes, attachments, attachment_bytes
FROM (
    SELECT count(*) AS rows, min(sid) AS first_sid,
        count(*) FILTER (WHERE state = 'present') AS present,
        count(*) FILTER (WHERE state = 'trashed') AS trashed,
        coalesce(sum(size) FILTER (WHERE state = 'present'), 0)::bigint AS log_bytes,
        coalesce(sum(size) FILTER (WHERE state = 'trashed'), 0)::bigint AS trash_bytes,
        coalesce(sum(size) FILTER (WHERE state = 'aside'), 0)::bigint AS aside_bytes
    FROM (SELECT sid, state, size FROM sessions WHERE scope = :scope AND session_id > '' OFFSET 0) own
) logs, (
    SELECT count(*) AS rows, count(digest) AS attachments,
        coalesce(sum(size) FILTER (WHERE digest IS NOT NULL), 0)::bigint AS attachment_bytes
    FROM blobs WHERE scope = :scope
) files;

-- name: headers_of_owner
SELECT sid, header FROM (SELECT sid, header FROM sessions WHERE scope = :scope AND session_id > '' OFFSET 0) own
WHERE sid > :after ORDER BY sid LIMIT :count;

-- name: names_of_owner
SELECT DISTINCT name FROM sessions WHERE scope = :scope AND session_id > '' AND state <> 'staged';

-- name: digests_of_owner
SELECT digest FROM blobs WHERE scope = :scope AND digest IS NOT NULL;

-- name: stored_under
SELECT sid, state, seq, header, deleted_at, listing, extract(epoch FROM made_at)::bigint AS made_at
FROM sessions WHERE sid = ANY (ARRAY(
    SELECT sid FROM sessions WHERE name = :name AND state = 'present'
    UNION ALL
    SELECT sid FROM sessions
    WHERE scope = :scope AND state <> 'present' AND state IN ('trashed', 'aside') AND name = :name
)) ORDER BY sid;

-- name: sizes_of_owner
SELECT sid, size FROM sessions WHERE scope = :scope AND session_id > '' ORDER BY sid;

-- name: erase_logs
-- Returns the rows as they were. A change with an empty name is to the owner's trash.
WITH doomed AS MATERIALIZED (
    SELECT sid, name, session_id, state, seq, size, header, deleted_at FROM sessions
    WHERE sid = ANY (:sids::bigint[]) AND scope || '' = :scope ORDER BY sid FOR UPDATE
), announced AS (
    INSERT INTO changes (replica, scope, name, session_id)
    SELECT :replica, :scope, name, session_id FROM doomed WHERE state = 'present'
    UNION SELECT :replica, :scope, '', '' FROM doomed WHERE state = 'trashed'
), dropped AS MATERIALIZED (
    SELECT drop_logs(array_agg(sid)) FROM doomed
)
SELECT doomed.* FROM doomed, dropped;

-- name: erase_blobs
DELETE FROM blobs WHERE id = ANY (ARRAY(SELECT id FROM blobs WHERE scope = :scope LIMIT :count)) RETURNING id;

-- name: has_unread_changes
SELECT EXISTS (SELECT FROM replicas WHERE runner <> :replica AND seen_at > now() - interval '10 seconds')
    AND EXISTS (SELECT FROM changes WHERE scope = :scope);

-- name: erase_rest
-- The index's rows for a whole owner go only if no session was made meanwhile, which would still need them.
WITH nobody AS (
    SELECT WHERE NOT EXISTS (SELECT FROM sessions WHERE scope = :scope AND session_id > '')
), uses AS (
    DELETE FROM blob_uses USING nobody WHERE scope = :scope
), dropped AS (
    DELETE FROM segments USING nobody WHERE scope = :scope RETURNING id
), pages AS (
    DELETE FROM segment_pages WHERE segment = ANY (ARRAY(SELECT id FROM dropped))
), queue AS (
    DELETE FROM search_queue USING nobody WHERE scope = :scope
), claims AS (
    DELETE FROM segment_claims WHERE scope = :scope
), counts AS (
    DELETE FROM workspace_counts USING nobody WHERE scope = :scope
), imports AS (
    DELETE FROM receipts WHERE digest BETWEEN :scope AND :scope || '~'
)
DELETE FROM changes WHERE scope = :scope;

-- name: oldest_run_by
-- OFFSET keeps the planner from walking all sessions in order of their age.
SELECT sid, name, session_id, state, seq, size, header, deleted_at, listing, active_at
FROM sessions WHERE sid = ANY (ARRAY(
    SELECT sid FROM (SELECT sid, age, state FROM sessions WHERE runner = :runner OFFSET 0) running
    WHERE state = 'present' ORDER BY age DESC, sid LIMIT :count
)) ORDER BY age DESC, sid;
