-- An owner's segments that have entries of any of these logs. A null stands for every log.
-- There may be thousands of logs, so they are hashed once for all segments. The operator && would compare each pair.
CREATE OR REPLACE FUNCTION segments_with(owner text, logs bigint[]) RETURNS SETOF segments LANGUAGE sql STABLE AS $$
    SELECT * FROM segments WHERE scope = owner AND (logs IS NULL OR (
        first_sid <= ANY (logs) AND last_sid >= ANY (logs)
        AND (SELECT bool_or(sid IN (SELECT unnest(logs))) FROM unnest(sids) sid)
    ))
$$;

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
            WHERE id = ANY (ARRAY(SELECT id FROM segments_with(owner, logs))) RETURNING id
        )
        DELETE FROM segment_pages WHERE segment = ANY (ARRAY(SELECT id FROM emptied));
        DELETE FROM segments WHERE scope = owner AND pages = 0 AND sids = '{}';
    END LOOP;
END $$;

DROP FUNCTION IF EXISTS holds_any;
