"""The only definitions of events, messages and the header. The writer and every reader use these same types."""
