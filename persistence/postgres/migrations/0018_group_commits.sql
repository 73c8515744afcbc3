-- One statement stores the commits of many sessions: see persistence/postgres/commits.py.

-- A replica of an earlier release that is still running calls `append`. Its callers are told why it cannot write.
DROP FUNCTION append, append_commit, store_commit;
DROP TYPE entry_text;
ALTER TYPE row_change RENAME TO earlier_row_change;
CREATE FUNCTION append(bigint, text, bigint, new_frame[], earlier_row_change[], listed, bytea, text, boolean)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'a newer release has upgraded the database, so this replica must be stopped';
END $$;

-- See RowChange in projections/postgres/rows.py.
CREATE TYPE row_change AS (
    kind text, seq bigint, time bigint, place bigint, message_id bytea,
    size integer, is_prompt boolean, is_system boolean, packed bytea, hit_time bigint, tokens text, kept bigint[]
);
CREATE TYPE new_op AS (seq bigint, op bytea);

-- From `active_at` on, this is IndexRows of persistence/postgres/commits.py, which says what a null means.
CREATE TYPE new_commit AS (
    state text, expected bigint, seq bigint, added_size bigint, frames new_frame[],
    active_at bigint, states bytea, announce boolean,
    listing bytea, age bigint, runner text,
    blank boolean, archived boolean, pinned boolean, subagent boolean, workspace bigint, facets bigint[],
    changes row_change[], only_adds boolean, ops new_op[],
    usage_rows usage_row[], removed_usage bigint[], first_seq bigint, last_seq bigint, removals removal[],
    marks new_mark[], type_rows type_row[], annotation_rows annotation_row[]
);

-- This is TITLE_IDS of projections/postgres/search/segments.py.
CREATE FUNCTION title_entry(log bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT (1::bigint << 62) + log $$;

CREATE FUNCTION queue_entry(entry bigint, log bigint, owner text, c row_change) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO search_queue SELECT c.time, entry, log, c.hit_time, now(), octet_length(c.tokens), owner, c.tokens
        WHERE c.tokens IS NOT NULL;
END $$;

-- Gives a message of the context an entry, if the history lacks it.
-- Asking for the message's last version leaves the planner one index.
CREATE FUNCTION add_summary(log bigint, owner text, c row_change) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    entry bigint;
BEGIN
    IF c.tokens IS NOT NULL AND (
        SELECT until IS NULL FROM messages WHERE sid = log AND message_id = c.message_id ORDER BY version DESC LIMIT 1
    ) IS NOT TRUE THEN
        entry := nextval('entry_ids');
        PERFORM queue_entry(entry, log, owner, c);
    END IF;
    RETURN entry;
END $$;

-- Applies changes one at a time. The caller holds the lock on the log's row, and sees to the title.
CREATE FUNCTION change_rows(log bigint, changes row_change[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s record;
    c row_change;
    old record;
    added bigint;
BEGIN
    SELECT scope, edited, context, deltas INTO s FROM sessions WHERE sid = log;
    FOREACH c IN ARRAY changes LOOP
        IF c.kind IN ('put', 'remove') THEN
            SELECT id, version - deltas AS version, place, until, until IS NULL AS current INTO old FROM messages m
                WHERE sid = log AND message_id = c.message_id ORDER BY m.version DESC LIMIT 1;
            IF FOUND AND s.deltas > 0 THEN
                old.version := old.version + coalesce((
                    SELECT deltas FROM replacements WHERE sid = log AND seq < coalesce(old.until, c.seq)
                    ORDER BY seq DESC LIMIT 1
                ), 0);
            END IF;
            IF old.current THEN
                UPDATE messages SET until = c.seq WHERE id = old.id;
                s.edited := c.seq;
                c.place := old.place;
            END IF;
        END IF;
        CASE c.kind
        WHEN 'put' THEN
            added := nextval('entry_ids');
            INSERT INTO messages VALUES (
                added, log, c.place, c.seq, NULL, c.hit_time, coalesce(old.version, 0) + 1, s.deltas,
                c.size, c.is_prompt, c.is_system, c.message_id, c.packed
            );
            PERFORM queue_entry(added, log, s.scope, c);
            IF s.context >= 0 THEN
                UPDATE context SET entry = NULL, size = c.size, is_system = c.is_system, packed = c.packed
                    WHERE sid = log AND message_id = c.message_id;
            END IF;
        WHEN 'remove' THEN
            DELETE FROM context WHERE sid = log AND message_id = c.message_id;
        WHEN 'remove all' THEN
            UPDATE messages SET until = c.seq WHERE id = ANY (ARRAY(
                SELECT min(id) FROM (
                    SELECT place, id FROM messages WHERE sid = log AND until IS NULL
                    UNION ALL SELECT unnest(c.kept), NULL
                ) current_and_kept GROUP BY place HAVING count(*) = 1
            ));
            s.deltas := s.deltas + (c.kept IS NOT NULL)::integer;
            INSERT INTO replacements VALUES (log, c.seq, s.deltas, c.place);
            s.edited := c.seq;
        WHEN 'set context' THEN
            DELETE FROM context WHERE sid = log;
            s.context := c.seq;
        WHEN 'add context' THEN
            INSERT INTO context VALUES (
                log, c.place, add_summary(log, s.scope, c), c.size, c.is_system, c.message_id, c.packed
            );
        WHEN 'title' THEN
            NULL;
        END CASE;
    END LOOP;
    UPDATE sessions SET edited = s.edited, context = s.context, deltas = s.deltas
        WHERE sid = log AND (edited, context, deltas) <> (s.edited, s.context, s.deltas);
END $$;

-- Stores each commit whose log still ends where it expects, and returns its number with the log's new size.
-- Unless it is to `wait`, it passes over a log that is locked, which would hold up all the others.
-- It only stores: what to store was decided by the code that the file back end runs too.
-- The settings keep a plan that was made while the tables were small from reading all of them.
CREATE FUNCTION store_commits(logs bigint[], commits new_commit[], writer text, wait boolean)
RETURNS TABLE (commit_number bigint, new_size bigint) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    stored record;
    one new_commit;
BEGIN
    -- What most commits need is done for all of them at once. The loop's body does the rest.
    FOR stored IN
        WITH won AS (
            UPDATE sessions s SET
                seq = c.seq, size = s.size + c.added_size, active_at = c.active_at,
                ops = s.ops + coalesce(cardinality(c.ops), 0), claimed_by = NULL, claimed_until = NULL,
                states = coalesce(c.states, s.states),
                states_seq = CASE WHEN c.states IS NULL THEN s.states_seq ELSE c.seq END,
                listing = coalesce(c.listing, s.listing), age = coalesce(c.age, s.age),
                runner = CASE WHEN c.listing IS NULL THEN s.runner ELSE c.runner END,
                blank = coalesce(c.blank, s.blank), archived = coalesce(c.archived, s.archived),
                pinned = coalesce(c.pinned, s.pinned), subagent = coalesce(c.subagent, s.subagent),
                facets = coalesce(c.facets, s.facets),
                workspace = CASE WHEN c.facets IS NULL THEN s.workspace ELSE c.workspace END
            FROM unnest(logs, commits) WITH ORDINALITY c (sid)
            WHERE s.sid = c.sid AND s.seq = c.expected AND s.state || '' = c.state
                AND (s.claimed_by IS NULL OR s.claimed_by = writer OR s.claimed_until < now())
                AND (wait OR (SELECT true FROM sessions WHERE sid = s.sid FOR NO KEY UPDATE SKIP LOCKED))
            RETURNING c.ordinality AS number, s.sid, s.size, s.scope, s.name, s.session_id, s.deltas, s.ops AS last_op,
                c.frames, c.changes, c.ops, c.announce,
                num_nonnulls(c.usage_rows, c.removals, c.marks, c.type_rows, c.annotation_rows) > 0 AS has_other_rows,
                c.changes IS NULL OR c.only_adds AND NOT EXISTS (
                    SELECT FROM unnest(c.changes) r WHERE r.kind = 'put' AND (
                        (SELECT version FROM messages WHERE sid = s.sid AND message_id = r.message_id
                            ORDER BY version LIMIT 1) IS NOT NULL
                        OR s.context >= 0 AND (SELECT true FROM context WHERE sid = s.sid AND message_id = r.message_id)
                    )
                ) AS has_only_new_ids
        ), new_frames AS (
            INSERT INTO frames SELECT sid, f.* FROM won, unnest(frames) f
        ), entries AS MATERIALIZED (
            SELECT CASE WHEN kind = 'title' THEN title_entry(sid) ELSE nextval('entry_ids') END AS id,
                sid, scope, deltas, r.*
            FROM won, unnest(changes) r WHERE has_only_new_ids OR kind = 'title'
        ), new_messages AS (
            INSERT INTO messages
            SELECT id, sid, place, seq, NULL, hit_time, 1, deltas, size, is_prompt, is_system, message_id, packed
            FROM entries WHERE kind = 'put'
        ), queued AS (
            INSERT INTO search_queue SELECT time, id, sid, hit_time, now(), octet_length(tokens), scope, tokens
            FROM entries WHERE tokens IS NOT NULL
        ), new_ops AS (
            INSERT INTO ops SELECT sid, last_op - cardinality(won.ops) + ordinality, seq, op
            FROM won, unnest(won.ops) WITH ORDINALITY o
        ), old_ops AS (  -- 1,000 is OPS_KEPT.
            DELETE FROM ops WHERE ctid = ANY (ARRAY(
                SELECT o.ctid FROM won, LATERAL (
                    SELECT ctid FROM ops
                    WHERE sid = won.sid AND number > last_op - cardinality(won.ops) - 1000 AND number <= last_op - 1000
                    OFFSET 0
                ) o WHERE won.ops IS NOT NULL AND last_op > 1000
            ))
        ), announced AS (
            INSERT INTO changes (replica, scope, name, session_id)
            SELECT writer, scope, name, session_id FROM won WHERE announce
        )
        SELECT number, sid, size, has_only_new_ids, has_other_rows FROM won
    LOOP
        IF stored.has_other_rows OR NOT stored.has_only_new_ids THEN
            one := commits[stored.number];
            IF NOT stored.has_only_new_ids THEN
                PERFORM change_rows(stored.sid, one.changes);
            END IF;
            PERFORM change_usage(stored.sid, one.usage_rows, one.removed_usage),
                add_branches(stored.sid, one.first_seq, one.last_seq, one.removals), add_marks(stored.sid, one.marks),
                add_event_types(stored.sid, one.type_rows), add_annotations(stored.sid, one.annotation_rows);
        END IF;
        commit_number := stored.number;
        new_size := stored.size;
        RETURN NEXT;
    END LOOP;
END $$;

-- This differs from the function of migration 0015 in adding no row before the first stretch has begun.
CREATE OR REPLACE FUNCTION add_event_types(log bigint, new_rows type_row[]) RETURNS void STRICT
LANGUAGE plpgsql SET enable_sort = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    r type_row;
    filled bigint := (SELECT event_rows_seq FROM sessions WHERE sid = log);
    began bigint := (SELECT seq FROM event_types WHERE sid = log AND type = '' ORDER BY seq DESC LIMIT 1);
BEGIN
    FOREACH r IN ARRAY new_rows LOOP
        -- Rows must be added in the log's order, so those after a gap are left to whoever fills it.
        EXIT WHEN r.seq > filled;
        IF r.type = '' THEN
            began := r.seq;
        ELSE
            CONTINUE WHEN began IS NULL;
            CONTINUE WHEN began <= (SELECT seq FROM event_types WHERE sid = log AND type = r.type ORDER BY seq DESC LIMIT 1);
        END IF;
        INSERT INTO event_types VALUES (log, r.seq, r.type) ON CONFLICT DO NOTHING;
    END LOOP;
END $$;

-- Adds the entries that an earlier release left out, from the changes that some of the log's events made.
CREATE FUNCTION fill_entries(log bigint, changes row_change[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s record;
    c row_change;
    filled bigint;
BEGIN
    SELECT scope, context INTO s FROM sessions WHERE sid = log FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOREACH c IN ARRAY changes LOOP
        IF c.kind = 'title' THEN
            PERFORM queue_entry(title_entry(log), log, s.scope, c);
        ELSIF c.kind = 'put' THEN
            UPDATE messages SET time = c.hit_time WHERE time IS NULL AND seq = c.seq AND id = (
                SELECT id FROM messages WHERE sid = log AND message_id = c.message_id ORDER BY version DESC LIMIT 1
            ) RETURNING id INTO filled;
            IF FOUND THEN
                PERFORM queue_entry(filled, log, s.scope, c);
            END IF;
        ELSIF c.kind = 'add context' AND c.seq = s.context THEN
            UPDATE context SET entry = add_summary(log, s.scope, c)
                WHERE sid = log AND message_id = c.message_id AND entry IS NULL AND c.tokens IS NOT NULL;
        END IF;
    END LOOP;
END $$;

-- Every replica that can write now reads the same formats.
ALTER TABLE replicas DROP log_version;
