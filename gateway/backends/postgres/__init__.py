"""The back end for replicas: everything lives in PostgreSQL, and any replica serves any session."""
