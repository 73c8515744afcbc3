-- A blob with no digest is still being uploaded, or is being removed, and nothing can see it.
CREATE TABLE blobs (
    id uuid PRIMARY KEY,  -- A number from a sequence could be given out again after a failover.
    scope text NOT NULL,
    digest text,
    size bigint,
    kept_until timestamptz NOT NULL,  -- Until then it stays even if it has no use.
    used boolean NOT NULL DEFAULT false,  -- A write has named it since it was uploaded.
    UNIQUE (scope, digest)
);

CREATE TABLE blob_pieces (
    blob uuid NOT NULL REFERENCES blobs ON DELETE CASCADE,
    start bigint NOT NULL,
    bytes bytea NOT NULL,
    PRIMARY KEY (blob, start)
);
ALTER TABLE blob_pieces ALTER bytes SET STORAGE EXTERNAL;

-- Some log with this name may name this blob. Each write adds rows of its own before it commits, so a check that began
-- earlier cannot remove them.
CREATE TABLE blob_uses (
    scope text NOT NULL,
    name text NOT NULL,
    digest text NOT NULL,
    write uuid NOT NULL,
    -- From this time on, the row may be compared with the logs. It is null once they have been found to agree.
    check_at timestamptz,
    PRIMARY KEY (name, digest, write)
);
CREATE INDEX blob_uses_by_blob ON blob_uses (scope, digest);

-- A digest would tell, even after a purge, that a known file was once here.
ALTER TABLE blobs ALTER digest SET STATISTICS 0;
ALTER TABLE blob_pieces ALTER bytes SET STATISTICS 0;
ALTER TABLE blob_uses ALTER name SET STATISTICS 0, ALTER digest SET STATISTICS 0;

-- These functions take a lock for the owner, so that a blob is never removed between a write's finding it and the
-- write's use becoming visible. Each statement after the lock sees all that was committed before it.

-- Records uses, and returns the blobs that are there.
CREATE FUNCTION hold_blobs(owner text, log_name text, digests text[], writer uuid, seconds integer)
RETURNS SETOF blobs LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('sessiongate.blobs'), hashtext(owner));
    INSERT INTO blob_uses SELECT owner, log_name, unnest(digests), writer, now() + seconds * interval '1 second'
        ON CONFLICT DO NOTHING;
    RETURN QUERY SELECT * FROM blobs WHERE scope = owner AND digest = ANY (digests);
END $$;

-- Gives a blob its digest, and returns the one that had it before, for the caller to delete.
CREATE FUNCTION publish_blob(owner text, new_id uuid, new_digest text, new_size bigint, seconds integer)
RETURNS SETOF uuid LANGUAGE plpgsql AS $$
BEGIN
    IF new_size IS DISTINCT FROM (SELECT sum(length(bytes)) FROM blob_pieces WHERE blob = new_id) THEN
        RAISE 'part of the attachment was lost while it was being stored';
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('sessiongate.blobs'), hashtext(owner));
    RETURN QUERY UPDATE blobs SET digest = NULL, kept_until = now()
        WHERE scope = owner AND digest = new_digest RETURNING id;
    UPDATE blobs SET digest = new_digest, size = new_size, kept_until = now() + seconds * interval '1 second'
        WHERE id = new_id RETURNING id INTO STRICT new_id;
END $$;

-- Hides those of these blobs that nothing keeps, and returns them for the caller to delete, which can take long.
CREATE FUNCTION hide_unused_blobs(owner text, digests text[]) RETURNS SETOF uuid LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('sessiongate.blobs'), hashtext(owner));
    RETURN QUERY UPDATE blobs SET digest = NULL
        WHERE scope = owner AND digest = ANY (digests) AND kept_until <= now()
        AND NOT EXISTS (SELECT FROM blob_uses WHERE scope = owner AND digest = blobs.digest)
        RETURNING id;
END $$;
