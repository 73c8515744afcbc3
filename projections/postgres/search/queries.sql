-- name: matching
-- The candidates come newest first. Each OFFSET keeps that order, so that no more are checked than are needed.
SELECT c.time, c.id, kind, c.sid, hit_time, coalesce(size, (SELECT size FROM messages WHERE id = c.id)) AS size
FROM ({candidates}) c,
LATERAL (SELECT sid FROM sessions s WHERE sid = c.sid AND state = 'present' AND {conditions} OFFSET 0) passed,
LATERAL (
    SELECT coalesce(hit_time, time) AS hit_time, size,
        CASE WHEN message_id IS NULL THEN 'message' WHEN message_id = '' THEN 'title' ELSE 'summary' END AS kind
    FROM words
    WHERE id = c.id AND sid = passed.sid AND coalesce(hit_time, time) BETWEEN :earliest AND :latest AND {has_terms}
    OFFSET 0
) w
WHERE c.sid <> ALL (:skip::bigint[])
ORDER BY c.time DESC, c.id DESC LIMIT :count;

-- name: newest
-- A limit that the planner cannot see makes it take the index that needs no sort.
SELECT id, sid, time FROM words WHERE {narrowed} ORDER BY time DESC, id DESC LIMIT (SELECT :reach::bigint)

-- name: last_sessions
-- Those that pass the filters and may have hits in the times asked for, each with the key of its last entry.
SELECT s.sid, w.time, w.id FROM sessions s, LATERAL (
    SELECT time, id FROM words WHERE sid = s.sid AND {in_bounds} ORDER BY time DESC, id DESC LIMIT 1
) w
WHERE state = 'present' AND {sessions} AND {conditions} AND s.sid <> ALL (:skip::bigint[])
    AND (outdated OR earliest_hit <= :latest AND latest_hit >= :earliest)
ORDER BY w.time DESC, w.id DESC LIMIT :count;

-- name: of_sessions
-- So many of some sessions' entries, in no order.
SELECT w.* FROM unnest(:sids::bigint[]) wanted,
LATERAL (SELECT id, sid, time FROM words WHERE sid = wanted AND {in_bounds} OFFSET 0) w LIMIT :reach

-- name: every
SELECT id, sid, time FROM words WHERE {narrowed} ORDER BY time DESC, id DESC LIMIT (SELECT NULL::bigint)

-- name: gathered
WITH found AS MATERIALIZED ({sources}) SELECT * FROM found ORDER BY time DESC, id DESC OFFSET 0

-- name: with_words
SELECT id, sid, time FROM words WHERE {has_words} AND {narrowed}

-- name: queued
SELECT w.* FROM vocabulary_queue u,
LATERAL (SELECT id, sid, time FROM words WHERE id = u.id AND {narrowed} OFFSET 0) w WHERE u.scope = :scope

-- name: tokens_have
string_to_array(tokens, ' ') {comparison}

-- name: sections_have
-- The index holds only the rows that have sections.
sections <> '' AND string_to_array(tokens || sections, ' ') {comparison}

-- name: in_bounds
(time, id) < (:time, :id) AND (time, id) >= (:floor_time, :floor_id)

-- name: plan_for_gathering
-- The best index depends on the sessions and times given. A bitmap that outgrew its memory would have every row of its
-- pages split into words again.
SELECT set_config('plan_cache_mode', 'force_custom_plan', true), set_config('work_mem', '32MB', true);

-- name: with_rarest_facet
SELECT sids FROM unnest(:facets::text[]) wanted, LATERAL (
    SELECT ARRAY(SELECT sid FROM facets WHERE scope = :scope AND facet = wanted LIMIT :count) AS sids
) having_it ORDER BY cardinality(sids) LIMIT 1;

-- name: listings
SELECT sid, listing FROM sessions WHERE sid = ANY (:sids);

-- name: bodies
SELECT id, coalesce(body, (SELECT body FROM messages WHERE id = words.id)) FROM words WHERE id = ANY (:ids);

-- name: words_with
-- A long word gives the hash that stands for it in the index.
SELECT count(*) AS lists,
    CASE WHEN octet_length(word) > :longest THEN encode(sha256(convert_to(word, 'UTF8')), 'hex') ELSE word END AS token
FROM (
    SELECT word FROM (
        SELECT unnest(string_to_array(line, ' ')) AS word
        FROM (SELECT unnest(lines) AS line FROM word_lists WHERE scope = :scope) every_line
        WHERE strpos(line, :piece) > 0
    ) of_those_lines WHERE strpos(' ' || word || ' ', :piece) > 0 LIMIT :count
) found GROUP BY word;

-- name: list_is_due
SELECT sum(weight) >= :weight::bigint FROM (SELECT weight FROM vocabulary_queue WHERE scope = :scope LIMIT 8192) queued;

-- name: make_list
-- The lock on each session does not hold up its appends. It makes a purge wait for this list, and then delete it. The
-- entries of a session that is being purged are passed over. Returns nothing if there were no others.
WITH queued AS (
    SELECT ctid, id, weight FROM vocabulary_queue u WHERE scope = :scope AND (
        EXISTS (SELECT FROM sessions WHERE sid = u.sid FOR KEY SHARE SKIP LOCKED)
        OR NOT EXISTS (SELECT FROM sessions WHERE sid = u.sid)
    ) ORDER BY id LIMIT 8192 FOR UPDATE SKIP LOCKED
), taken AS (
    DELETE FROM vocabulary_queue WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM (SELECT ctid, sum(weight) OVER (ORDER BY id) - weight AS ahead FROM queued) weighed
        WHERE ahead < :weight::bigint
    )) RETURNING id, sid
), distinct_words AS (
    SELECT DISTINCT unnest(string_to_array(concat(tokens, sections, long_words), ' ')) AS word
    FROM words WHERE id = ANY (ARRAY(SELECT id FROM taken))
)
INSERT INTO word_lists (scope, sids, entries, lines)
SELECT :scope, array_agg(DISTINCT sid), array_agg(id), ARRAY(
    SELECT ' ' || string_agg(word, ' ') || ' ' FROM distinct_words GROUP BY hashtext(word) & 255
) FROM taken HAVING count(*) > 0
RETURNING true;
