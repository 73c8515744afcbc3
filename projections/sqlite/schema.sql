-- Raise SCHEMA_VERSION in layout.py with any change here. A cache of another version is thrown away.

CREATE TABLE meta (
    version TEXT NOT NULL,
    epoch TEXT NOT NULL,  -- random: tells this database from one that took its place
    commits INTEGER NOT NULL DEFAULT 0  -- tells it from an older copy of itself
);

-- Every other row of a session changes in the same transaction as this one, which says how far they go.
CREATE TABLE sessions (
    sid INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    state TEXT NOT NULL,     -- 'current', 'earlier' (see earlier.py) or 'dropped' (see sweep.py)
    progress BLOB NOT NULL,  -- JSON, see IndexProgress
    listing BLOB NOT NULL,   -- JSON, see Listing
    states BLOB NOT NULL,    -- packed JSON: each projection's state, with its version
    checksum INTEGER         -- of progress and listing
);
CREATE INDEX sessions_by_name ON sessions (name, state);
CREATE INDEX sessions_dropped ON sessions (name) WHERE state = 'dropped';

-- The values by which the search filters find each session: see facets.py.
CREATE TABLE facets (sid INTEGER NOT NULL, facet TEXT NOT NULL, PRIMARY KEY (sid, facet)) WITHOUT ROWID;
CREATE INDEX facets_by_value ON facets (facet);

-- One row for each version of each message. It is in the history from `seq` until just before `until`.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    sid INTEGER NOT NULL,
    message_id BLOB NOT NULL,  -- text, or 16 bytes for a UUID: see key_of
    version INTEGER NOT NULL,
    place INTEGER NOT NULL,  -- orders the history; an edit in place keeps it
    seq INTEGER NOT NULL,
    until INTEGER,
    deltas INTEGER NOT NULL, -- how many the session had had: each later one adds a version, until the row ends
    doc INTEGER,             -- its rowid in `words`, if it has text, until the entry is removed
    time INTEGER,            -- the message's own, or else its event's
    size INTEGER NOT NULL,
    is_system INTEGER NOT NULL,
    is_prompt INTEGER NOT NULL,
    body BLOB NOT NULL       -- packed JSON
);
-- Rows are never deleted on their own, so the highest version here is the id's high-water mark.
CREATE UNIQUE INDEX messages_by_id ON messages (sid, message_id, version);
-- These two indexes are separate so that reading the present never steps over the past.
CREATE INDEX messages_current ON messages (sid, place) WHERE until IS NULL;
CREATE INDEX messages_past ON messages (sid, place, seq, until) WHERE until IS NOT NULL;
CREATE INDEX messages_ended ON messages (sid, until, place) WHERE until IS NOT NULL;
CREATE INDEX messages_system ON messages (sid, place) WHERE until IS NULL AND is_system;
CREATE INDEX prompts_current ON messages (sid, place) WHERE until IS NULL AND is_prompt;
CREATE INDEX prompts_past ON messages (sid, place, seq, until) WHERE until IS NOT NULL AND is_prompt;
CREATE UNIQUE INDEX messages_by_doc ON messages (doc) WHERE doc IS NOT NULL;
CREATE INDEX messages_unswept ON messages (doc) WHERE until IS NOT NULL AND doc IS NOT NULL;

-- Each replacement of the whole history: see LastReplacement.
CREATE TABLE replacements (
    sid INTEGER NOT NULL, seq INTEGER NOT NULL, deltas INTEGER NOT NULL, first_place INTEGER NOT NULL,
    PRIMARY KEY (sid, seq)
) WITHOUT ROWID;

-- One row for each event that took messages out of the history: see BranchRow.
CREATE TABLE branches (
    sid INTEGER NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL, reason BLOB, length INTEGER NOT NULL,
    first_row INTEGER NOT NULL, last_row INTEGER NOT NULL, after_row INTEGER, PRIMARY KEY (sid, seq)
) WITHOUT ROWID;

-- One row for each turn that did not complete, and for each compaction: see projections/mark_rows.py.
CREATE TABLE marks (
    sid INTEGER NOT NULL, message_id BLOB NOT NULL, kind INTEGER NOT NULL, seq INTEGER NOT NULL,
    body BLOB NOT NULL, summary BLOB NOT NULL  -- both packed
);
CREATE UNIQUE INDEX marks_by_id ON marks (sid, message_id, kind, seq);

-- One row for each event that annotates a message: see AnnotationRow.
CREATE TABLE annotations (sid INTEGER NOT NULL, message_id BLOB NOT NULL, seq INTEGER NOT NULL, body BLOB NOT NULL);
CREATE UNIQUE INDEX annotations_by_id ON annotations (sid, message_id, seq);

-- Where a type first occurs in each stretch of a log: see projections/type_rows.py.
CREATE TABLE event_types (sid INTEGER NOT NULL, type BLOB NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (sid, type, seq))
WITHOUT ROWID;

-- The messages of the last context/replace, as since edited.
CREATE TABLE context (
    id INTEGER PRIMARY KEY, sid INTEGER NOT NULL, message_id BLOB NOT NULL, size INTEGER NOT NULL,
    is_system INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE UNIQUE INDEX context_by_id ON context (sid, message_id);
CREATE INDEX context_current ON context (sid, id);
CREATE INDEX context_system ON context (sid, id) WHERE is_system;

-- Places to start reading a log, other than its beginning.
CREATE TABLE waypoints (
    sid INTEGER NOT NULL, seq INTEGER NOT NULL, offset INTEGER NOT NULL, crc INTEGER NOT NULL, PRIMARY KEY (sid, seq)
) WITHOUT ROWID;

-- The latest `op` fields, numbered within their session.
CREATE TABLE ops (sid INTEGER NOT NULL, number INTEGER NOT NULL, op BLOB NOT NULL, PRIMARY KEY (sid, number))
WITHOUT ROWID;

-- The search entries that are not messages of the history: summaries, and a title, whose message_id is empty.
CREATE TABLE other_entries (
    doc INTEGER PRIMARY KEY, sid INTEGER NOT NULL, message_id BLOB NOT NULL, time INTEGER NOT NULL,
    size INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX other_entries_by_id ON other_entries (sid, message_id);

-- Bounds on the docs and times of all the search entries that a session has had.
CREATE TABLE spans (
    sid INTEGER PRIMARY KEY, scope TEXT NOT NULL, first_doc INTEGER NOT NULL, last_doc INTEGER NOT NULL,
    earliest INTEGER NOT NULL, latest INTEGER NOT NULL
);
CREATE INDEX spans_by_scope ON spans (scope);

-- A row for each search entry: see words.py. Rowids rise with the time of writing, so newest-first needs no sort.
CREATE VIRTUAL TABLE words USING fts5 (
    reply, prompt, reasoning, tool_call, tool_result, context, summary, title,
    content='', columnsize=0, tokenize='ascii'
);
-- Each transaction adds a segment. Merging 16 at a time, and not 4, rewrites each entry half as often.
INSERT INTO words (words, rank) VALUES ('automerge', 16), ('crisismerge', 64);

-- See vocabulary.py. The rowids of `trigrams` are the ids of `vocabulary`.
CREATE TABLE vocabulary (id INTEGER PRIMARY KEY, word TEXT NOT NULL UNIQUE);
CREATE VIRTUAL TABLE trigrams USING fts5 (
    word, content='', columnsize=0, detail=none, tokenize='trigram case_sensitive 1'
);
CREATE VIRTUAL TABLE words_in_use USING fts5vocab (words, row);

-- One row for each reply that has token usage: see projections/usage_rows.py.
CREATE TABLE usage (
    sid INTEGER NOT NULL, key INTEGER NOT NULL, turn INTEGER NOT NULL, time INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL, model BLOB NOT NULL, input INTEGER NOT NULL, output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL, reasoning INTEGER NOT NULL, PRIMARY KEY (sid, key)
) WITHOUT ROWID;
CREATE INDEX usage_by_time ON usage (time, fingerprint);
