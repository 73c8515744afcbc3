"""PostgreSQL's side of `projections.search`.

Each entry is a row of the table `words`. `texts` says what a row holds, `entries` lists the rows that a query may
match, and `vocabulary` turns a part of a word into the whole words that the index can find.
"""

from persistence.queries import queries_beside

SQL = queries_beside(__file__)
