"""Totals of tokens, and what they cost."""
