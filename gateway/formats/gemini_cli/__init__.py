"""Gemini CLI, which keeps a chat in a file of JSON lines, and in older versions in one JSON document."""
