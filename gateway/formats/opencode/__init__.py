"""opencode, which keeps all sessions in one SQLite database, and before 1.2 in a tree of JSON files."""
