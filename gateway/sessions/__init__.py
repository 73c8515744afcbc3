"""Sessions: the actor that writes each one, its rules, and each thing that can be done to a session, written once.

Nothing here knows whether the store and the index are files or PostgreSQL.
"""
