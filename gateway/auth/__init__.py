"""Separate users: their tokens and their limits."""
