"""Search, written once for both indexes.

An index keeps an *entry* for each thing that can be found, and lists those that may match (`entries.py`). This package
does the rest: `parts` says what text an entry has, `query` what is asked for, `patterns` whether a text holds it,
`finder` walks the matches, `pages` orders and groups them, and `hits` shows them.
"""
