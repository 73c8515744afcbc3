"""The parts that every session of one gateway shares."""

import time
from collections.abc import Callable, Collection, Container
from dataclasses import dataclass, field

from gateway.monitoring.meters import Meters
from gateway.sessions.commit import TurnPolicy
from persistence.log import Position
from persistence.schema.events import Event
from projections.catalog import Entry
from projections.registry import Registry

# Told of each group of commits once it is synced: the session, where its log now ends, the events and their lines.
Listener = Callable[[Entry, Position, list[Event], bytes], None]


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


@dataclass
class Services:
    registry: Registry
    policy: TurnPolicy
    clock: Callable[[], int] = wall_clock
    meters: Meters = field(default_factory=Meters)
    listeners: list[Listener] = field(default_factory=list)
    watchers: list[Callable[[Entry], None]] = field(default_factory=list)  # told when a listing changes or is gone
    followed: Container[Entry] = ()  # the sessions that have subscribers
    watched: Collection[str] = ()  # the scopes whose list has subscribers

    def committed(self, entry: Entry, end: Position, events: list[Event], lines: bytes) -> None:
        for listener in self.listeners:
            listener(entry, end, events, lines)

    def changed(self, entry: Entry) -> None:
        for watcher in self.watchers:
            watcher(entry)
