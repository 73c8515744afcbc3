"""Stores each large part of a state once, however many checkpoints and writes hold it. No I/O.

A long list or dict is cut into **items**, and a long text is one item. A record holds the items that are new, and
refers to the others by **runs**. A run is a slice of a **source**: an earlier record's items, or the history as it was
at some `seq`.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from .._errors import Damaged
from ._history import Line
from ._nodes import Ext, Node, dict_of, digest, from_json, pack, to_json

HISTORY = "history"
_SMALL_BYTES = 1024  # A smaller value is stored again each time.
_LARGE_BYTES = 32 * 1024  # This much is worth a call of its own to read.
_SHORT_LIST, _SHORT_DICT = 4, 16  # These are more likely the fields of an object than a collection.
_MOST_SMALL_RUNS = 8


class Source(NamedTuple):
    name: str  # HISTORY, or a record's random name, which shows if a repair has put another event at its `seq`
    seq: int | None  # None in the record itself, which is written before its `seq` is known


class Known:
    """Where items are stored, by their digests. Forgetting one only costs the room to store it again."""

    def __init__(self) -> None:
        self.places: dict[bytes, tuple[Source, int]] = {}
        self.digests: dict[tuple[Source, int], bytes] = {}

    def note(self, source: Source, start: int, digests: list[bytes]) -> None:
        for index, item in enumerate(digests, start):
            self.places[item] = source, index
            self.digests[source, index] = item


@dataclass
class _Run:
    source: Source | None  # None for items that this record must hold
    start: int
    nodes: list[Node] = field(default_factory=list)
    size: int = 0

    def is_small(self) -> bool:
        return self.size < _LARGE_BYTES and not (self.source and self.source.name == HISTORY)


class Sharer:
    """Turns the nodes of one record into JSON, and gathers the items that the record must hold."""

    def __init__(self, known: Known, history_seq: int | None, history: list[Line]) -> None:
        self.name = secrets.token_hex(4)
        self.items: list[Any] = []
        self.digests: list[bytes] = []
        self._known = known
        self._history_source, self._history = Source(HISTORY, history_seq), history

    def store(self, node: Node) -> Any:
        return to_json(node, self._shorten)

    @cached_property
    def _in_history(self) -> dict[bytes, int]:
        return {line.digest: index for index, line in enumerate(self._history)}

    def _shorten(self, node: Node, depth: int) -> Any:
        if len(pack(node)) < _SMALL_BYTES:
            return to_json(node, None, depth)
        if isinstance(node, str | bytes):
            return {"$item": self._runs([node])}
        if isinstance(node, list) and len(node) > _SHORT_LIST:
            return {"$list": self._runs(node)}
        if isinstance(node, dict) and len(node) > _SHORT_DICT:
            return {"$dict": self._runs([[key, value] for key, value in node.items()])}
        return None

    def _runs(self, nodes: list[Node]) -> list[Any]:
        runs: list[_Run] = []
        for is_small, group in groupby(self._find(nodes), _Run.is_small):
            neighbours = list(group)
            runs += _merged(neighbours) if is_small else neighbours
        return [self._refer_to(run) for run in runs]

    def _find(self, nodes: list[Node]) -> list[_Run]:
        runs: list[_Run] = []
        for node in nodes:
            item, last = digest(packed := pack(node)), runs[-1] if runs else None
            source: Source | None
            if last and last.source and self._digest_at(last.source, last.start + len(last.nodes)) == item:
                source, index = last.source, last.start + len(last.nodes)  # An item may be stored in several places.
            elif item in self._in_history:
                source, index = self._history_source, self._in_history[item]
            else:
                source, index = self._known.places.get(item, (None, 0))
            if not last or last.source != source or (source and index != last.start + len(last.nodes)):
                runs.append(last := _Run(source, index))
            last.nodes.append(node)
            last.size += len(packed)
        return runs

    def _digest_at(self, source: Source, index: int) -> bytes | None:
        if source.name == HISTORY:
            return self._history[index].digest if index < len(self._history) else None
        return self._known.digests.get((source, index))

    def _refer_to(self, run: _Run) -> list[Any]:
        if run.source:
            return [*run.source, run.start, len(run.nodes)]
        start = len(self.items)
        self.items += [None] * len(run.nodes)  # The run takes its places first, because an item can add more items.
        self.digests += [digest(pack(node)) for node in run.nodes]
        for index, node in enumerate(run.nodes, start):
            has_large_parts = isinstance(node, list | dict | Ext) and len(pack(node)) >= _LARGE_BYTES
            self.items[index] = self.store(node) if has_large_parts else to_json(node)
        return [self.name, None, start, len(run.nodes)]


def _merged(runs: list[_Run]) -> list[_Run]:
    """Each run takes a call to read, so once there are many, the last are stored again as one.

    The merge starts at a run that is much smaller than what follows it, so an item is copied only a few times.
    """
    if len(runs) > _MOST_SMALL_RUNS:
        after = sum(run.size for run in runs)
        for index, run in enumerate(runs):
            after -= run.size
            if run.size * _MOST_SMALL_RUNS <= after:
                return [*runs[:index], _Run(None, 0, [node for merged in runs[index:] for node in merged.nodes])]
    return runs


class Gatherer:
    """Turns stored JSON back into nodes. While `missing` is not empty, add those to `sources` and ask again."""

    def __init__(self, known: Known) -> None:
        self.sources: dict[Source, list[Any]] = {}  # a record's items as JSON, or the history as nodes
        self.missing: set[Source] = set()
        self._known = known

    def gather(self, stored: Any, seq: int) -> Node:
        """`seq` is that of the record that holds the JSON."""

        def expand(tag: str, runs: list[Any]) -> Node:
            nodes = list(self._items(runs, seq))
            if self.missing:
                return None
            return nodes[0] if tag == "$item" else dict_of(nodes) if tag == "$dict" else nodes

        return from_json(stored, expand)

    def _items(self, runs: list[Any], own_seq: int) -> Iterator[Node]:
        for name, given_seq, start, count in runs:
            seq = own_seq if given_seq is None else given_seq
            if (source := Source(name, seq)) not in self.sources:
                self.missing.add(source)
                continue
            if len(items := self.sources[source][start : start + count]) != count:
                raise Damaged(f"a checkpoint needs a part of its state from event {seq}, which no longer has it")
            if name != HISTORY:
                items = [self.gather(item, seq) for item in items]
                if not self.missing:
                    self._known.note(source, start, [digest(pack(item)) for item in items])
            yield from items
