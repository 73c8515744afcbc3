-- Reads and writes wait while `messages_ended` is built. The locks are taken in the order that an append takes them.
LOCK TABLE sessions, messages;

-- One row for each event that took messages out of a history: see BranchRow in projections/history_rows.py.
CREATE TABLE branches (
    sid bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq bigint NOT NULL,
    time bigint NOT NULL,
    length bigint NOT NULL,
    first_row bigint NOT NULL,
    last_row bigint NOT NULL,
    after_row bigint,
    reason bytea,
    PRIMARY KEY (sid, seq)
);
ALTER TABLE branches ALTER reason SET STATISTICS 0;

-- The seq through which its branches are complete. Those of an earlier release are added when they are first listed.
ALTER TABLE sessions ADD branches_seq bigint NOT NULL DEFAULT -1;

-- No message is empty: the condition on the size only keeps the queries of pages from choosing this index.
CREATE INDEX messages_ended ON messages (sid, until) WHERE until IS NOT NULL AND size > 0;

CREATE TYPE removal AS (seq bigint, time bigint, reason bytea);

-- Adds the branches of the events from `first_seq` to `last_seq`, whose rows are written. A null argument skips it.
CREATE FUNCTION add_branches(log bigint, first_seq bigint, last_seq bigint, removals removal[]) RETURNS void STRICT
LANGUAGE plpgsql AS $$
DECLARE
    r removal;
    taken record;
    kept record;
BEGIN
    PERFORM FROM sessions WHERE sid = log FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOREACH r IN ARRAY removals LOOP
        -- A replacement also ends the rows of the messages that it writes again.
        SELECT count(*) AS length, min(ARRAY[place, id]) AS first, max(ARRAY[place, id]) AS last INTO taken
        FROM messages m WHERE sid = log AND until = r.seq AND size > 0 AND r.seq IS DISTINCT FROM (
            SELECT seq FROM messages WHERE sid = log AND message_id = m.message_id AND version > m.version
            ORDER BY version LIMIT 1
        );
        CONTINUE WHEN taken.length = 0;
        -- The message before the branch is the nearest one that is still current, unless a nearer one has ended since.
        SELECT id, place INTO kept FROM messages
            WHERE sid = log AND until IS NULL AND place < taken.first[1] AND seq < r.seq ORDER BY place DESC LIMIT 1;
        INSERT INTO branches VALUES (log, r.seq, r.time, taken.length, taken.first[2], taken.last[2], coalesce((
            SELECT id FROM messages
            WHERE sid = log AND place > coalesce(kept.place, -1) AND place < taken.first[1]
                AND seq < r.seq AND until IS NOT NULL AND until >= r.seq
            ORDER BY place DESC LIMIT 1
        ), kept.id), r.reason) ON CONFLICT DO NOTHING;
    END LOOP;
    -- The mark moves on only if no earlier edit still lacks its branch.
    UPDATE sessions SET branches_seq = last_seq WHERE sid = log AND branches_seq < last_seq AND first_seq <= coalesce((
        SELECT min(until) FROM messages WHERE sid = log AND until > branches_seq AND size > 0
    ), first_seq);
END $$;
