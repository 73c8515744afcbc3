"""Writing a session out as a file, and reading such a file back in."""
