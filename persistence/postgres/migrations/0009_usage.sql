-- One row for each reply that has token usage: see projections/usage_rows.py.
-- The rows of logs that an earlier release wrote are made by projections/postgres/outdated.py.
CREATE TABLE usage (
    sid bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    key bigint NOT NULL,
    turn bigint NOT NULL,
    time bigint NOT NULL,
    fingerprint integer NOT NULL,
    input integer NOT NULL,
    output integer NOT NULL,
    cache_read integer NOT NULL,
    cache_write integer NOT NULL,
    reasoning integer NOT NULL,
    model bytea NOT NULL,
    PRIMARY KEY (sid, key)
);
CREATE INDEX usage_by_time ON usage (time, fingerprint);
ALTER TABLE usage ALTER key SET STATISTICS 0, ALTER fingerprint SET STATISTICS 0, ALTER model SET STATISTICS 0;

CREATE TYPE usage_row AS (
    key bigint, turn bigint, time bigint, fingerprint integer, model bytea,
    input integer, output integer, cache_read integer, cache_write integer, reasoning integer
);

-- Applies a UsageChanges. Its caller holds the lock on the log's row. It is not run at all if an argument is null.
CREATE FUNCTION change_usage(log bigint, new_rows usage_row[], removed bigint[]) RETURNS void STRICT
LANGUAGE plpgsql AS $$
BEGIN
    IF removed <> '{}' THEN
        DELETE FROM usage WHERE sid = log AND key = ANY (removed);
    END IF;
    INSERT INTO usage AS old
    SELECT log, key, turn, time, fingerprint, input, output, cache_read, cache_write, reasoning, model
    FROM unnest(new_rows) r
    WHERE key >= 0 OR NOT EXISTS (SELECT FROM usage u WHERE u.sid = log AND u.key >= 0 AND u.turn = r.turn)
    ON CONFLICT (sid, key) DO UPDATE SET
        model = excluded.model, input = excluded.input, output = excluded.output, cache_read = excluded.cache_read,
        cache_write = excluded.cache_write, reasoning = excluded.reasoning
    WHERE (old.model, old.input, old.output, old.cache_read, old.cache_write, old.reasoning) <> (
        excluded.model, excluded.input, excluded.output, excluded.cache_read, excluded.cache_write, excluded.reasoning
    );
END $$;
