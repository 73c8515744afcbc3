"""Which owners have files in a data folder, so that listing a few of them searches no folder."""

import threading
from bisect import bisect_right

from persistence.names import scope_of_name


class Inventory:
    """It may still name what has gone, so whoever reads it asks the disk too. Any thread may use it."""

    def __init__(self) -> None:
        self._scopes: set[str] = set()
        self._in_order: list[str] = []
        self._is_sorted = True
        self._side_names: dict[str, set[str]] = {}  # by scope
        self._blob_keys: dict[str, set[str]] = {}  # by scope
        self._lock = threading.Lock()

    def add_scope(self, scope: str) -> None:
        if scope and scope not in self._scopes:
            with self._lock:
                if scope not in self._scopes:
                    self._scopes.add(scope)
                    self._in_order.append(scope)
                    self._is_sorted = False

    def add_side_name(self, name: str) -> None:
        self._add(self._side_names, name)

    def add_blob(self, key: str) -> None:
        self._add(self._blob_keys, key)

    def remove_blob(self, key: str) -> None:
        with self._lock:
            self._blob_keys.get(scope_of_name(key), set()).discard(key)

    def scopes_after(self, after: str, count: int) -> list[str]:
        with self._lock:
            if not self._is_sorted:
                self._in_order.sort()
                self._is_sorted = True
            start = bisect_right(self._in_order, after)
            return self._in_order[start : start + count]

    def side_names(self, scope: str) -> set[str]:
        with self._lock:
            return set(self._side_names.get(scope, ()))

    def blob_keys(self, scope: str) -> set[str]:
        with self._lock:
            return set(self._blob_keys.get(scope, ()))

    def _add(self, by_scope: dict[str, set[str]], name: str) -> None:
        if scope := scope_of_name(name):
            self.add_scope(scope)
            with self._lock:
                by_scope.setdefault(scope, set()).add(name)
