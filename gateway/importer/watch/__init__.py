"""Keeps importing files as they change, for `serve --watch` and `import --watch`.

`events` hears of changes, `files` works out which transcripts they affect, `agenda` decides whose turn it is, and
`watcher` joins the three. `serve` runs that in a `child` process, which `parent` looks after.
"""
