-- A row for each redaction that has begun and not finished. It names the session or the owner, and never the text.
CREATE TABLE redactions (name text PRIMARY KEY);
