"""Who is told when a session changes."""

import math
from collections.abc import Callable
from time import monotonic

from persistence.names import scope_of_name
from persistence.store import Log
from projections.listing import Listing

Watcher = Callable[[Log, Listing], None]
ScopeWatcher = Callable[[str, str, Listing | None], None]  # name, session id, and the listing unless it is gone


class Watchers:
    """A watcher is called when a log appears, grows, gets another listing, or is gone. It must not block."""

    def __init__(self) -> None:
        self.of_all: list[Watcher] = []
        self.of_scope: dict[str, ScopeWatcher] = {}  # These also hear of sessions that only other replicas use.
        self.of_trash: list[Callable[[str], None]] = []  # These are given the scope whose trash has changed.
        self.of_prompts: list[Callable[[], None]] = []  # These hear that a prompt may be waiting, in any session.
        self.tell_replicas_of_trash: Callable[[str], None] = lambda scope: None
        self.drop_news_of_trash: Callable[[str], None] = lambda scope: None
        self.worker_seen_at = -math.inf  # when a worker last asked any replica for prompts, by the monotonic clock
        self.tell_replicas_of_worker: Callable[[], None] = lambda: None

    def notify(self, log: Log, listing: Listing) -> None:
        for watcher in self.of_all:
            watcher(log, listing)
        if log.scope in self.of_scope:
            self.of_scope[log.scope](log.name, listing.id, None if log.gone else listing)
        if listing.is_waiting:
            self.notify_prompt()

    def notify_prompt(self) -> None:
        for watcher in self.of_prompts:
            watcher()

    def notify_worker(self, *, from_replica: bool = False) -> None:
        if monotonic() - self.worker_seen_at > 1:  # A busy worker asks many times a second.
            self.worker_seen_at = monotonic()
            if not from_replica:
                self.tell_replicas_of_worker()

    def notify_trash(self, scope: str, *, from_replica: bool = False) -> None:
        for watcher in self.of_trash:
            watcher(scope)
        if not from_replica:
            self.tell_replicas_of_trash(scope)

    def notify_erased(self, scope: str) -> None:
        """The store has told the other replicas. Telling them again would leave the scope in the database."""
        self.drop_news_of_trash(scope)
        self.notify_trash(scope, from_replica=True)

    def notify_removed(self, name: str, session_id: str) -> None:
        if watcher := self.of_scope.get(scope_of_name(name)):
            watcher(name, session_id, None)
