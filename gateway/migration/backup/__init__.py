"""Keeping a data folder as the backup of a store that is in use.

A migration copies events. A backup copies bytes, so that it can hold logs that are damaged or from a newer release.
"""
