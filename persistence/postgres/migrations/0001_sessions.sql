-- A released migration is never edited: add a file with the next number.
-- Whatever a user wrote is bytea or a hash, because text and jsonb refuse NUL.

-- One row for each log. A log is 'staged' while it is being copied in, and nothing can see it.
CREATE TABLE sessions (
    sid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    scope text NOT NULL,
    session_id bytea NOT NULL,
    header bytea NOT NULL,
    state text NOT NULL CHECK (state IN ('staged', 'present', 'trashed')),
    made_at timestamptz NOT NULL DEFAULT now(),
    deleted_at bigint,
    -- The head, which an append compares and sets.
    seq bigint NOT NULL DEFAULT -1,
    size bigint NOT NULL DEFAULT 0,
    -- A replica that keeps losing may claim the next append, for a moment. This decides only whose turn it is.
    claimed_by text,
    claimed_until timestamptz,
    -- The actor's checkpoint. It trails the head while a turn streams.
    states bytea,
    states_seq bigint NOT NULL DEFAULT -1,
    -- The list's projection, and the parts of it that the list filters and sorts by.
    listing bytea,
    age bigint,  -- minus updatedAt, so that the order is one row comparison
    blank boolean,
    archived boolean,
    pinned boolean,
    cwd text,
    tags text[],
    runner text,  -- of the open turn, if it is a gateway
    edited bigint NOT NULL DEFAULT -1,  -- seq of the last event that ended a message's row
    context bigint NOT NULL DEFAULT -1,  -- seq of the context/replace in force
    ops bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 80);
CREATE UNIQUE INDEX sessions_present ON sessions (name) WHERE state = 'present';
CREATE INDEX sessions_absent ON sessions (scope, state, name) WHERE state <> 'present';
CREATE INDEX sessions_listed ON sessions (scope, archived, age, session_id) WHERE state = 'present';
CREATE INDEX sessions_by_cwd ON sessions (scope, cwd, archived, age, session_id) WHERE state = 'present' AND cwd IS NOT NULL;
CREATE INDEX sessions_pinned ON sessions (scope, archived, age, session_id) WHERE state = 'present' AND pinned;
CREATE INDEX sessions_by_tag ON sessions USING gin (tags) WHERE state = 'present' AND tags <> '{}';
CREATE INDEX sessions_running ON sessions (runner) WHERE runner IS NOT NULL;

-- The log: the same checksummed Zstandard frames as in a file.
CREATE TABLE frames (
    sid bigint NOT NULL,
    last_seq bigint NOT NULL,
    text_size integer NOT NULL,
    frame bytea NOT NULL,
    PRIMARY KEY (sid, last_seq)
);
ALTER TABLE frames ALTER frame SET STORAGE EXTERNAL;

-- One row for each version of each message. It is in the history from `seq` until just before `until`.
CREATE TABLE messages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sid bigint NOT NULL,
    place bigint NOT NULL,
    seq bigint NOT NULL,
    until bigint,
    version integer NOT NULL,
    size integer NOT NULL,
    message_id bytea NOT NULL,
    body bytea NOT NULL
);
CREATE UNIQUE INDEX messages_by_id ON messages (sid, message_id, version);
CREATE INDEX messages_current ON messages (sid, place) WHERE until IS NULL;
CREATE INDEX messages_past ON messages (sid, place) WHERE until IS NOT NULL;

CREATE TABLE replacements (sid bigint NOT NULL, seq bigint NOT NULL, PRIMARY KEY (sid, seq));

CREATE TABLE context (
    sid bigint NOT NULL, place bigint NOT NULL, message_id bytea NOT NULL, body bytea NOT NULL,
    PRIMARY KEY (sid, message_id)
);

CREATE TABLE ops (
    sid bigint NOT NULL, number bigint NOT NULL, seq bigint NOT NULL, op bytea NOT NULL, PRIMARY KEY (sid, number)
);

-- The tokens of each current message, between spaces. tsvector would lose positions in a long text.
CREATE TABLE words (
    id bigint PRIMARY KEY, sid bigint NOT NULL, time bigint NOT NULL, scope text NOT NULL, tokens text NOT NULL
);
CREATE INDEX words_by_token ON words USING gin (string_to_array(tokens, ' '));
CREATE INDEX words_by_time ON words (scope, time, id);
CREATE INDEX words_by_session ON words (sid, time, id);

-- Recent changes to the list, for replicas that have subscribers to it.
CREATE TABLE changes (
    xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    made_at timestamptz NOT NULL DEFAULT now(),
    replica text NOT NULL,
    scope text NOT NULL,
    name text NOT NULL,
    session_id bytea NOT NULL
);
CREATE INDEX changes_by_xid ON changes (xid);

CREATE TABLE replicas (runner text PRIMARY KEY, seen_at timestamptz NOT NULL);

CREATE TABLE receipts (digest text PRIMARY KEY);

CREATE TYPE new_frame AS (last_seq bigint, text_size integer, frame bytea);
CREATE TYPE row_change AS (
    kind text, seq bigint, time bigint, place bigint, message_id bytea, size integer, body bytea, tokens text
);
CREATE TYPE listed AS (
    listing bytea, age bigint, blank boolean, archived boolean, pinned boolean, cwd text, tags text[], runner text
);

-- One commit, if the head is still at `expected`. Returns the log's new size, or null if another got there first.
-- It only stores: what to store was decided by the code that the file back end runs too.
CREATE FUNCTION append(
    log bigint, log_state text, expected bigint, new_frames new_frame[], row_changes row_change[], shown listed,
    new_states bytea, writer text, announce boolean
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    s record;
    c row_change;
    old record;
    added bigint;
BEGIN
    SELECT name, scope, session_id, size, edited, context, ops, seq INTO s FROM sessions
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
            SELECT id, version, place, until IS NULL AS current INTO old FROM messages
                WHERE sid = log AND message_id = c.message_id ORDER BY version DESC LIMIT 1;
            IF old.current THEN
                UPDATE messages SET until = c.seq WHERE id = old.id;
                DELETE FROM words WHERE id = old.id;
                s.edited := c.seq;
                c.place := old.place;
            END IF;
        END IF;
        CASE c.kind
        WHEN 'put' THEN
            INSERT INTO messages (sid, place, seq, version, size, message_id, body)
                VALUES (log, c.place, c.seq, coalesce(old.version, 0) + 1, c.size, c.message_id, c.body)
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
            UPDATE messages SET until = c.seq WHERE sid = log AND until IS NULL;
            DELETE FROM words WHERE sid = log;
            INSERT INTO replacements VALUES (log, c.seq);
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
        states = coalesce(new_states, states), states_seq = CASE WHEN new_states IS NULL THEN states_seq ELSE s.seq END,
        listing = shown.listing, age = shown.age, blank = shown.blank, archived = shown.archived,
        pinned = shown.pinned, cwd = shown.cwd, tags = shown.tags, runner = shown.runner
        WHERE sid = log;
    IF announce THEN
        INSERT INTO changes (replica, scope, name, session_id) VALUES (writer, s.scope, s.name, s.session_id);
    END IF;
    RETURN s.size;
END $$;

CREATE FUNCTION drop_logs(logs bigint[]) RETURNS void LANGUAGE sql AS $$
    DELETE FROM sessions WHERE sid = ANY (logs);
    DELETE FROM frames WHERE sid = ANY (logs);
    DELETE FROM messages WHERE sid = ANY (logs);
    DELETE FROM replacements WHERE sid = ANY (logs);
    DELETE FROM context WHERE sid = ANY (logs);
    DELETE FROM ops WHERE sid = ANY (logs);
    DELETE FROM words WHERE sid = ANY (logs);
$$;

-- Moves a log from one state to another; with `replaced`, in place of that log, if its head is still `replaced_seq`.
CREATE FUNCTION move_log(
    log bigint, old_state text, new_state text, deleted bigint, replaced bigint, replaced_seq bigint, announcer text
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    s record;
BEGIN
    IF replaced IS NOT NULL THEN
        PERFORM FROM sessions WHERE sid = replaced AND seq = replaced_seq AND state = 'present' FOR UPDATE;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
        PERFORM drop_logs(ARRAY[replaced]);
    END IF;
    UPDATE sessions SET state = new_state, deleted_at = deleted WHERE sid = log AND state = old_state
        RETURNING scope, name, session_id INTO STRICT s;
    INSERT INTO changes (replica, scope, name, session_id) VALUES (announcer, s.scope, s.name, s.session_id);
    RETURN true;
EXCEPTION WHEN unique_violation OR no_data_found THEN
    RETURN false;
END $$;
