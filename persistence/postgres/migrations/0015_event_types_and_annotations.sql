-- Reads and writes wait until this ends.
LOCK TABLE sessions;

-- Where a type first occurs in each stretch of a log: see projections/type_rows.py. The empty type begins a stretch.
CREATE TABLE event_types (
    sid bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq bigint NOT NULL,
    type bytea NOT NULL,
    PRIMARY KEY (sid, type, seq)
);
ALTER TABLE event_types ALTER type SET STATISTICS 0;

-- One row for each event that annotates a message. It has all of the annotations that the message then had.
CREATE TABLE annotations (
    sid bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq bigint NOT NULL,
    message_id bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (sid, message_id, seq)
);
ALTER TABLE annotations ALTER message_id SET STATISTICS 0, ALTER body SET STATISTICS 0;

ALTER TABLE sessions
    -- Unless this is null, an earlier release wrote events after it without those rows: see event_rows.py.
    ADD event_rows_seq bigint DEFAULT -1,
    -- Such a release annotates nothing, so pages need to wait only for a log that it has copied, as in a fork.
    ADD lacks_annotations boolean NOT NULL DEFAULT false;
ALTER TABLE sessions ALTER event_rows_seq DROP DEFAULT;
-- This has the replicas add the rows in the background, so that few reads have to wait for it.
UPDATE sessions SET outdated = true WHERE NOT outdated;

-- Only replicas of an earlier release now call `append_commit`. It notes that they did, which costs the others nothing.
ALTER FUNCTION append_commit RENAME TO store_commit;
CREATE FUNCTION append_commit(
    log bigint, log_state text, expected bigint, new_frames new_frame[], row_changes row_change[], shown listed,
    new_states bytea, writer text, announce boolean,
    is_subagent boolean DEFAULT NULL, workspace text DEFAULT NULL, new_facets text[] DEFAULT NULL,
    entry_texts entry_text[] DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    new_size bigint := store_commit(
        log, log_state, expected, new_frames, row_changes, shown, new_states, writer, announce,
        is_subagent, workspace, new_facets, entry_texts
    );
BEGIN
    UPDATE sessions SET event_rows_seq = expected, lacks_annotations = log_state = 'staged'
        WHERE sid = log AND event_rows_seq IS NULL AND new_size IS NOT NULL;
    RETURN new_size;
END $$;

CREATE TYPE type_row AS (type bytea, seq bigint);
CREATE TYPE annotation_row AS (message_id bytea, seq bigint, body bytea);

-- The caller of these two holds the lock on the log's row. A null argument skips them.
-- The settings keep a plan that was made while the table was small from reading all of it for each commit.
CREATE FUNCTION add_event_types(log bigint, new_rows type_row[]) RETURNS void STRICT
LANGUAGE plpgsql SET enable_sort = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    r type_row;
    filled bigint := (SELECT event_rows_seq FROM sessions WHERE sid = log);
BEGIN
    FOREACH r IN ARRAY new_rows LOOP
        -- Rows must be added in the log's order, so those after a gap are left to whoever fills it.
        EXIT WHEN r.seq > filled;
        CONTINUE WHEN r.type <> '' AND (
            SELECT seq FROM event_types WHERE sid = log AND type = r.type AND seq <= r.seq ORDER BY seq DESC LIMIT 1
        ) >= (
            SELECT seq FROM event_types WHERE sid = log AND type = '' AND seq <= r.seq ORDER BY seq DESC LIMIT 1
        );
        INSERT INTO event_types VALUES (log, r.seq, r.type) ON CONFLICT DO NOTHING;
    END LOOP;
END $$;

CREATE FUNCTION add_annotations(log bigint, new_rows annotation_row[]) RETURNS void STRICT LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO annotations SELECT log, seq, message_id, body FROM unnest(new_rows) ON CONFLICT DO NOTHING;
END $$;
