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
INSERT INTO messages (sid, message_id, version, place, seq, until, deltas, size, is_system, is_prompt, body)
SELECT :copy, message_id, version, place, seq, until, deltas, size, is_system, is_prompt, body
FROM messages WHERE sid = :sid;

-- name: copy_replacements
INSERT INTO replacements SELECT :copy, seq, deltas, first_place FROM replacements WHERE sid = :sid;

-- name: copy_context
INSERT INTO context (sid, message_id, size, is_system, body)
SELECT :copy, message_id, size, is_system, body FROM context WHERE sid = :sid ORDER BY id;

-- name: copy_ops
INSERT INTO ops SELECT :copy, number, op FROM ops WHERE sid = :sid;

-- name: copy_annotations
INSERT INTO annotations SELECT :copy, message_id, seq, body FROM annotations WHERE sid = :sid;

-- name: ops
SELECT op FROM ops WHERE sid = :sid ORDER BY number;

-- name: waypoint
SELECT offset, seq, crc FROM waypoints WHERE sid = :sid AND seq < :seq ORDER BY seq DESC LIMIT 1;

-- name: sources
-- SQLite has no arrays, so the caller fills in one mark for each id.
SELECT message_id, seq, place FROM messages INDEXED BY messages_by_id
WHERE sid = ?1 AND seq <= ?2 AND (until IS NULL OR until > ?2) AND message_id IN ({marks});

-- name: is_in_history
SELECT 1 FROM messages INDEXED BY messages_by_id WHERE sid = :sid AND message_id = :message_id AND until IS NULL;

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

-- name: message_ids
SELECT id, message_id FROM messages WHERE id IN ({marks});

-- name: first_place_changed
SELECT min(place) FROM messages INDEXED BY messages_ended WHERE sid = :sid AND until > :seq;

-- name: add_branch
-- This runs once the event's rows are written. A replacement also ends the rows of the messages that it writes again.
WITH taken AS (
    SELECT count(*) AS length, min(place) AS low, max(place) AS high FROM messages AS m INDEXED BY messages_ended
    WHERE sid = :sid AND until = :seq AND NOT EXISTS (
        SELECT 1 FROM messages INDEXED BY messages_by_id
        WHERE sid = :sid AND message_id = m.message_id AND version > m.version
    )
)
INSERT INTO branches SELECT :sid, :seq, :time, :reason, length,
    (SELECT id FROM messages INDEXED BY messages_ended WHERE sid = :sid AND until = :seq AND place = low),
    (SELECT id FROM messages INDEXED BY messages_ended WHERE sid = :sid AND until = :seq AND place = high),
    (SELECT id FROM (
        SELECT id, place FROM messages INDEXED BY messages_ended WHERE sid = :sid AND until = :seq AND place < low
        UNION ALL SELECT id, place FROM messages INDEXED BY messages_current
        WHERE sid = :sid AND until IS NULL AND place < low AND seq < :seq
        ORDER BY place DESC LIMIT 1
    ))
FROM taken WHERE length > 0;

-- name: branches
SELECT b.seq, b.time, reason, length, first_row, last_row, after_row, size
FROM branches b CROSS JOIN messages ON id = first_row WHERE b.sid = :sid AND b.seq < :before
ORDER BY b.seq DESC LIMIT :count;

-- name: last_message
SELECT message_id, seq FROM messages INDEXED BY messages_current WHERE sid = :sid AND until IS NULL
ORDER BY place DESC LIMIT 1;

-- name: removed_since
-- Whether a row was both written and ended after a seq.
SELECT 1 FROM messages INDEXED BY messages_ended WHERE sid = :sid AND until > :seq AND seq > :seq LIMIT 1;

-- name: marks
-- The latest mark of each kind is looked up, so the cost does not grow with those that came before it.
SELECT message_id, body, summary FROM marks WHERE rowid IN (
    SELECT (
        SELECT rowid FROM marks WHERE sid = ?1 AND message_id = wanted.column1 AND kind = kinds.value AND seq <= ?2
        ORDER BY seq DESC LIMIT 1
    ) FROM json_each(?3) AS kinds, (VALUES {values}) AS wanted
);

-- name: annotations
SELECT message_id, body FROM annotations WHERE rowid IN (
    SELECT (
        SELECT rowid FROM annotations WHERE sid = ?1 AND message_id = wanted.column1 AND seq <= ?2
        ORDER BY seq DESC LIMIT 1
    ) FROM (VALUES {values}) AS wanted
);

-- name: annotated_ids
SELECT message_id FROM annotations WHERE sid = :sid GROUP BY message_id
HAVING max(seq) > :after AND max(seq) <= :through ORDER BY max(seq);

-- name: add_event_type
INSERT OR IGNORE INTO event_types SELECT ?1, ?2, ?3 WHERE ?2 = x'' OR NOT EXISTS (
    SELECT 1 FROM event_types WHERE sid = ?1 AND type = ?2
        AND seq >= (SELECT max(seq) FROM event_types WHERE sid = ?1 AND type = x'')
);

-- name: stretches
-- Each begins at the waypoint before its first event of the type, and ends just before the next stretch.
SELECT w.offset, w.seq, w.crc,
    (SELECT min(seq) - 1 FROM event_types WHERE sid = :sid AND type = x'' AND seq > t.seq)
FROM event_types t LEFT JOIN waypoints w
    ON w.sid = :sid AND w.seq = (SELECT max(seq) FROM waypoints WHERE sid = :sid AND seq < t.seq)
WHERE t.sid = :sid AND type = :type AND t.seq <= :high
    AND t.seq >= (SELECT max(seq) FROM event_types WHERE sid = :sid AND type = x'' AND seq <= :low)
ORDER BY t.seq {direction} LIMIT :count;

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

-- name: prompts
-- This and past_prompts are like the two before.
SELECT id, place, size, time FROM messages INDEXED BY prompts_current
WHERE sid = :sid AND place BETWEEN :low AND :high AND seq <= :seq AND until IS NULL AND is_prompt
{past_rows}
ORDER BY place {direction} LIMIT :count;

-- name: past_prompts
UNION ALL SELECT id, place, size, time FROM messages INDEXED BY prompts_past
WHERE sid = :sid AND place BETWEEN :low AND :high AND seq <= :seq AND until > :seq AND is_prompt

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
SELECT id, size FROM context INDEXED BY context_{index} WHERE sid = :sid {condition} ORDER BY id {direction};

-- name: context_bodies
SELECT body, message_id FROM context WHERE id IN ({{marks}}) ORDER BY id {direction};

-- name: in_replaced_context
SELECT message_id FROM context WHERE sid = ? AND message_id IN ({marks});

-- name: following_context
SELECT id, size FROM messages AS m INDEXED BY messages_{index}
WHERE sid = :sid AND until IS NULL AND place >= :start {condition}
    AND NOT EXISTS (SELECT 1 FROM context WHERE sid = :sid AND message_id = m.message_id)
ORDER BY place {direction};

-- name: search
-- SQLite has no arrays, so the caller writes out the sids to skip.
-- Small bodies come along, which saves a second query. The joins are outer ones so that a lost row is noticed.
SELECT words.rowid, s.sid, name, progress, coalesce(m.time, o.time) AS entry_time, coalesce(m.size, o.size), m.id,
    coalesce(m.message_id, o.message_id), CASE WHEN m.size <= 4096 THEN m.body ELSE o.body END
FROM words
LEFT JOIN messages m ON m.doc = words.rowid
LEFT JOIN other_entries o ON o.doc = words.rowid
LEFT JOIN sessions s ON s.sid = coalesce(m.sid, o.sid)
WHERE words MATCH :expression AND words.rowid < :below AND words.rowid >= :floor AND (name IS NULL OR (
    until IS NULL AND state <> 'dropped' AND (o.doc IS NULL OR NOT :only_messages)
    AND entry_time BETWEEN :earliest AND :latest AND s.sid NOT IN ({skip}) {has_facets}
))
ORDER BY words.rowid DESC LIMIT :count;

-- name: has_facet
AND EXISTS (SELECT 1 FROM facets WHERE sid = s.sid AND facet = :{facet})

-- name: nth_newest
SELECT rowid FROM words WHERE words MATCH :expression AND rowid < :below AND rowid >= :floor
ORDER BY rowid DESC LIMIT 1 OFFSET :offset;

-- name: spans
-- The sessions that may have entries within some bounds.
SELECT s.sid, last_doc FROM {among} s
WHERE scope = :scope AND first_doc < :below AND last_doc >= :floor AND earliest <= :latest AND latest >= :earliest
    AND s.sid NOT IN ({skip}) {has_facets}
ORDER BY last_doc DESC;

-- name: spans_of_some
(SELECT * FROM spans WHERE sid IN ({only}))

-- name: spans_with_facet
(SELECT spans.* FROM facets CROSS JOIN spans USING (sid) WHERE facet = :facet0)

-- name: widen_span
INSERT INTO spans VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (sid) DO UPDATE SET
    first_doc = min(first_doc, ?3), last_doc = max(last_doc, ?4), earliest = min(earliest, ?5), latest = max(latest, ?6);

-- name: title
SELECT body FROM other_entries WHERE sid = :sid AND message_id = '';

-- name: last_word
SELECT coalesce(max(id), 0) FROM vocabulary;

-- name: fill_vocabulary
INSERT INTO vocabulary (word)
SELECT term FROM words_in_use WHERE term NOT GLOB '§*' AND length(CAST(term AS BLOB)) <= :longest;

-- name: add_trigrams
INSERT INTO trigrams (rowid, word) SELECT id, word FROM vocabulary WHERE id > :last;

-- name: words_with_prefix
SELECT word FROM vocabulary WHERE word >= :prefix AND word < :prefix || char(1114111) LIMIT :count;

-- name: words_with_trigrams
SELECT v.word FROM trigrams CROSS JOIN vocabulary v ON v.id = trigrams.rowid
WHERE trigrams MATCH :trigrams AND v.word GLOB :glob LIMIT :count;

-- name: words_like
SELECT word FROM vocabulary WHERE word GLOB :glob LIMIT :count;

-- name: put_usage
-- The values are a sid and a UsageRow. The rules are those of UsageChanges.
INSERT INTO usage SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11
WHERE ?2 >= 0 OR NOT EXISTS (SELECT 1 FROM usage WHERE sid = ?1 AND key >= 0 AND turn = ?3)
ON CONFLICT (sid, key) DO UPDATE
SET (model, input, output, cache_read, cache_write, reasoning) = (?6, ?7, ?8, ?9, ?10, ?11);

-- name: remove_usage
DELETE FROM usage WHERE sid = ? AND key = ?;

-- name: with_usage
-- The sessions whose names begin with a scope, and that have any usage.
SELECT sid, name, progress FROM sessions WHERE name >= :scope AND name < :scope || char(127) AND state = 'current'
    AND EXISTS (SELECT 1 FROM usage WHERE sid = sessions.sid);

-- name: with_usage_between
SELECT sid, name, progress FROM sessions WHERE state = 'current'
    AND sid IN (SELECT sid FROM usage WHERE time >= :after AND time < :before);

-- name: sharing_usage
-- The sessions that have any of one session's replies.
SELECT sid, name, progress FROM sessions WHERE state = 'current' AND sid IN (
    SELECT sid FROM (
        SELECT DISTINCT time, fingerprint FROM sessions JOIN usage USING (sid)
        WHERE name = :within AND state = 'current'
    ) CROSS JOIN usage USING (time, fingerprint)
);

-- name: sum_usage
-- Gives the rows of UsageSums. With min(), SQLite takes the other columns from the copy in the earliest session.
SELECT session, model, time / :period AS period, {tier} AS tier,
    count(*), sum(input), sum(output), sum(cache_read), sum(cache_write), sum(reasoning)
FROM (
    SELECT min(sids.key) AS session, model, time, input, output, cache_read, cache_write, reasoning
    FROM json_each(:sids) AS sids CROSS JOIN usage ON sid = sids.value
    WHERE time >= :after AND time < :before GROUP BY time, fingerprint
) GROUP BY session, model, period, tier;
