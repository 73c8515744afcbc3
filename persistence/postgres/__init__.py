"""The store that keeps logs in PostgreSQL, for any number of replicas. It needs the `postgres` extra."""
