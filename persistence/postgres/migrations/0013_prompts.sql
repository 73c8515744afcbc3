-- For listing a history's prompts without reading the messages between them.
LOCK TABLE messages IN SHARE MODE;

-- This is Message.is_prompt. It reads the body, so that the rows of earlier releases are found too: see `is_system`.
-- The high cost makes the planner prefer the indexes below to calling it for each row of a session.
CREATE FUNCTION is_prompt(body bytea) RETURNS boolean LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 100000 AS $$
DECLARE
    plain text;
BEGIN
    IF substring(body FROM position(',"role":"' IN substring(body FOR 1300)) + 9 FOR 5) <> 'user"' THEN
        RETURN false;
    ELSIF position('"source":{' IN body) = 0 THEN
        RETURN true;
    END IF;
    -- The JSON parser refuses an escaped NUL, and what the database's encoding lacks, so every escape is defaced first.
    -- `encode` doubles each backslash, and escapes each byte that is not ASCII.
    plain := replace(replace(encode(body, 'escape'), E'\\\\\\\\', '_'), E'\\\\"', '_');
    RETURN coalesce(replace(plain, E'\\', '_')::json #>> '{source,kind}', 'user') = 'user';
END $$;

CREATE INDEX prompts_current ON messages (sid, place) WHERE until IS NULL AND is_prompt(body);
CREATE INDEX prompts_past ON messages (sid, place) WHERE until IS NOT NULL AND is_prompt(body);
