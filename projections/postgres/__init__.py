"""List, history and search rows in PostgreSQL. They commit with the events, so they are never behind."""
