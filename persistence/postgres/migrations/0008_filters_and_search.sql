-- No table is rewritten. The locks are taken in the order that an append does.
LOCK TABLE sessions, words;

-- Filters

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
    (OLD.state, OLD.age, OLD.archived, OLD.pinned, OLD.subagent,
        OLD.cwd, OLD.windows_workspace, OLD.tags, OLD.more_facets)
    IS DISTINCT FROM
    (NEW.state, NEW.age, NEW.archived, NEW.pinned, NEW.subagent,
        NEW.cwd, NEW.windows_workspace, NEW.tags, NEW.more_facets)
) EXECUTE FUNCTION follow_session();
CREATE TRIGGER dropped AFTER DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION follow_session();

INSERT INTO facets SELECT f.* FROM sessions s, facets_of(s) f;
INSERT INTO workspace_counts SELECT scope, archived, facet, count(*) FROM facets
    WHERE facet LIKE 'cwd=%' GROUP BY 1, 2, 3;
CREATE INDEX facets_listed ON facets (scope, facet, archived, age, session_id);
CREATE INDEX workspace_counts_by_facet ON workspace_counts (scope, archived, facet);

-- Ids

-- For completing an id. No id is empty: the condition only keeps other queries from choosing this index.
CREATE INDEX sessions_by_id ON sessions (scope, state, session_id) WHERE session_id > '';

-- Search

-- The seq through which the log's entries are complete. An earlier release stores only `tokens`, and only of messages.
ALTER TABLE sessions ADD entries_seq bigint NOT NULL DEFAULT -1;
-- Bounds on the times of all the hits that it has had, unless it is outdated.
ALTER TABLE sessions ADD earliest_hit bigint, ADD latest_hit bigint;
-- A replica that knows nothing of entries must not mark a log as renewed while it lacks some.
ALTER TABLE sessions ADD CONSTRAINT outdated_until_filled CHECK (outdated OR entries_seq >= seq) NOT VALID;

-- `tokens` keeps its meaning: the text blocks of a current message. It is empty if an entry has none.
ALTER TABLE words
    ADD hit_time bigint,  -- as `time` is that of writing; null if an earlier release wrote the row
    ADD part text,  -- that all of `tokens` lies in, unless it is of several
    ADD sections text NOT NULL DEFAULT '',  -- the tokens of each other part, in a fixed order with | between them
    ADD long_words text,  -- those that a hash stands for
    ADD size integer,
    -- These two are null for a message of the history, and the id is empty for a title.
    ADD message_id bytea,
    ADD body bytea;
CREATE INDEX words_by_section ON words USING gin (string_to_array(tokens || sections, ' ')) WHERE sections <> '';
CREATE INDEX words_by_hit_time ON words (scope, coalesce(hit_time, time));
CREATE INDEX words_outside_history ON words (sid, message_id) WHERE message_id IS NOT NULL;

-- The vocabulary: see projections/postgres/search/vocabulary.py.
CREATE TABLE vocabulary_queue (
    scope text NOT NULL, id bigint NOT NULL, sid bigint NOT NULL, weight bigint NOT NULL
);
CREATE INDEX vocabulary_queue_by_id ON vocabulary_queue (scope, id);
CREATE TABLE word_lists (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    scope text NOT NULL,
    sids bigint[] NOT NULL,
    entries bigint[] NOT NULL,
    lines text[] NOT NULL  -- of words between spaces. A search splits only the lines that have what it looks for.
);
CREATE INDEX word_lists_by_scope ON word_lists (scope);
ALTER TABLE word_lists ALTER lines SET STORAGE EXTERNAL;

ALTER TABLE words
    ALTER sections SET STATISTICS 0, ALTER long_words SET STATISTICS 0,
    ALTER message_id SET STATISTICS 0, ALTER body SET STATISTICS 0;
ALTER INDEX words_by_section ALTER 1 SET STATISTICS 0;
ALTER TABLE word_lists ALTER lines SET STATISTICS 0;

CREATE TYPE entry_text AS (hit_time bigint, part text, sections text, long_words text);

CREATE FUNCTION weight_of(tokens text, sections text, long_words text) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT 1024 + octet_length(tokens) + octet_length(sections) + coalesce(octet_length(long_words), 0)
$$;

CREATE FUNCTION add_entry(entry bigint, log bigint, owner text, c row_change, e entry_text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO words VALUES (
        entry, log, c.time, owner, coalesce(c.tokens, ''), e.hit_time, e.part, e.sections, e.long_words, c.size,
        CASE WHEN c.kind <> 'put' THEN c.message_id END, CASE WHEN c.kind <> 'put' THEN c.body END
    );
    INSERT INTO vocabulary_queue
        VALUES (owner, entry, log, weight_of(coalesce(c.tokens, ''), e.sections, e.long_words));
END $$;

-- For a message of the context. It is a summary if the history lacks it.
CREATE FUNCTION add_summary(log bigint, owner text, c row_change, e entry_text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM messages WHERE sid = log AND message_id = c.message_id AND until IS NULL) THEN
        PERFORM add_entry(nextval('messages_id_seq'), log, owner, c, e);
    END IF;
END $$;

-- A new title takes the old one's id, and so keeps its place among the hits.
CREATE FUNCTION set_title(log bigint, owner text, c row_change, e entry_text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old record;
BEGIN
    SELECT id, body INTO old FROM words WHERE sid = log AND message_id = '';
    IF coalesce(old.body, '') <> c.body THEN
        DELETE FROM words WHERE id = old.id;
        IF e.hit_time IS NOT NULL THEN
            PERFORM add_entry(coalesce(old.id, nextval('messages_id_seq')), log, owner, c, e);
        END IF;
    END IF;
END $$;

-- Adds the entries that an earlier release left out, from the changes that the log's events up to `through` made.
CREATE FUNCTION fill_entries(log bigint, through bigint, row_changes row_change[], entry_texts entry_text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s record;
    c row_change;
    entry bigint;
BEGIN
    SELECT scope, seq, context, entries_seq INTO s FROM sessions WHERE sid = log FOR NO KEY UPDATE;
    FOR i IN 1 .. CASE WHEN FOUND THEN cardinality(row_changes) ELSE 0 END LOOP
        c := row_changes[i];
        IF c.kind = 'title' AND s.seq = through THEN
            PERFORM set_title(log, s.scope, c, entry_texts[i]);
        END IF;
        CONTINUE WHEN c.seq <= s.entries_seq OR entry_texts[i].hit_time IS NULL;
        IF c.kind = 'put' THEN
            SELECT id INTO entry FROM messages m
                WHERE sid = log AND message_id = c.message_id AND seq = c.seq AND until IS NULL
                AND NOT EXISTS (SELECT FROM words WHERE id = m.id AND hit_time IS NOT NULL);
            IF FOUND THEN
                DELETE FROM words WHERE id = entry;
                PERFORM add_entry(entry, log, s.scope, c, entry_texts[i]);
            END IF;
        ELSIF c.kind = 'add context' AND c.seq = s.context THEN
            PERFORM add_summary(log, s.scope, c, entry_texts[i]) FROM context
                WHERE sid = log AND message_id = c.message_id
                AND NOT EXISTS (SELECT FROM words WHERE sid = log AND message_id = c.message_id);
        END IF;
    END LOOP;
    UPDATE sessions SET entries_seq = greatest(entries_seq, through), (earliest_hit, latest_hit) = (
        SELECT least(earliest_hit, min(hit_time)), greatest(latest_hit, max(hit_time)) FROM unnest(entry_texts)
    ) WHERE sid = log;
END $$;

-- The lists are locked in one order, so that two purges cannot deadlock.
CREATE FUNCTION forget_words() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    scopes text[] := ARRAY(SELECT scope FROM dropped);
    logs bigint[] := ARRAY(SELECT sid FROM dropped);
BEGIN
    WITH lists AS (
        DELETE FROM word_lists WHERE id = ANY (ARRAY(
            SELECT id FROM word_lists WHERE scope = ANY (scopes) AND sids && logs ORDER BY id FOR UPDATE
        )) RETURNING entries
    )
    INSERT INTO vocabulary_queue SELECT scope, id, sid, weight_of(tokens, sections, long_words) FROM words
    WHERE id = ANY (ARRAY(SELECT unnest(entries) FROM lists)) AND sid <> ALL (logs);
    DELETE FROM vocabulary_queue WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM vocabulary_queue WHERE scope = ANY (scopes) AND sid = ANY (logs) FOR UPDATE SKIP LOCKED
    ));
    RETURN NULL;
END $$;

CREATE TRIGGER words_dropped AFTER DELETE ON sessions REFERENCING OLD TABLE AS dropped
    FOR EACH STATEMENT EXECUTE FUNCTION forget_words();

-- Appending

-- This differs from the function of migration 0004 in the parameters that have defaults, and in what it stores from
-- them. Replicas of an earlier release leave those out, and the type `listed` cannot change while they use it.
DROP FUNCTION append;
CREATE FUNCTION append(
    log bigint, log_state text, expected bigint, new_frames new_frame[], row_changes row_change[], shown listed,
    new_states bytea, writer text, announce boolean,
    is_subagent boolean DEFAULT NULL, workspace text DEFAULT NULL, new_facets text[] DEFAULT NULL,
    entry_texts entry_text[] DEFAULT NULL  -- one for each row change
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    s record;
    c row_change;
    e entry_text;
    old record;
    added bigint;
BEGIN
    SELECT name, scope, session_id, size, edited, context, ops, deltas, seq, entries_seq INTO s FROM sessions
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
    FOR i IN 1 .. cardinality(row_changes) LOOP
        c := row_changes[i];
        e := entry_texts[i];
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
            ELSIF s.context >= 0 THEN
                DELETE FROM words WHERE sid = log AND message_id = c.message_id;
            END IF;
        END IF;
        CASE c.kind
        WHEN 'put' THEN
            INSERT INTO messages (sid, place, seq, version, deltas, size, message_id, body)
                VALUES (log, c.place, c.seq, coalesce(old.version, 0) + 1, s.deltas, c.size, c.message_id, c.body)
                RETURNING id INTO added;
            IF e.hit_time IS NOT NULL THEN
                PERFORM add_entry(added, log, s.scope, c, e);
            ELSIF c.tokens IS NOT NULL THEN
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
            DELETE FROM words WHERE sid = log AND message_id > '';
            s.context := c.seq;
        WHEN 'add context' THEN
            INSERT INTO context VALUES (log, c.place, c.message_id, c.body);
            IF e.hit_time IS NOT NULL THEN
                PERFORM add_summary(log, s.scope, c, e);
            END IF;
        WHEN 'title' THEN
            PERFORM set_title(log, s.scope, c, e);
        WHEN 'op' THEN
            s.ops := s.ops + 1;
            INSERT INTO ops VALUES (log, s.ops, c.seq, c.body);
            DELETE FROM ops WHERE sid = log AND number = s.ops - c.size;
        END CASE;
    END LOOP;
    IF entry_texts IS NOT NULL AND s.entries_seq = expected THEN
        s.entries_seq := s.seq;
    END IF;
    UPDATE sessions SET
        claimed_by = NULL, seq = s.seq, size = s.size, edited = s.edited, context = s.context, ops = s.ops,
        deltas = s.deltas, entries_seq = s.entries_seq, (earliest_hit, latest_hit) = (
            SELECT least(earliest_hit, min(hit_time)), greatest(latest_hit, max(hit_time)) FROM unnest(entry_texts)
        ),
        states = coalesce(new_states, states), states_seq = CASE WHEN new_states IS NULL THEN states_seq ELSE s.seq END,
        listing = shown.listing, age = shown.age, blank = shown.blank, archived = shown.archived,
        pinned = shown.pinned, cwd = shown.cwd, tags = shown.tags, runner = shown.runner,
        -- An append brings a whole listing, but only its own events' entries and usage. So it renews only an empty log.
        outdated = entry_texts IS NULL OR (outdated AND expected >= 0),
        subagent = coalesce(is_subagent, subagent), more_facets = coalesce(new_facets, more_facets),
        windows_workspace = CASE WHEN is_subagent IS NULL THEN windows_workspace ELSE workspace END
        WHERE sid = log;
    IF announce THEN
        INSERT INTO changes (replica, scope, name, session_id) VALUES (writer, s.scope, s.name, s.session_id);
    END IF;
    RETURN s.size;
END $$;
