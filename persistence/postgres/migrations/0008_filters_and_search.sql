LOCK TABLE sessions;

-- The facets that no other column gives. Replicas of an earlier release leave them as they are.
ALTER TABLE sessions ADD more_facets text[] NOT NULL DEFAULT '{}';
UPDATE sessions SET outdated = true WHERE NOT outdated;

-- A row for each value by which the list finds a present session: see projections/filters.py. A text is a hash here.
CREATE TABLE facets (
    sid bigint NOT NULL,
    facet text NOT NULL,
    scope text NOT NULL,
    archived boolean NOT NULL,
    age bigint NOT NULL,
    session_id bytea NOT NULL,
    PRIMARY KEY (sid, facet)
);

-- The rows of one workspace add up to its number of sessions. There are several only after commits have overlapped.
CREATE TABLE workspace_counts (
    scope text NOT NULL, archived boolean NOT NULL, facet text NOT NULL, count bigint NOT NULL
);

-- Even a hash would tell, after a purge, that a known value of `meta` was once here.
ALTER TABLE sessions ALTER more_facets SET STATISTICS 0;
ALTER TABLE facets ALTER facet SET STATISTICS 0, ALTER session_id SET STATISTICS 0;
ALTER TABLE workspace_counts ALTER facet SET STATISTICS 0;

CREATE FUNCTION workspace_of(s sessions) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN s.state = 'present' THEN 'cwd=' || coalesce(s.windows_workspace, s.cwd) END
$$;

CREATE FUNCTION facets_of(s sessions) RETURNS SETOF facets LANGUAGE sql IMMUTABLE AS $$
    SELECT s.sid, facet, s.scope, s.archived, s.age, s.session_id FROM (
        SELECT unnest(s.more_facets)
        UNION SELECT 'tag=' || unnest(s.tags)
        UNION SELECT workspace_of(s)
        UNION SELECT 'pinned=True' WHERE s.pinned
        UNION SELECT 'top_level=True' WHERE NOT s.subagent
    ) every (facet) WHERE s.state = 'present' AND facet IS NOT NULL
$$;

-- This merges the workspace's rows into one, but passes over any that another commit holds. So it never waits.
CREATE FUNCTION add_to_count(s sessions, change integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH merged AS (
        DELETE FROM workspace_counts WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM workspace_counts
            WHERE scope = s.scope AND archived = s.archived AND facet = workspace_of(s) FOR UPDATE SKIP LOCKED
        )) RETURNING count
    )
    INSERT INTO workspace_counts SELECT s.scope, s.archived, workspace_of(s), total
    FROM (SELECT coalesce(sum(count), 0) + change FROM merged) added (total)
    WHERE total <> 0 AND workspace_of(s) IS NOT NULL;
END $$;

-- A trigger keeps both tables in step, so that they also follow whatever replicas of an earlier release do.
CREATE FUNCTION follow_session() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM facets WHERE sid = OLD.sid;
    INSERT INTO facets SELECT * FROM facets_of(NEW);
    IF (workspace_of(OLD), OLD.archived) IS DISTINCT FROM (workspace_of(NEW), NEW.archived) THEN
        PERFORM add_to_count(OLD, -1), add_to_count(NEW, 1);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER changed AFTER UPDATE ON sessions FOR EACH ROW WHEN (
    'present' IN (OLD.state, NEW.state) AND
    (OLD.state, OLD.age, OLD.archived, OLD.pinned, OLD.subagent, OLD.cwd, OLD.windows_workspace, OLD.tags, OLD.more_facets)
    IS DISTINCT FROM
    (NEW.state, NEW.age, NEW.archived, NEW.pinned, NEW.subagent, NEW.cwd, NEW.windows_workspace, NEW.tags, NEW.more_facets)
) EXECUTE FUNCTION follow_session();
CREATE TRIGGER dropped AFTER DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION follow_session();

INSERT INTO facets SELECT f.* FROM sessions s, facets_of(s) f;
INSERT INTO workspace_counts SELECT scope, archived, facet, count(*) FROM facets WHERE facet LIKE 'cwd=%' GROUP BY 1, 2, 3;
CREATE INDEX facets_listed ON facets (scope, facet, archived, age, session_id);
CREATE INDEX workspace_counts_by_facet ON workspace_counts (scope, archived, facet);

-- This differs from the function of migration 0004 in the parameters that have defaults, and in what it stores from
-- them. Replicas of an earlier release leave those out, and the type `listed` cannot change while they use it.
DROP FUNCTION append;
CREATE FUNCTION append(
    log bigint, log_state text, expected bigint, new_frames new_frame[], row_changes row_change[], shown listed,
    new_states bytea, writer text, announce boolean,
    is_subagent boolean DEFAULT NULL, workspace text DEFAULT NULL, new_facets text[] DEFAULT NULL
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
        outdated = new_facets IS NULL, subagent = coalesce(is_subagent, subagent),
        more_facets = coalesce(new_facets, more_facets),
        windows_workspace = CASE WHEN is_subagent IS NULL THEN windows_workspace ELSE workspace END
        WHERE sid = log;
    IF announce THEN
        INSERT INTO changes (replica, scope, name, session_id) VALUES (writer, s.scope, s.name, s.session_id);
    END IF;
    RETURN s.size;
END $$;

-- For completing an id. No id is empty: the condition only keeps other queries from choosing this index.
CREATE INDEX sessions_by_id ON sessions (scope, state, session_id) WHERE session_id > '';
