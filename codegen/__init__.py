"""Generates the clients' typed methods and types, and the API reference. It is not part of the installed server."""
