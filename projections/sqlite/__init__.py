"""The cache of the file back end: one SQLite database, written by a worker process."""
