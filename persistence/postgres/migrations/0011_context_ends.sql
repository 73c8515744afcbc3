-- For reading a context from its end, and for finding its system messages without reading the rest.

-- Taking the locks together, in the order that an append does, keeps a deadlock with a running replica unlikely.
LOCK TABLE messages, context IN SHARE MODE;

-- The role is read from the body, so that the rows of earlier releases are found too. A body begins with its id, which
-- has at most 1,200 bytes and no bare quote, and its role comes next.
CREATE FUNCTION is_system(body bytea) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT substring(body FROM position(',"role":"' IN substring(body FOR 1300)) + 9 FOR 7) = 'system"'
$$;

-- ANALYZE keeps no statistics of an index's condition, so these put no text there.
CREATE INDEX messages_system ON messages (sid, place) WHERE until IS NULL AND is_system(body);
CREATE INDEX context_system ON context (sid, place) WHERE is_system(body);
CREATE INDEX context_by_place ON context (sid, place);

-- Asking for the message's last version leaves the planner one index. With a condition on `until`, a plan that was made
-- while the table was small read the whole session for each message of a context.
CREATE OR REPLACE FUNCTION add_summary(log bigint, owner text, c row_change, e entry_text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (
        SELECT until IS NULL FROM messages WHERE sid = log AND message_id = c.message_id ORDER BY version DESC LIMIT 1
    ) IS NOT TRUE THEN
        PERFORM add_entry(nextval('messages_id_seq'), log, owner, c, e);
    END IF;
END $$;
