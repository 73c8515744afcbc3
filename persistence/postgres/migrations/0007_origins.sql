-- Migration 0008 needs both tables. A search locks them in the other order, so the two are best taken together.
LOCK TABLE sessions, words;

-- These columns have constant defaults, so no table is rewritten.
ALTER TABLE sessions
    -- An earlier release made the listing, and a replica has yet to make it again: see projections/postgres/outdated.py.
    ADD outdated boolean NOT NULL DEFAULT true,
    ADD subagent boolean NOT NULL DEFAULT false,
    -- The hash that all spellings of a Windows folder share. Replicas of an earlier release still look in `cwd`.
    ADD windows_workspace text;
CREATE INDEX sessions_outdated ON sessions (scope) WHERE state = 'present' AND outdated;
