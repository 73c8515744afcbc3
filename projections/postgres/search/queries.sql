-- name: queued
-- A title is queued each time it changes, and DISTINCT leaves one row of those. A limit that the planner cannot see
-- makes it take the index that needs no sort.
SELECT DISTINCT ON (time, id) time, id, sid, hit_time, tokens IS NOT NULL AS has_tokens FROM search_queue
WHERE scope = :scope AND (time, id) < (:time, :id) AND (time, id) >= (:floor_time, :floor_id)
    AND hit_time BETWEEN :earliest AND :latest
    AND (:only::bigint[] IS NULL OR sid IN (SELECT unnest(:only))) AND sid NOT IN (SELECT unnest(:skip::bigint[]))
    AND CASE WHEN id = title_entry(sid) THEN :titles ELSE NOT :only_titles END
    AND (tokens IS NULL OR {text} LIKE ALL (:terms))
ORDER BY time DESC, id DESC LIMIT (SELECT :count::bigint);

-- name: segments
SELECT id, oldest, newest, pages = 0 AS is_emptied, unreadable FROM segments_with(:scope, :sids)
WHERE earliest_hit <= :latest AND latest_hit >= :earliest ORDER BY newest DESC;

-- name: page_with_word
-- Here and below, OFFSET keeps each a look-up, whatever the planner believed of the table's size.
SELECT page.* FROM unnest(:ids::bigint[]) wanted, LATERAL (
    SELECT segment, number, words, postings FROM segment_pages
    WHERE segment = wanted AND number = (SELECT (:hash::bigint % pages)::integer FROM segments WHERE id = wanted)
        AND strpos(words, :piece) > 0
    OFFSET 0
) page;

-- name: pages_with_piece
SELECT page.* FROM unnest(:ids::bigint[]) wanted, LATERAL (
    SELECT segment, number, words, postings FROM segment_pages WHERE segment = wanted AND strpos(words, :piece) > 0 OFFSET 0
) page;

-- name: directory
SELECT directory FROM segments WHERE id = :segment;

-- name: with_rarest_facet
SELECT sids FROM unnest(:facets::bigint[]) wanted, LATERAL (
    SELECT ARRAY(SELECT sid FROM facets WHERE facet = wanted ORDER BY archived LIMIT (SELECT :count::bigint)) AS sids
) having_it ORDER BY cardinality(sids) LIMIT 1;

-- name: passing
SELECT sid, listing FROM unnest(:sids::bigint[]) wanted,
LATERAL (SELECT * FROM sessions WHERE sid = wanted OFFSET 0) s WHERE scope = :scope AND state = 'present' AND {conditions};

-- name: listings
SELECT sid, listing FROM sessions WHERE sid = ANY (:sids);

-- name: current
-- Those of these entries that are still a message of their session's history, or its summary.
SELECT found.* FROM unnest(:ids::bigint[], :sids::bigint[]) wanted (id, sid), LATERAL (
    SELECT id, sid, until, 'message' AS kind, size, time FROM messages WHERE id = wanted.id
    UNION ALL SELECT entry, sid, NULL, 'summary', size, NULL FROM context WHERE entry = wanted.id
    LIMIT 1
) found WHERE found.sid = wanted.sid AND until IS NULL;

-- name: bodies
SELECT found.* FROM unnest(:ids::bigint[]) wanted, LATERAL (
    SELECT id, message_id, packed FROM messages WHERE id = wanted
    UNION ALL SELECT entry, message_id, packed FROM context WHERE entry = wanted
    LIMIT 1
) found;

-- name: owners_due
-- This steps from one owner to the next, and reads only enough of each queue to tell, however long that is.
-- Each replica gets another order, so that they seldom want the same owner.
WITH RECURSIVE owners (scope) AS (
    SELECT min(scope) FROM search_queue
    UNION ALL
    SELECT (SELECT min(scope) FROM search_queue WHERE scope > owners.scope) FROM owners WHERE scope IS NOT NULL
)
SELECT scope FROM (
    SELECT scope FROM owners WHERE (
        SELECT sum(size + :of_an_entry::bigint) >= :weight::bigint
            OR min(queued_at) <= now() - :seconds::float * interval '1 second'
        FROM (
            SELECT size, queued_at FROM search_queue WHERE scope = owners.scope
            ORDER BY time, id LIMIT (SELECT :weight::bigint / :of_an_entry::bigint + 1)
        ) oldest
    )
    UNION SELECT scope FROM segments WHERE pages = 0
) due ORDER BY random();

-- name: claim
-- Losing a claim in a crash does no harm, so neither this nor the next waits for the disk.
INSERT INTO segment_claims AS old VALUES (:scope, :replica, now() + interval '30 seconds')
ON CONFLICT (scope) DO UPDATE SET replica = excluded.replica, until = excluded.until
    WHERE old.until < now() OR old.replica = excluded.replica
RETURNING true, set_config('synchronous_commit', 'off', true);

-- name: release
DELETE FROM segment_claims WHERE scope = :scope AND replica = :replica
RETURNING set_config('synchronous_commit', 'off', true);

-- name: segments_by_weight
SELECT id, weight, pages = 0 AS is_emptied FROM segments WHERE scope = :scope ORDER BY weight;

-- name: oldest_queued
-- The first entry, and those after it that begin within the weight.
SELECT time, id, sid, hit_time, queued_at, size, tokens FROM (
    SELECT *, sum(size + :of_an_entry::bigint) OVER (ORDER BY time, id ROWS UNBOUNDED PRECEDING) - size - :of_an_entry AS ahead
    FROM search_queue WHERE scope = :scope ORDER BY time, id LIMIT (SELECT :weight::bigint / :of_an_entry)
) oldest WHERE ahead < :weight;

-- name: store_segment
SELECT store_segment(:scope, :made, :taken, :replaced);
