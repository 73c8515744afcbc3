"""Sends files to a gateway, as one of its clients. `sessiongate import` is built on this package."""
