"""The files that a session is read from or written to. `table.py` lists every format."""
