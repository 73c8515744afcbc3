-- Reads and writes wait until this ends. The locks are taken in the order that an append takes them.
LOCK TABLE sessions, messages;

-- One row for each turn that did not complete, and for each compaction: see projections/mark_rows.py.
CREATE TABLE marks (
    sid bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq bigint NOT NULL,
    kind smallint NOT NULL,
    message_id bytea NOT NULL,
    body bytea NOT NULL,
    summary bytea NOT NULL,
    PRIMARY KEY (sid, message_id, kind, seq)
);
ALTER TABLE marks ALTER message_id SET STATISTICS 0, ALTER body SET STATISTICS 0, ALTER summary SET STATISTICS 0;

ALTER TABLE sessions
    -- An earlier release has written to the log, and left out the marks: see projections/postgres/marks.py.
    ADD lacks_marks boolean NOT NULL DEFAULT true,
    -- A seq between two turns, through which those marks have been added.
    ADD marks_seq bigint NOT NULL DEFAULT -1;
ALTER TABLE sessions ALTER lacks_marks SET DEFAULT false;
-- This has the replicas add them in the background, so that few reads have to wait for it.
UPDATE sessions SET outdated = true WHERE NOT outdated;

-- Only replicas of an earlier release now call `append`. It notes that they did, which costs the others nothing.
ALTER FUNCTION append RENAME TO append_commit;
CREATE FUNCTION append(
    log bigint, log_state text, expected bigint, new_frames new_frame[], row_changes row_change[], shown listed,
    new_states bytea, writer text, announce boolean,
    is_subagent boolean DEFAULT NULL, workspace text DEFAULT NULL, new_facets text[] DEFAULT NULL,
    entry_texts entry_text[] DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    new_size bigint := append_commit(
        log, log_state, expected, new_frames, row_changes, shown, new_states, writer, announce,
        is_subagent, workspace, new_facets, entry_texts
    );
BEGIN
    UPDATE sessions SET lacks_marks = true WHERE sid = log AND NOT lacks_marks AND new_size IS NOT NULL;
    RETURN new_size;
END $$;

-- See NewMark.
CREATE TYPE new_mark AS (
    seq bigint, body bytea, kind smallint, turn_start bigint, kind_if_empty smallint,
    summary_ids bytea[], summary_texts bytea[]
);

-- Adds the marks of events whose rows are written, however long ago. A null argument skips it.
-- The settings keep a plan that was made while the table was small from reading a whole session for each mark.
CREATE FUNCTION add_marks(log bigint, new_marks new_mark[]) RETURNS void STRICT
LANGUAGE plpgsql SET enable_sort = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    m new_mark;
    last_edit bigint;
    ended record;
    last record;
    summary bytea;
BEGIN
    SELECT edited INTO last_edit FROM sessions WHERE sid = log FOR KEY SHARE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOREACH m IN ARRAY new_marks LOOP
        -- The last message at that seq is the nearest one that is still current, unless a nearer one has ended since.
        -- A place is the seq of the event that gave it, shifted left: see `place_at`.
        SELECT message_id, seq, place INTO last FROM messages
            WHERE sid = log AND until IS NULL AND place < (m.seq << 24) AND seq < m.seq ORDER BY place DESC LIMIT 1;
        IF last_edit > m.seq THEN  -- Without this, each failed turn would read all that was ever withdrawn after it.
            SELECT message_id, seq, place INTO ended FROM messages
                WHERE sid = log AND place > coalesce(last.place, -1) AND place < (m.seq << 24)
                    AND seq < m.seq AND until IS NOT NULL AND until > m.seq
                ORDER BY place DESC LIMIT 1;
            IF FOUND THEN
                last := ended;
            END IF;
        END IF;
        CONTINUE WHEN last.message_id IS NULL;
        IF last.seq < m.turn_start THEN
            PERFORM FROM messages
                WHERE sid = log AND until > m.turn_start AND until < m.seq AND size > 0 AND seq > m.turn_start
                ORDER BY until LIMIT 1;
            CONTINUE WHEN FOUND OR m.kind_if_empty IS NULL;
            m.kind := m.kind_if_empty;
        END IF;
        summary := '';
        FOR i IN 1 .. cardinality(m.summary_ids) LOOP
            EXIT WHEN length(summary) >= 16008;  -- SUMMARY_BYTES
            IF (
                SELECT until IS NULL OR until > m.seq FROM messages
                WHERE sid = log AND message_id = m.summary_ids[i] AND seq < m.seq ORDER BY version DESC LIMIT 1
            ) IS NOT TRUE THEN
                summary := summary || m.summary_texts[i];
            END IF;
        END LOOP;
        INSERT INTO marks VALUES (log, m.seq, m.kind, last.message_id, m.body, summary) ON CONFLICT DO NOTHING;
    END LOOP;
END $$;
