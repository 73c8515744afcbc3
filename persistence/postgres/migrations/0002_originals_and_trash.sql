-- Taking the locks together, in the order that an append does, keeps a deadlock with a running replica unlikely.
LOCK TABLE sessions, frames, messages, words, context, ops, changes;

-- Only a log in the trash has a deleted_at. Were this condition on the state, a search by name might choose this index.
CREATE INDEX sessions_trashed ON sessions (scope, deleted_at, name COLLATE "C") WHERE deleted_at IS NOT NULL;

-- A log in the state 'aside' is the copy that a repair keeps of a damaged one. It has frames but no index rows.
-- Replicas that only know migration 0001 never list such a row, and their purge removes it.
ALTER TABLE sessions DROP CONSTRAINT sessions_state_check;
-- Every existing row passes, and checking them would keep the table locked for longer.
ALTER TABLE sessions ADD CONSTRAINT sessions_state_check
    CHECK (state IN ('staged', 'present', 'trashed', 'aside')) NOT VALID;
