"""Stores each large part of a state once, however many checkpoints and writes hold it. No I/O.

A long list or dict is cut into **items**, and a long text is one item. A record holds the items that are new, and
refers to the others by **slices** of a **source**, which is an earlier record's items, or the history as it was at some
`seq`.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from .._errors import Damaged
from ._codec import Ext, Tree, dict_of, digest, from_json, pack, to_json
from ._history import Fingerprint

HISTORY = "history"
_SMALL_BYTES = 1024  # A smaller value is stored again each time.
_LARGE_BYTES = 32 * 1024  # This much is worth a call of its own to read.
_SHORT_LIST, _SHORT_DICT = 4, 16  # These are more likely the fields of an object than a collection.
_MOST_SMALL_SLICES = 8


class Source(NamedTuple):
    name: str  # HISTORY, or a record's random name, which shows if a repair has put another event at its `seq`
    seq: int | None  # None in the record itself, which is written before its `seq` is known


class ItemIndex:
    """Where items are stored, by their digests. Forgetting one only costs the room to store it again."""

    def __init__(self) -> None:
        self.places: dict[bytes, tuple[Source, int]] = {}
        self.digests: dict[tuple[Source, int], bytes] = {}

    def note(self, source: Source, start: int, digests: list[bytes]) -> None:
        for index, item in enumerate(digests, start):
            self.places[item] = source, index
            self.digests[source, index] = item


@dataclass
class _Slice:
    source: Source | None  # None for items that this record must hold
    start: int
    trees: list[Tree] = field(default_factory=list)
    size: int = 0

    def is_small(self) -> bool:
        return self.size < _LARGE_BYTES and not (self.source and self.source.name == HISTORY)


class Sharer:
    """Turns the trees of one record into JSON, and gathers the items that the record must hold."""

    def __init__(self, item_index: ItemIndex, history_seq: int | None, history: list[Fingerprint]) -> None:
        self.name = secrets.token_hex(4)
        self.items: list[Any] = []
        self.digests: list[bytes] = []
        self._item_index = item_index
        self._history_source, self._history = Source(HISTORY, history_seq), history

    def store(self, tree: Tree) -> Any:
        return to_json(tree, self._shorten)

    @cached_property
    def _in_history(self) -> dict[bytes, int]:
        return {one.digest: index for index, one in enumerate(self._history)}

    def _shorten(self, tree: Tree, depth: int) -> Any:
        if len(pack(tree)) < _SMALL_BYTES:
            return to_json(tree, None, depth)
        if isinstance(tree, str | bytes):
            return {"$item": self._slices([tree])}
        if isinstance(tree, list) and len(tree) > _SHORT_LIST:
            return {"$list": self._slices(tree)}
        if isinstance(tree, dict) and len(tree) > _SHORT_DICT:
            return {"$dict": self._slices([[key, value] for key, value in tree.items()])}
        return None

    def _slices(self, trees: list[Tree]) -> list[Any]:
        slices: list[_Slice] = []
        for is_small, group in groupby(self._find(trees), _Slice.is_small):
            neighbours = list(group)
            slices += _merged(neighbours) if is_small else neighbours
        return [self._refer_to(part) for part in slices]

    def _find(self, trees: list[Tree]) -> list[_Slice]:
        slices: list[_Slice] = []
        for tree in trees:
            item, last = digest(packed := pack(tree)), slices[-1] if slices else None
            source: Source | None
            if last and last.source and self._digest_at(last.source, last.start + len(last.trees)) == item:
                source, index = last.source, last.start + len(last.trees)  # An item may be stored in several places.
            elif item in self._in_history:
                source, index = self._history_source, self._in_history[item]
            else:
                source, index = self._item_index.places.get(item, (None, 0))
            if not last or last.source != source or (source and index != last.start + len(last.trees)):
                slices.append(last := _Slice(source, index))
            last.trees.append(tree)
            last.size += len(packed)
        return slices

    def _digest_at(self, source: Source, index: int) -> bytes | None:
        if source.name == HISTORY:
            return self._history[index].digest if index < len(self._history) else None
        return self._item_index.digests.get((source, index))

    def _refer_to(self, part: _Slice) -> list[Any]:
        if part.source:
            return [*part.source, part.start, len(part.trees)]
        start = len(self.items)
        self.items += [None] * len(part.trees)  # The slice takes its places first, because an item can add more items.
        self.digests += [digest(pack(tree)) for tree in part.trees]
        for index, tree in enumerate(part.trees, start):
            has_large_parts = isinstance(tree, list | dict | Ext) and len(pack(tree)) >= _LARGE_BYTES
            self.items[index] = self.store(tree) if has_large_parts else to_json(tree)
        return [self.name, None, start, len(part.trees)]


def _merged(slices: list[_Slice]) -> list[_Slice]:
    """Each slice takes a call to read, so once there are many, the last are stored again as one.

    The merge starts at a slice that is much smaller than what follows it, so an item is copied only a few times.
    """
    if len(slices) > _MOST_SMALL_SLICES:
        after = sum(part.size for part in slices)
        for index, part in enumerate(slices):
            after -= part.size
            if part.size * _MOST_SMALL_SLICES <= after:
                return [*slices[:index], _Slice(None, 0, [tree for merged in slices[index:] for tree in merged.trees])]
    return slices


class Gatherer:
    """Turns stored JSON back into trees. While `missing` is not empty, add those to `sources` and ask again."""

    def __init__(self, item_index: ItemIndex) -> None:
        self.sources: dict[Source, list[Any]] = {}  # a record's items as JSON, or the history as trees
        self.missing: set[Source] = set()
        self._item_index = item_index

    def gather(self, stored: Any, seq: int) -> Tree:
        """`seq` is that of the record that holds the JSON."""

        def expand(tag: str, slices: list[Any]) -> Tree:
            trees = list(self._items(slices, seq))
            if self.missing:
                return None
            return trees[0] if tag == "$item" else dict_of(trees) if tag == "$dict" else trees

        return from_json(stored, expand)

    def _items(self, slices: list[Any], own_seq: int) -> Iterator[Tree]:
        for name, given_seq, start, count in slices:
            seq = own_seq if given_seq is None else given_seq
            if (source := Source(name, seq)) not in self.sources:
                self.missing.add(source)
                continue
            if len(items := self.sources[source][start : start + count]) != count:
                raise Damaged(f"a checkpoint needs a part of its state from event {seq}, which no longer has it")
            if name != HISTORY:
                items = [self.gather(item, seq) for item in items]
                if not self.missing:
                    self._item_index.note(source, start, [digest(pack(item)) for item in items])
            yield from items
