-- This and the next two migrations go together. Replicas of an earlier release cannot use what they leave.
-- The tables are copied, so reads and writes wait. The locks are taken in the order that an append takes them.
LOCK TABLE sessions, frames, messages, words, context, ops, changes;

-- Sessions

-- One row for each log. The columns of fixed size come first, so that none needs padding.
CREATE TABLE new_sessions (
    sid bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME sids),
    -- A chunk changes only these four. They lie together because the WAL holds all from the first change to the last.
    seq bigint NOT NULL DEFAULT -1,  -- The head, which a commit compares and sets.
    size bigint NOT NULL DEFAULT 0,
    active_at bigint,  -- of the open turn. The listing may have an earlier time.
    ops bigint NOT NULL DEFAULT 0,

    made_at timestamptz NOT NULL DEFAULT now(),
    deleted_at bigint,
    compacted bigint NOT NULL DEFAULT -1,  -- the seq through which its frames are compact
    states_seq bigint NOT NULL DEFAULT -1,  -- of the actor's checkpoint, which is in `states`
    edited bigint NOT NULL DEFAULT -1,  -- seq of the last event that ended a message's row
    context bigint NOT NULL DEFAULT -1,  -- seq of the context/replace in force
    claimed_until timestamptz,  -- Until then only the replica in `claimed_by` may append.

    -- An earlier release left out some rows, and these say how far they have been added. Null means all the way.
    branches_seq bigint NOT NULL DEFAULT -1,
    marks_seq bigint,
    event_rows_seq bigint,

    -- From here to `runner` are the parts of the listing that queries filter and sort by.
    age bigint,  -- minus updatedAt, so that the order is one row comparison
    workspace bigint,  -- the facet of its folder
    deltas integer NOT NULL DEFAULT 0,
    blank boolean,
    archived boolean,
    pinned boolean,
    subagent boolean,
    outdated boolean NOT NULL DEFAULT false,  -- See projections/postgres/outdated.py.
    lacks_annotations boolean NOT NULL DEFAULT false,
    facets bigint[] NOT NULL DEFAULT '{}',
    runner text,  -- of the open turn, if it is a gateway

    name text NOT NULL,
    scope text NOT NULL,
    session_id bytea NOT NULL,
    -- Nothing can see a staged log, which is being copied in. One that is aside is what a repair kept, and has no index.
    state text NOT NULL CONSTRAINT known_state CHECK (state IN ('staged', 'present', 'trashed', 'aside')),
    claimed_by text,
    header bytea NOT NULL,
    listing bytea,
    states bytea NOT NULL DEFAULT '{}'
) WITH (fillfactor = 90);

-- This is `facet_key` of projections/postgres/listings.py.
CREATE FUNCTION facet_key(scope text, facet text) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT ('x' || left(encode(sha256(convert_to(scope || facet, 'UTF8')), 'hex'), 16))::bit(64)::bigint
$$;

INSERT INTO new_sessions OVERRIDING SYSTEM VALUE
SELECT sid, seq, size, NULL, ops, made_at, deleted_at, compacted, states_seq, edited, context, NULL,
    branches_seq, CASE WHEN lacks_marks THEN marks_seq END, event_rows_seq,
    age, facet_key(scope, 'cwd=' || coalesce(windows_workspace, cwd)), deltas, blank, archived, pinned, subagent,
    true, lacks_annotations,
    ARRAY(
        SELECT facet_key(scope, facet) FROM (
            SELECT unnest(more_facets)
            UNION SELECT 'tag=' || unnest(tags)
            UNION SELECT coalesce('cwd=' || coalesce(windows_workspace, cwd), 'no_cwd=True')
            UNION SELECT 'pinned=True' WHERE pinned
            UNION SELECT 'subagents=True' WHERE subagent
        ) every (facet) ORDER BY 1
    ),
    runner, name, scope, session_id, state, NULL, header, listing, coalesce(states, '{}')
FROM sessions;
SELECT setval('sids', last_value, is_called) FROM sessions_sid_seq;

-- With these go their triggers, the functions of their rows, and the foreign keys that cost each new row a check.
DROP TABLE sessions, facets, workspace_counts CASCADE;
DROP FUNCTION facet_key, follow_session;
ALTER TABLE new_sessions RENAME TO sessions;

ALTER TABLE sessions ADD PRIMARY KEY (sid);
CREATE UNIQUE INDEX sessions_present ON sessions (name) WHERE state = 'present';
CREATE INDEX sessions_absent ON sessions (scope, state, name) WHERE state <> 'present';
-- This and `facets_listed` are read backwards. New sessions then go at the end, which leaves the pages fuller.
CREATE INDEX sessions_listed ON sessions (scope, archived, subagent, age DESC, session_id DESC) WHERE state = 'present';
CREATE INDEX sessions_running ON sessions (runner) WHERE runner IS NOT NULL;
CREATE INDEX sessions_outdated ON sessions (scope) WHERE state = 'present' AND outdated;
-- Were this condition on the state, a search by name might choose this index.
CREATE INDEX sessions_trashed ON sessions (scope, deleted_at, name COLLATE "C") WHERE deleted_at IS NOT NULL;
-- No id is empty: the condition only keeps other queries from choosing this index.
CREATE INDEX sessions_by_id ON sessions (scope, state, session_id) WHERE session_id > '';

-- Facets

-- A row for each value by which the list finds a present session. Each owner's facets have keys of their own.
CREATE TABLE facets (
    facet bigint NOT NULL, sid bigint NOT NULL, age bigint NOT NULL, archived boolean NOT NULL, session_id bytea NOT NULL
);
INSERT INTO facets SELECT unnest(facets), sid, age, archived, session_id FROM sessions WHERE state = 'present';
CREATE INDEX facets_listed ON facets (facet, archived, age DESC, session_id DESC);

-- The rows of one workspace add up to its number of sessions. There are several only after commits have overlapped.
CREATE TABLE workspace_counts (
    facet bigint NOT NULL, count bigint NOT NULL, archived boolean NOT NULL, scope text NOT NULL
);
INSERT INTO workspace_counts SELECT workspace, count(*), archived, scope FROM sessions
    WHERE state = 'present' AND workspace IS NOT NULL GROUP BY workspace, archived, scope;
CREATE INDEX workspace_counts_by_facet ON workspace_counts (scope, archived, facet);

-- This merges the workspace's rows into one, but passes over any that another commit holds. So it never waits.
CREATE FUNCTION add_to_count(s sessions, change integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF s.state = 'present' AND s.workspace IS NOT NULL THEN
        WITH merged AS (
            DELETE FROM workspace_counts WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM workspace_counts
                WHERE scope = s.scope AND archived = s.archived AND facet = s.workspace FOR UPDATE SKIP LOCKED
            )) RETURNING count
        )
        INSERT INTO workspace_counts SELECT s.workspace, total, s.archived, s.scope
        FROM (SELECT coalesce(sum(count), 0) + change FROM merged) added (total) WHERE total <> 0;
    END IF;
END $$;

-- The settings keep a plan that was made while the tables were small from reading all of them for each commit.
CREATE FUNCTION follow_session() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF (OLD.state, OLD.archived, OLD.facets) = (NEW.state, NEW.archived, NEW.facets) THEN
        UPDATE facets SET age = NEW.age
            WHERE facet = ANY (OLD.facets) AND archived = OLD.archived AND age = OLD.age AND session_id = OLD.session_id;
        RETURN NULL;
    END IF;
    DELETE FROM facets WHERE OLD.state = 'present'
        AND facet = ANY (OLD.facets) AND archived = OLD.archived AND age = OLD.age AND session_id = OLD.session_id;
    INSERT INTO facets SELECT unnest(NEW.facets), NEW.sid, NEW.age, NEW.archived, NEW.session_id
        WHERE NEW.state = 'present';
    IF (OLD.state, OLD.archived, OLD.workspace) IS DISTINCT FROM (NEW.state, NEW.archived, NEW.workspace) THEN
        PERFORM add_to_count(OLD, -1), add_to_count(NEW, 1);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER changed AFTER UPDATE ON sessions FOR EACH ROW WHEN (
    'present' IN (OLD.state, NEW.state) AND
    (OLD.state, OLD.age, OLD.archived, OLD.facets) IS DISTINCT FROM (NEW.state, NEW.age, NEW.archived, NEW.facets)
) EXECUTE FUNCTION follow_session();
CREATE TRIGGER dropped AFTER DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION follow_session();

-- Messages

-- Messages and summaries share it, because each is an entry of the search.
CREATE SEQUENCE entry_ids;
SELECT setval('entry_ids', last_value, is_called) FROM messages_id_seq;

-- This is `stored_id` of projections/postgres/rows.py.
CREATE FUNCTION stored_id(id bytea) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN length(id) = 36 AND encode(id, 'escape') ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
        THEN '\xff'::bytea || decode(replace(encode(id, 'escape'), '-', ''), 'hex') ELSE id END
$$;
UPDATE marks SET message_id = stored_id(message_id);

-- One row for each version of each message. It is in the history from `seq` until just before `until`.
CREATE TABLE new_messages (
    id bigint NOT NULL,
    sid bigint NOT NULL,
    place bigint NOT NULL,
    seq bigint NOT NULL,
    until bigint,
    time bigint,  -- Its own, or else its event's. An earlier release may have left it to `fill_entries`.
    version integer NOT NULL,
    deltas integer NOT NULL,
    size integer NOT NULL,  -- of its JSON
    is_prompt boolean NOT NULL,
    is_system boolean NOT NULL,
    message_id bytea NOT NULL,
    packed bytea NOT NULL  -- See `body_in` in projections/postgres/rows.py.
);
ALTER TABLE new_messages ALTER packed SET STORAGE EXTERNAL;
INSERT INTO new_messages
SELECT id, m.sid, place, seq, until,
    coalesce(hit_time, CASE WHEN position('"time":' IN m.body) = 0 THEN w.time END),
    version, deltas, m.size, is_prompt(m.body), is_system(m.body), stored_id(m.message_id), m.body
FROM messages m LEFT JOIN words w USING (id);
DROP TABLE messages;
ALTER TABLE new_messages RENAME TO messages;

ALTER TABLE messages ADD PRIMARY KEY (id);
CREATE UNIQUE INDEX messages_by_id ON messages (sid, message_id, version);
CREATE INDEX messages_current ON messages (sid, place) WHERE until IS NULL;
CREATE INDEX messages_past ON messages (sid, place) WHERE until IS NOT NULL;
CREATE INDEX prompts_current ON messages (sid, place) WHERE until IS NULL AND is_prompt;
CREATE INDEX prompts_past ON messages (sid, place) WHERE until IS NOT NULL AND is_prompt;
CREATE INDEX messages_system ON messages (sid, place) WHERE until IS NULL AND is_system;
-- No message is empty: the condition on the size only keeps the queries of pages from choosing this index.
CREATE INDEX messages_ended ON messages (sid, until) WHERE until IS NOT NULL AND size > 0;

-- The messages of the context/replace in force.
CREATE TABLE new_context (
    sid bigint NOT NULL,
    place bigint NOT NULL,
    entry bigint,  -- while it is a summary: see projections/search/entries.py
    size integer NOT NULL,
    is_system boolean NOT NULL,
    message_id bytea NOT NULL,
    packed bytea NOT NULL
);
ALTER TABLE new_context ALTER packed SET STORAGE EXTERNAL;
INSERT INTO new_context SELECT sid, place, NULL, octet_length(body), is_system(body), stored_id(message_id), body
FROM context;
DROP TABLE context;
DROP FUNCTION is_prompt, is_system, stored_id;
ALTER TABLE new_context RENAME TO context;

ALTER TABLE context ADD PRIMARY KEY (sid, message_id);
CREATE INDEX context_by_place ON context (sid, place);
CREATE INDEX context_system ON context (sid, place) WHERE is_system;
CREATE INDEX context_summaries ON context (entry) WHERE entry IS NOT NULL;

-- Receipts

-- In this order an owner's receipts lie together, whatever the database's locale.
ALTER TABLE receipts ALTER digest TYPE text COLLATE "C";

-- Statistics would keep samples of these after a purge. Even a hash would tell that a known value was once here.
ALTER TABLE sessions
    ALTER name SET STATISTICS 0, ALTER session_id SET STATISTICS 0, ALTER header SET STATISTICS 0,
    ALTER listing SET STATISTICS 0, ALTER states SET STATISTICS 0,
    ALTER facets SET STATISTICS 0, ALTER workspace SET STATISTICS 0;
ALTER TABLE facets ALTER facet SET STATISTICS 0, ALTER session_id SET STATISTICS 0;
ALTER TABLE workspace_counts ALTER facet SET STATISTICS 0;
ALTER TABLE messages ALTER message_id SET STATISTICS 0, ALTER packed SET STATISTICS 0;
ALTER TABLE context ALTER message_id SET STATISTICS 0, ALTER packed SET STATISTICS 0;

-- A new table has no statistics until autovacuum comes to it, and the first calls need them. Those of a small table
-- would do harm, because a plan that reads all of it would be kept while it grows.
DO $$
BEGIN
    IF EXISTS (SELECT FROM sessions OFFSET 1000) THEN
        ANALYZE sessions, facets, messages;
    END IF;
END $$;
