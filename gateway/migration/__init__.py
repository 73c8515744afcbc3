"""Copying all sessions between a data folder and PostgreSQL."""
