"""Knows the files that are being followed, and works out which of them a change affects."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gateway.formats.stamps import Stamp, stamp_of
from gateway.importer.ledger import Ledger
from gateway.importer.sources import Source, find_sources, source_in_folder

_RECENT = 16
_FEW_DEPENDENTS = 4


class Changed(NamedTuple):
    source: Source
    time: int  # When the conversation last changed, in Unix nanoseconds.


class Files:
    def __init__(self, ledger: Ledger) -> None:
        self.known: dict[Path, Source] = {}
        self._ledger = ledger
        self._single_files: set[Path] = set()  # The roots that are not folders.
        # The ledger's paths are absolute, as are all of these. `known` keeps the user's spelling.
        self._roots: set[Path] = set()
        self._spellings: dict[Path, Path] = {}
        self._side_files: dict[Path, Stamp | None] = {}
        self._outside: set[Path] = set()  # The side files that lie in none of the roots.
        self._recent: dict[Path, None] = {}  # The files that changed last, oldest first.

    def scan(self, roots: list[Path]) -> list[Changed]:
        """Look at everything."""
        self._roots = set(map(_absolute, roots))
        self._single_files = {root for root in roots if not os.path.isdir(root)}
        found = find_sources(roots, may_be_empty=True)
        for path in self.known.keys() - {source.path for source in found}:
            del self.known[path]
        return [*self._new_among(found), *self._dependents_of(self._side_files)]

    def check(self, paths: set[Path]) -> list[Changed]:
        """Look at the paths that events have named, and at the few for which there may be no event.

        Those are the files outside the watched folders, and the most recent ones. macOS and Windows can keep quiet
        about a file for as long as its writer holds it open.
        """
        found: list[Source] = []
        for path in paths | self._single_files | {path for path in self._recent if self._looks_changed(path)}:
            if path in self._single_files or os.path.isdir(path):
                found += find_sources([path], may_be_empty=True)
            elif source := source_in_folder(path):
                found.append(source)
            else:
                self.known.pop(path, None)
        side_files = self._outside | {side for side in map(_absolute, paths) if side in self._side_files}
        return [*self._new_among(found), *self._dependents_of(side_files)]

    def follow_side_files(self, source: Source) -> None:
        """Call this once a file has been read. A new side file counts as changed, as it may have during the reading."""
        for side in self._ledger.side_files_of(source):
            self._spellings[_absolute(source.path)] = source.path
            if side not in self._side_files:
                self._side_files[side] = None
                if self._roots.isdisjoint(side.parents):
                    self._outside.add(side)

    def _looks_changed(self, path: Path) -> bool:
        return path in self.known and stamp_of(path) != self.known[path].stamp

    def _new_among(self, found: list[Source]) -> Iterator[Changed]:
        for source in sorted(found, key=lambda source: source.modified):
            if self.known.get(source.path) != source:
                self.known[source.path] = source
                if not source.problem:
                    self._recent.pop(source.path, None)
                    self._recent[source.path] = None
                    if len(self._recent) > _RECENT:
                        del self._recent[next(iter(self._recent))]
                yield Changed(source, source.modified)

    def _dependents_of(self, side_files: Iterable[Path]) -> Iterator[Changed]:
        for side in side_files:
            if (stamp := stamp_of(side)) != (before := self._side_files[side]):
                self._side_files[side] = stamp
                paths = [self._spellings.get(path, path) for path in self._ledger.dependents(side)]
                sources = [self.known[path] for path in paths if path in self.known]
                # An index of every session's name does not make all of them urgent.
                urgent = before is not None and len(sources) <= _FEW_DEPENDENTS
                for source in sources:
                    if before is not None or not self._ledger.recall(source)[1]:
                        yield Changed(source, time.time_ns() if urgent else source.modified)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))
