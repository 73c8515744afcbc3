-- ANALYZE copies sample values into pg_statistic, where they outlast a purge. So it must pass over every column that
-- holds what a user wrote. The columns that hold hashes keep their statistics, which the list's plans rely on.

-- Taking the locks together, in the order that an append does, keeps a deadlock with a running replica unlikely.
LOCK TABLE sessions, frames, messages, words, context, ops, changes;

-- Only a superuser may delete from pg_statistic, but setting a column's type drops its statistics. The types stay the
-- same, so no table is rewritten. Indexes on these columns are built again if they have a condition or an expression.
ALTER TABLE sessions
    ALTER name TYPE text, ALTER name SET STATISTICS 0,
    ALTER session_id TYPE bytea, ALTER session_id SET STATISTICS 0,
    ALTER header TYPE bytea, ALTER header SET STATISTICS 0,
    ALTER states TYPE bytea, ALTER states SET STATISTICS 0,
    ALTER listing TYPE bytea, ALTER listing SET STATISTICS 0;
ALTER TABLE frames ALTER frame TYPE bytea, ALTER frame SET STATISTICS 0, ALTER frame SET STORAGE EXTERNAL;
ALTER TABLE messages
    ALTER message_id TYPE bytea, ALTER message_id SET STATISTICS 0,
    ALTER body TYPE bytea, ALTER body SET STATISTICS 0;
ALTER TABLE context
    ALTER message_id TYPE bytea, ALTER message_id SET STATISTICS 0,
    ALTER body TYPE bytea, ALTER body SET STATISTICS 0;
ALTER TABLE ops ALTER op TYPE bytea, ALTER op SET STATISTICS 0;
ALTER TABLE changes
    ALTER name TYPE text, ALTER name SET STATISTICS 0,
    ALTER session_id TYPE bytea, ALTER session_id SET STATISTICS 0;
-- Building this index again would be most of an upgrade, and migration 0017 replaces it.
DROP INDEX words_by_token;
ALTER TABLE words ALTER tokens TYPE text, ALTER tokens SET STATISTICS 0;
