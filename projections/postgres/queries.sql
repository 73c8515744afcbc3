-- The tables are defined in persistence/postgres/migrations. The index's rows are written by `store_commits`.

-- name: list
-- The index keeps subagents apart from the others, so this merges a page of each kind that is wanted.
SELECT listing, active_at FROM unnest(:kinds::boolean[]) kind, LATERAL (
    SELECT listing, active_at, age, session_id FROM sessions s
    WHERE state = 'present' AND scope = :scope AND subagent = kind AND {conditions}
        AND (age, session_id) > (:age, :session_id) AND age <= :through
    ORDER BY age, session_id LIMIT (SELECT :count::bigint)
) page ORDER BY age, session_id LIMIT :count;

-- name: list_by_facet
-- This walks the sessions of the rarest facet. The planner cannot tell a rare facet from a common one, so it gets no
-- choice. OFFSET fixes the order of the join, and a hidden limit makes it take the index that needs no sort.
SELECT listing, active_at FROM facets f, LATERAL (
    SELECT listing, active_at FROM (SELECT * FROM sessions WHERE sid = f.sid OFFSET 0) s WHERE scope = :scope AND {conditions}
) s
WHERE {archived} AND (age, session_id) > (:age, :session_id) AND age <= :through AND facet = (
    SELECT wanted FROM unnest(:facets::bigint[]) wanted ORDER BY CASE WHEN cardinality(:facets) > 1 THEN (
        SELECT count(*) FROM (SELECT FROM facets WHERE facet = wanted ORDER BY archived LIMIT (SELECT 2000)) some_of_them
    ) END LIMIT 1
)
ORDER BY age, session_id LIMIT (SELECT :count::bigint);

-- name: workspaces
-- This looks up the latest session of each of the owner's workspaces, and no other session.
SELECT s.*, sessions FROM (
    SELECT latest.*, sessions FROM (
        SELECT facet, sum(count)::bigint AS sessions FROM workspace_counts
        WHERE scope = :scope AND archived = :archived GROUP BY facet
    ) counted, LATERAL (
        SELECT sid, age, session_id FROM facets WHERE facet = counted.facet AND archived = :archived
        ORDER BY age, session_id LIMIT 1
    ) latest
    WHERE (age, session_id) > (:age, :session_id) ORDER BY age, session_id LIMIT :count
) page, LATERAL (SELECT listing, active_at FROM sessions WHERE sid = page.sid OFFSET 0) s ORDER BY age, session_id;

-- name: listing
SELECT listing, active_at FROM sessions WHERE name = :name AND state = 'present';

-- name: not_blank
SELECT name FROM sessions WHERE name = ANY (:names::text[]) AND state = 'present' AND NOT blank;

-- name: count
SELECT count(*) FROM sessions WHERE state = 'present' AND scope = :scope;

-- name: names
SELECT name FROM sessions WHERE state = 'present' AND :scope IN (scope, '') ORDER BY name;

-- name: size
SELECT sum(pg_total_relation_size(name))::bigint FROM unnest(ARRAY[
    'facets', 'messages', 'search_queue', 'segments', 'segment_pages', 'context', 'replacements', 'ops', 'usage',
    'branches', 'marks', 'event_types', 'annotations'
]) name;

-- name: checkpoint
SELECT seq, size, states_seq, states FROM sessions WHERE sid = :sid;

-- name: ops
SELECT op FROM ops WHERE sid = :sid AND seq <= :seq ORDER BY number;

-- name: session
SELECT seq, edited, context, deltas, marks_seq, event_rows_seq, lacks_annotations, listing, active_at,
    (SELECT true FROM annotations WHERE sid = :sid ORDER BY message_id LIMIT 1) AS is_annotated
FROM sessions WHERE sid = :sid AND state = 'present';

-- name: sources
SELECT wanted AS message_id, seq, place FROM unnest(:message_ids::bytea[]) wanted, LATERAL (
    SELECT seq, place, until FROM messages WHERE sid = :sid AND message_id = wanted AND seq <= :seq
    ORDER BY version DESC LIMIT 1
) latest
WHERE until IS NULL OR until > :seq;

-- name: last_replacement
SELECT seq, deltas, coalesce(first_place, seq << 24) FROM replacements WHERE sid = :sid AND seq <= :seq
ORDER BY seq DESC LIMIT 1;

-- name: current_rows
(SELECT id, place, version - deltas + :deltas, greatest(seq, :replaced_at), size FROM messages
WHERE sid = :sid AND place BETWEEN :low AND :high AND seq <= :seq AND until IS NULL
ORDER BY place {direction} LIMIT :count)

-- name: and_past_rows
-- This follows current_rows. The two use different indexes, so old edits do not slow a read of the present.
UNION ALL (SELECT id, place, version - deltas + :deltas, greatest(seq, :replaced_at), size FROM messages
WHERE sid = :sid AND place BETWEEN :low AND :high AND seq <= :seq AND until IS NOT NULL AND until > :seq
ORDER BY place {direction} LIMIT :count)
ORDER BY place {direction} LIMIT :count;

-- name: current_prompts
-- This and the next are like the two before.
(SELECT id, place, size, time FROM messages
WHERE sid = :sid AND place BETWEEN :low AND :high AND seq <= :seq AND until IS NULL AND is_prompt
ORDER BY place {direction} LIMIT :count)

-- name: and_past_prompts
UNION ALL (SELECT id, place, size, time FROM messages
WHERE sid = :sid AND place BETWEEN :low AND :high AND seq <= :seq AND until IS NOT NULL AND until > :seq AND is_prompt
ORDER BY place {direction} LIMIT :count)
ORDER BY place {direction} LIMIT :count;

-- name: versions
-- Each row gives its own version, and one more for each delta that kept it.
WITH some_rows AS (
    SELECT id, place, version, seq, until, deltas, size FROM messages
    WHERE sid = :sid AND message_id = :message_id AND version >= (
        SELECT coalesce(max(version), 0) FROM messages
        WHERE sid = :sid AND message_id = :message_id AND version <= :after::bigint
    ) ORDER BY version LIMIT :count::bigint + 1
)
SELECT id, place, version, seq, size FROM (
    SELECT id, place, version, seq, size FROM some_rows
    UNION ALL
    SELECT id, place, version - m.deltas + r.deltas, r.seq, size FROM some_rows m JOIN replacements r
    ON r.sid = :sid AND r.seq > m.seq AND r.seq < coalesce(until, 9223372036854775807)
) versions WHERE version > :after::bigint ORDER BY version LIMIT :count;

-- name: bodies
SELECT id, message_id, packed FROM messages WHERE id = ANY (:ids);

-- name: message_ids
SELECT id, message_id FROM messages WHERE id = ANY (:ids);

-- name: first_place_changed
-- OFFSET keeps the planner from walking all of the session's past rows in order of their places.
SELECT min(place) FROM (SELECT place FROM messages WHERE sid = :sid AND until > :seq AND size > 0 OFFSET 0) ended;

-- name: branches
SELECT b.seq, time, reason, length, first_row, last_row, after_row, size FROM (
    SELECT * FROM branches WHERE sid = :sid AND seq < :before ORDER BY seq DESC LIMIT :count
) b, LATERAL (SELECT size FROM messages WHERE id = first_row OFFSET 0) first ORDER BY b.seq DESC;

-- name: edits_without_branches
-- The seqs of the first and the last, if there are any.
SELECT min(until), max(until) FROM messages
WHERE sid = :sid AND until > (SELECT branches_seq FROM sessions WHERE sid = :sid) AND size > 0
HAVING min(until) IS NOT NULL;

-- name: add_branches
SELECT add_branches(:sid, :first_seq, :last_seq, :removals);

-- name: marks
-- The latest mark of each kind is looked up, so the cost does not grow with those that came before it.
SELECT wanted AS message_id, body, summary FROM (
    SELECT wanted FROM unnest(:message_ids::bytea[]) wanted
    WHERE (SELECT true FROM marks WHERE sid = :sid AND message_id = wanted ORDER BY kind, seq LIMIT 1) OFFSET 0
) marked, unnest(:kinds::smallint[]) wanted_kind, LATERAL (
    SELECT body, summary FROM marks WHERE sid = :sid AND message_id = wanted AND kind = wanted_kind AND seq <= :seq
    ORDER BY seq DESC LIMIT 1
) latest;

-- name: add_marks
SELECT add_marks(:sid, :marks);

-- name: lacking_marks
SELECT marks_seq, seq, size FROM sessions WHERE sid = :sid AND marks_seq IS NOT NULL;

-- name: marks_filled
-- `through` is null once the whole log has been read.
UPDATE sessions SET marks_seq = CASE WHEN :through::bigint IS NOT NULL THEN greatest(marks_seq, :through) END
WHERE sid = :sid AND marks_seq IS NOT NULL;

-- name: annotations
SELECT wanted AS message_id, body FROM unnest(:message_ids::bytea[]) wanted, LATERAL (
    SELECT body FROM annotations WHERE sid = :sid AND message_id = wanted AND seq <= :seq ORDER BY seq DESC LIMIT 1
) latest;

-- name: annotated_ids
SELECT message_id FROM annotations WHERE sid = :sid GROUP BY message_id
HAVING max(seq) > :after AND max(seq) <= :through ORDER BY max(seq);

-- name: stretches
-- Each begins with the frame that has its first event of the type, and ends just before the next stretch.
SELECT coalesce((SELECT last_seq FROM frames WHERE sid = :sid AND last_seq < t.seq ORDER BY last_seq DESC LIMIT 1), -1),
    (SELECT seq - 1 FROM event_types WHERE sid = :sid AND type = '' AND seq > t.seq ORDER BY seq LIMIT 1)
FROM event_types t WHERE sid = :sid AND type = :type AND seq <= :high AND seq >= coalesce((
    SELECT seq FROM event_types WHERE sid = :sid AND type = '' AND seq <= :low ORDER BY seq DESC LIMIT 1
), 0)
ORDER BY seq {direction} LIMIT :count;

-- name: first_stretch
SELECT seq FROM event_types WHERE sid = :sid AND type = '' ORDER BY seq LIMIT 1;

-- name: lacking_event_rows
SELECT event_rows_seq, seq, size FROM sessions WHERE sid = :sid AND event_rows_seq IS NOT NULL;

-- name: fill_event_rows
-- Returns nothing if another reader has taken this step. The mark moves first, or `add_event_types` would add no row.
WITH moved AS (
    UPDATE sessions SET event_rows_seq = nullif(:through, seq), lacks_annotations = lacks_annotations AND seq > :through
    WHERE sid = :sid AND event_rows_seq = :after RETURNING sid
)
SELECT add_event_types(sid, :type_rows), add_annotations(sid, :annotation_rows) FROM moved;

-- name: context_slice
-- Of the rows that one of the next two queries gives: the first, and those after it that begin within so many bytes.
SELECT place, message_id, packed FROM (
    SELECT place, message_id, packed, sum(size) OVER (ORDER BY place {direction}) - size AS bytes_before FROM (
        {rows} AND place BETWEEN :low AND :high {condition} ORDER BY place {direction} LIMIT :count
    ) next
) counted WHERE bytes_before < :bytes ORDER BY place {direction};

-- name: replaced_context
SELECT place, size, message_id, packed FROM context WHERE sid = :sid

-- name: following_context
-- OFFSET 0 keeps this a look-up for each row. As a join, it may read all of a long context/replace.
SELECT place, size, message_id, packed FROM messages m WHERE sid = :sid AND until IS NULL
    AND NOT EXISTS (SELECT FROM context WHERE sid = :sid AND message_id = m.message_id OFFSET 0)

-- name: count_outdated
SELECT scope, count(*) FROM sessions WHERE state = 'present' AND outdated GROUP BY scope;

-- name: some_outdated
SELECT sid FROM sessions WHERE state = 'present' AND outdated ORDER BY random() LIMIT :count;

-- name: outdated
SELECT sid, name, scope, session_id, state, seq, size, header, deleted_at, listing, active_at FROM sessions
WHERE sid = :sid AND state = 'present' AND outdated;

-- name: count_messages
SELECT count(*) FROM messages WHERE sid = :sid AND until IS NULL;

-- name: fill_entries
SELECT fill_entries(:sid, :changes);

-- name: renew
-- Returns nothing if the log has moved on since it was read.
WITH renewed AS (
    UPDATE sessions SET
        outdated = false, listing = :listing, facets = :facets, workspace = :workspace, subagent = :subagent,
        states = coalesce(:states, states), states_seq = CASE WHEN :states IS NULL THEN states_seq ELSE seq END
    WHERE sid = :sid AND seq = :seq AND state = 'present' RETURNING scope, name, session_id
)
INSERT INTO changes (replica, scope, name, session_id) SELECT :replica, scope, name, session_id FROM renewed
RETURNING true, change_usage(:sid, :usage_rows, :removed_usage);

-- name: heartbeat
-- Returns the other replicas. A silent one has left, or has not been heard for ten seconds in which the database was up.
WITH beat AS (
    INSERT INTO replicas VALUES (:runner, now()) ON CONFLICT (runner) DO UPDATE SET seen_at = now()
)
SELECT runner,
    seen_at = '-infinity' OR greatest(seen_at, pg_postmaster_start_time()) < now() - interval '10 seconds' AS silent
FROM replicas WHERE runner <> :runner;

-- name: leave
UPDATE replicas SET seen_at = '-infinity' WHERE runner = :runner;

-- name: run_by
SELECT sid, name, session_id, state, seq, size, header, deleted_at, listing, active_at FROM sessions
WHERE runner = ANY (:runners) AND state = 'present';

-- name: moved
-- Of these logs and their last known seqs, those that have grown or are gone.
SELECT known.sid, s.seq, size, listing, active_at FROM unnest(:sids::bigint[], :seqs::bigint[]) known (sid, seq)
LEFT JOIN sessions s ON s.sid = known.sid AND state = 'present' WHERE s.seq IS DISTINCT FROM known.seq;

-- name: notify
-- This is never part of a commit, because NOTIFY takes a lock that would put all commits in one queue.
SELECT pg_notify(:channel, :payload), set_config('synchronous_commit', 'off', true);

-- name: announce_trash
-- A change with an empty name is to its owner's trash.
INSERT INTO changes (replica, scope, name, session_id) SELECT :replica, unnest(:scopes::text[]), '', '';

-- name: list_changes
-- What other replicas changed since an earlier snapshot. Comparing snapshots misses nothing, in whatever order
-- transactions commit. There is always at least one row, which carries the present snapshot.
SELECT now.snapshot, c.scope, c.name, c.session_id, sid, state, seq, size, header, deleted_at, listing, active_at
FROM (SELECT pg_current_snapshot()::text AS snapshot) now
LEFT JOIN (
    SELECT DISTINCT scope, name, session_id FROM changes
    WHERE xid >= pg_snapshot_xmin(:snapshot::text::pg_snapshot)
        AND NOT pg_visible_in_snapshot(xid, :snapshot::text::pg_snapshot)
        AND scope = ANY (:scopes) AND replica <> :replica
) c ON true
LEFT JOIN sessions s ON s.name = c.name AND s.state = 'present';

-- name: forget_changes
DELETE FROM changes WHERE made_at < now() - interval '10 minutes';

-- name: forget_replicas
DELETE FROM replicas r USING unnest(:runners::text[], :hashes::text[]) dead (runner, hash)
WHERE r.runner = dead.runner AND NOT EXISTS (SELECT FROM sessions WHERE runner = dead.hash);

-- name: forget_staged_logs
SELECT drop_logs(array_agg(sid)) FROM sessions
WHERE state <> 'present' AND state = 'staged' AND made_at < now() - interval '1 day';

-- name: forget_originals
-- A purge cannot see an original that another replica is copying at that moment, which is then left with no log.
SELECT drop_logs(array_agg(sid)) FROM sessions original
WHERE state <> 'present' AND state = 'aside'
    AND NOT EXISTS (SELECT FROM sessions WHERE name = original.name AND state = 'present')
    AND NOT EXISTS (
        SELECT FROM sessions
        WHERE scope = original.scope AND state <> 'present' AND state = 'trashed' AND name = original.name
    );

-- name: with_usage
SELECT sid, listing FROM sessions
WHERE state = 'present' AND scope = :scope
    AND EXISTS (SELECT FROM usage WHERE sid = sessions.sid AND time >= :after AND time < :before);

-- name: sharing_usage
-- The sessions that have any of one session's replies.
SELECT sid, listing FROM sessions WHERE state = 'present' AND scope = :scope AND sid = ANY (ARRAY(
    SELECT DISTINCT sid FROM usage WHERE (time, fingerprint) IN (
        SELECT time, fingerprint FROM usage
        WHERE sid = (SELECT sid FROM sessions WHERE name = :within AND state = 'present')
    )
));

-- name: sum_usage
-- Gives the rows of UsageSums. Of a reply's copies, DISTINCT ON keeps the one in the earliest session.
SELECT session, model, time / :period AS period, width_bucket(input - 1, :tiers::integer[]) AS tier,
    count(*), sum(input), sum(output), sum(cache_read), sum(cache_write), sum(reasoning)
FROM (
    SELECT DISTINCT ON (time, fingerprint)
        number - 1 AS session, model, time, input, output, cache_read, cache_write, reasoning
    FROM unnest(:sids::bigint[]) WITH ORDINALITY sids (sid, number) JOIN usage USING (sid)
    WHERE time >= :after AND time < :before ORDER BY time, fingerprint, number, key
) once GROUP BY session, model, period, tier;
