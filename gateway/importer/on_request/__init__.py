"""Imports this machine's transcripts when a caller asks, as the web page does on a first run.

`parent` is the gateway's side. It runs `scan` and `child` each in a process of its own.
"""
