"""The table of cases: what the heavy user does, and what the bystander does meanwhile."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.bystander import heavy, rounds
from benchmarks.bystander.users import User

Work = Callable[[User, float], None]


class Case(NamedTuple):
    title: str  # with the sizes at scale 1
    work: Work
    prepare: Work | None = None  # The bystander is not timed during this.
    round: Callable[[User, int], None] = rounds.append
    restart: bool = False  # Memory is also measured after a restart.


CASES = {
    "key": Case("An 8 MiB key that holds 4,000 items", heavy.long_key),
    "calls": Case("16,000 tool calls in one message, then Stop", heavy.tool_calls),
    "line": Case("Importing a log with a 500 MiB line", heavy.long_line),
    "versions": Case("Importing high versions, four at once", heavy.high_versions, round=rounds.append_and_delete),
    "unread": Case("32 unread contexts of 30 MB", partial(heavy.unread_contexts, 30), partial(heavy.fill, 30)),
    "stalled": Case("30 stalled subscribers at a 20 MB replace", heavy.stalled_subscribers),
    "context": Case("One context of 300 MB", partial(heavy.context, 300), partial(heavy.fill, 300)),
    "summary": Case("Replacing a 150 MB history with a summary", heavy.summarise, partial(heavy.fill, 150)),
    "purge": Case("Purging a tiny session beside 150 MB", heavy.purge, partial(heavy.fill, 150)),
    "reindex": Case("Reindexing 150 MB", heavy.reindex, partial(heavy.fill, 150)),
    "slow": Case("Two 6 MiB WebSocket messages, sent slowly", heavy.slow_messages, round=rounds.append_image),
    "meta": Case("20 MiB of `meta` in each of 20 sessions", heavy.large_meta, restart=True),
    "search": Case("20 searches of 100 kB tool outputs with a `✓`", heavy.searches, heavy.store_outputs),
    "markdown": Case("Rendering 8 long Markdown texts", heavy.long_markdown, round=rounds.append_and_render),
}
