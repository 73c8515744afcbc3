"""Turning stored text into HTML that is safe to show."""
