"""Authenticates users by their tokens, and limits how much each may use."""
