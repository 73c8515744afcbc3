"""PostgreSQL's side of `projections.search`. Each owner has an index of their own.

A commit only puts its entries in the table `search_queue`, with their tokens. A replica later moves an owner's queued
entries into a **segment** (`segments`), which lists the entries that have each word, and merges the small ones
(`indexer`). A search reads the queue and the segments together (`candidates`, `entries`), so it never waits for that.
"""

from persistence.queries import queries_beside

SQL = queries_beside(__file__)
