-- Each owner gets a search index of their own: see projections/postgres/search/__init__.py.

-- The entries that are in no segment yet.
CREATE TABLE search_queue (
    time bigint NOT NULL,  -- of writing. With the id, it is the entry's key.
    id bigint NOT NULL,
    sid bigint NOT NULL,
    hit_time bigint NOT NULL,
    queued_at timestamptz NOT NULL,
    size integer NOT NULL,  -- of its text
    scope text NOT NULL,
    tokens text  -- Null if an earlier release wrote the entry. A search then reads the message itself.
);
ALTER TABLE search_queue ALTER tokens SET STORAGE EXTERNAL, ALTER tokens SET STATISTICS 0;
INSERT INTO search_queue SELECT w.time, id, m.sid, coalesce(m.time, w.time), '-infinity', m.size, scope, NULL
    FROM messages m JOIN words w USING (id);
CREATE INDEX search_queue_by_key ON search_queue (scope, time, id);

DROP TABLE words, word_lists, vocabulary_queue;
DROP FUNCTION forget_words, fill_entries, set_title, add_summary, add_entry, weight_of;

CREATE TABLE segments (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- These bounds let a search or a purge pass over a segment without opening it.
    oldest bigint NOT NULL,
    newest bigint NOT NULL,
    earliest_hit bigint NOT NULL,
    latest_hit bigint NOT NULL,
    first_sid bigint NOT NULL,
    last_sid bigint NOT NULL,
    weight bigint NOT NULL,
    pages integer NOT NULL,  -- An emptied segment has 0, because a purge has taken its words.
    scope text NOT NULL,
    unreadable integer[] NOT NULL,  -- the positions of the entries whose messages could not be read
    sids bigint[] NOT NULL,
    directory bytea NOT NULL
);
ALTER TABLE segments ALTER directory SET STORAGE EXTERNAL, ALTER directory SET STATISTICS 0, ALTER sids SET STATISTICS 0;
CREATE INDEX segments_by_scope ON segments (scope);
CREATE INDEX segments_emptied ON segments (scope) WHERE pages = 0;

CREATE TABLE segment_pages (
    segment bigint NOT NULL,
    number integer NOT NULL,
    words text NOT NULL,
    postings bytea NOT NULL,
    PRIMARY KEY (segment, number)
);
ALTER TABLE segment_pages
    ALTER words SET STORAGE EXTERNAL, ALTER words SET STATISTICS 0,
    ALTER postings SET STORAGE EXTERNAL, ALTER postings SET STATISTICS 0;

-- Who is making a segment for an owner. It only saves two replicas from doing the same work.
CREATE TABLE segment_claims (scope text PRIMARY KEY, replica text NOT NULL, until timestamptz NOT NULL);

-- The operator && would compare each number of one array with each of the other.
CREATE FUNCTION holds_any(first_sid bigint, last_sid bigint, sids bigint[], logs bigint[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT first_sid <= ANY (logs) AND last_sid >= ANY (logs) AND EXISTS (SELECT unnest(sids) INTERSECT SELECT unnest(logs))
$$;

-- A purge and the storing of a segment take turns, so that the words of a purged session cannot come back.
CREATE FUNCTION lock_segments(owner text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtext('sessiongate.segments'), hashtext(owner))
$$;

CREATE TYPE queued_entry AS (time bigint, id bigint, sid bigint, queued_at timestamptz);
CREATE TYPE new_page AS (number integer, words text, postings bytea);
CREATE TYPE new_segment AS (
    oldest bigint, newest bigint, earliest_hit bigint, latest_hit bigint, weight bigint,
    unreadable integer[], sids bigint[], directory bytea, pages new_page[]
);

-- Puts a segment, or a null if no entry is left, in place of some queued entries and some older segments.
-- It changes nothing if some of its sessions have been purged since their text was read, and returns those.
-- Nor does it if anything else that it was made from is gone, as it may be after a failover.
CREATE FUNCTION store_segment(owner text, made new_segment, taken queued_entry[], replaced bigint[]) RETURNS bigint[]
LANGUAGE plpgsql SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    purged bigint[];
    places tid[];
    is_whole boolean;
    added bigint;
BEGIN
    PERFORM lock_segments(owner);
    purged := ARRAY(
        SELECT log FROM unnest(made.sids) log WHERE (SELECT scope FROM sessions WHERE sid = log) IS DISTINCT FROM owner
    );
    IF purged <> '{}' THEN
        RETURN purged;
    END IF;
    SELECT array_agg(q.ctid), bool_and(q.ctid IS NOT NULL OR NOT EXISTS (SELECT FROM sessions WHERE sid = t.sid OFFSET 0))
    INTO places, is_whole FROM unnest(taken) t LEFT JOIN LATERAL (
        SELECT ctid FROM search_queue WHERE scope = owner AND time = t.time AND id = t.id AND queued_at = t.queued_at OFFSET 0
    ) q ON true;
    IF NOT is_whole OR cardinality(replaced) > (SELECT count(*) FROM segments WHERE id = ANY (replaced) AND scope = owner) THEN
        RETURN NULL;
    END IF;
    DELETE FROM search_queue WHERE ctid = ANY (places);
    DELETE FROM segments WHERE id = ANY (replaced);
    DELETE FROM segment_pages WHERE segment = ANY (replaced);
    IF made.sids IS NOT NULL THEN
        INSERT INTO segments VALUES (
            DEFAULT, made.oldest, made.newest, made.earliest_hit, made.latest_hit,
            made.sids[1], made.sids[cardinality(made.sids)], made.weight, cardinality(made.pages), owner,
            made.unreadable, made.sids, made.directory
        ) RETURNING id INTO added;
        INSERT INTO segment_pages SELECT added, * FROM unnest(made.pages);
    END IF;
    RETURN NULL;
END $$;

-- A segment that has one of these logs loses all of its words. A replica then makes it again from the other entries.
CREATE OR REPLACE FUNCTION drop_logs(logs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    owners text[];
    owner text;
BEGIN
    WITH dropped AS (DELETE FROM sessions WHERE sid = ANY (logs) RETURNING scope)
    SELECT ARRAY(SELECT DISTINCT scope FROM dropped ORDER BY scope) INTO owners;
    DELETE FROM frames WHERE sid = ANY (logs);
    DELETE FROM messages WHERE sid = ANY (logs);
    DELETE FROM replacements WHERE sid = ANY (logs);
    DELETE FROM context WHERE sid = ANY (logs);
    DELETE FROM ops WHERE sid = ANY (logs);
    DELETE FROM usage WHERE sid = ANY (logs);
    DELETE FROM branches WHERE sid = ANY (logs);
    DELETE FROM marks WHERE sid = ANY (logs);
    DELETE FROM event_types WHERE sid = ANY (logs);
    DELETE FROM annotations WHERE sid = ANY (logs);
    FOREACH owner IN ARRAY owners LOOP
        PERFORM lock_segments(owner);
        DELETE FROM search_queue WHERE scope = owner AND sid = ANY (logs);
        WITH emptied AS (
            UPDATE segments SET pages = 0, sids = ARRAY(SELECT unnest(sids) EXCEPT SELECT unnest(logs))
            WHERE scope = owner AND holds_any(first_sid, last_sid, sids, logs) RETURNING id
        )
        DELETE FROM segment_pages WHERE segment = ANY (ARRAY(SELECT id FROM emptied));
        DELETE FROM segments WHERE scope = owner AND pages = 0 AND sids = '{}';
    END LOOP;
END $$;
