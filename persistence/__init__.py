"""What is stored, and how it survives: the event schema, and logs in files or PostgreSQL."""
