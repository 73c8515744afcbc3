-- These columns have constant defaults, so no table is rewritten.
ALTER TABLE sessions
    -- An earlier release made the listing, and a replica has yet to make it again: see projections/postgres/outdated.py.
    ADD outdated boolean NOT NULL DEFAULT true,
    ADD subagent boolean NOT NULL DEFAULT false,
    -- The hash that all spellings of a Windows folder share. Replicas of an earlier release still look in `cwd`.
    ADD windows_workspace text;
CREATE INDEX sessions_outdated ON sessions (scope) WHERE state = 'present' AND outdated;
CREATE INDEX sessions_top_level ON sessions (scope, archived, age, session_id) WHERE state = 'present' AND NOT subagent;
CREATE INDEX sessions_by_windows_workspace ON sessions (scope, windows_workspace, archived, age, session_id)
    WHERE state = 'present' AND windows_workspace IS NOT NULL;

-- This differs from the function of migration 0004 in its last two parameters, and in the three columns above that it
-- sets from them. Replicas of an earlier release leave those parameters out, and the type `listed` cannot change while
-- they use it.
DROP FUNCTION append;
CREATE FUNCTION append(
    log bigint, log_state text, expected bigint, new_frames new_frame[], row_changes row_change[], shown listed,
    new_states bytea, writer text, announce boolean, is_subagent boolean DEFAULT NULL, workspace text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    s record;
    c row_change;
    old record;
    added bigint;
BEGIN
    SELECT name, scope, session_id, size, edited, context, ops, deltas, seq INTO s FROM sessions
        WHERE sid = log AND seq = expected AND state = log_state
        AND (claimed_by IS NULL OR claimed_by = writer OR claimed_until < now()) FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    FOR i IN 1 .. cardinality(new_frames) LOOP
        INSERT INTO frames VALUES (log, new_frames[i].last_seq, new_frames[i].text_size, new_frames[i].frame);
        s.seq := new_frames[i].last_seq;
        s.size := s.size + length(new_frames[i].frame);
    END LOOP;
    FOREACH c IN ARRAY row_changes LOOP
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
                DELETE FROM words WHERE id = old.id;
                s.edited := c.seq;
                c.place := old.place;
            END IF;
        END IF;
        CASE c.kind
        WHEN 'put' THEN
            INSERT INTO messages (sid, place, seq, version, deltas, size, message_id, body)
                VALUES (log, c.place, c.seq, coalesce(old.version, 0) + 1, s.deltas, c.size, c.message_id, c.body)
                RETURNING id INTO added;
            IF c.tokens IS NOT NULL THEN
                INSERT INTO words VALUES (added, log, c.time, s.scope, c.tokens);
            END IF;
            IF s.context >= 0 THEN
                UPDATE context SET body = c.body WHERE sid = log AND message_id = c.message_id;
            END IF;
        WHEN 'remove' THEN
            DELETE FROM context WHERE sid = log AND message_id = c.message_id;
        WHEN 'remove all' THEN
            WITH ended AS (
                UPDATE messages SET until = c.seq WHERE id = ANY (ARRAY(
                    SELECT min(id) FROM (
                        SELECT place, id FROM messages WHERE sid = log AND until IS NULL
                        UNION ALL SELECT unnest(string_to_array(c.tokens, ',')::bigint[]), NULL
                    ) current_and_kept GROUP BY place HAVING count(*) = 1
                )) RETURNING id
            ) DELETE FROM words WHERE id = ANY (ARRAY(SELECT id FROM ended));
            s.deltas := s.deltas + (c.tokens IS NOT NULL)::integer;
            INSERT INTO replacements VALUES (log, c.seq, s.deltas, c.place);
            s.edited := c.seq;
        WHEN 'set context' THEN
            DELETE FROM context WHERE sid = log;
            s.context := c.seq;
        WHEN 'add context' THEN
            INSERT INTO context VALUES (log, c.place, c.message_id, c.body);
        WHEN 'op' THEN
            s.ops := s.ops + 1;
            INSERT INTO ops VALUES (log, s.ops, c.seq, c.body);
            DELETE FROM ops WHERE sid = log AND number = s.ops - c.size;
        END CASE;
    END LOOP;
    UPDATE sessions SET
        claimed_by = NULL, seq = s.seq, size = s.size, edited = s.edited, context = s.context, ops = s.ops,
        deltas = s.deltas,
        states = coalesce(new_states, states), states_seq = CASE WHEN new_states IS NULL THEN states_seq ELSE s.seq END,
        listing = shown.listing, age = shown.age, blank = shown.blank, archived = shown.archived,
        pinned = shown.pinned, cwd = shown.cwd, tags = shown.tags, runner = shown.runner,
        outdated = is_subagent IS NULL, subagent = coalesce(is_subagent, subagent),
        windows_workspace = CASE WHEN is_subagent IS NULL THEN windows_workspace ELSE workspace END
        WHERE sid = log;
    IF announce THEN
        INSERT INTO changes (replica, scope, name, session_id) VALUES (writer, s.scope, s.name, s.session_id);
    END IF;
    RETURN s.size;
END $$;
