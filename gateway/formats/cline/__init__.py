"""Cline: the sessions of its CLI, and the task folders of its editor extension."""
