"""Answering with a server that speaks the Chat Completions API."""
