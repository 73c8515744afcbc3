"""Answering with a program that speaks the Agent Client Protocol. This needs the `agents` extra."""
