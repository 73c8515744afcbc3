"""Who is told when a session changes."""

from collections.abc import Callable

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

    def notify_trash(self, scope: str) -> None:
        self.notify_trash_only_here(scope)
        self.tell_replicas_of_trash(scope)

    def notify_trash_only_here(self, scope: str) -> None:
        for watcher in self.of_trash:
            watcher(scope)

    def notify_erased(self, scope: str) -> None:
        """The store has told the other replicas. Telling them again would leave the scope in the database."""
        self.drop_news_of_trash(scope)
        self.notify_trash_only_here(scope)

    def notify_removed(self, name: str, session_id: str) -> None:
        if watcher := self.of_scope.get(scope_of_name(name)):
            watcher(name, session_id, None)
