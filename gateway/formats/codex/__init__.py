"""Codex transcripts, which Codex calls rollouts."""
