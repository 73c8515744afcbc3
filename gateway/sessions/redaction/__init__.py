"""Taking a text out of sessions for good."""
