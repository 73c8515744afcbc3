-- The facets of the filters `noCwd` and `subagents`. Columns give both, so the trigger of migration 0008 keeps them.
LOCK TABLE sessions;

CREATE OR REPLACE FUNCTION facets_of(s sessions) RETURNS SETOF facets LANGUAGE sql IMMUTABLE AS $$
    SELECT s.sid, facet, s.scope, s.archived, s.age, s.session_id FROM (
        SELECT unnest(s.more_facets)
        UNION SELECT 'tag=' || unnest(s.tags)
        UNION SELECT coalesce(workspace_of(s), 'no_cwd=True')
        UNION SELECT 'pinned=True' WHERE s.pinned
        UNION SELECT CASE WHEN s.subagent THEN 'subagents=True' ELSE 'top_level=True' END
    ) every (facet) WHERE s.state = 'present' AND facet IS NOT NULL
$$;

INSERT INTO facets SELECT f.* FROM sessions s, facets_of(s) f WHERE facet IN ('no_cwd=True', 'subagents=True');
