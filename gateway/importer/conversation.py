"""A history and a context that are being played back, with their messages kept on disk and not in memory."""

import tempfile
from collections.abc import Iterable

import msgspec

from gateway.formats.json_lines import Json
from gateway.formats.steps import Compaction

Ids = dict[str, None]  # an ordered set


class Conversation:
    def __init__(self) -> None:
        self.order: Ids = {}  # Every message that has been in the history.
        self.history: Ids = {}
        self.context: Ids | None = None  # None while it is the history.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}
        self._context_places: dict[str, tuple[int, int]] = {}  # A compaction may give the model other versions.

    def close(self) -> None:
        self._file.close()

    def message(self, id: str) -> Json:
        return self._load(self._places[id])

    def context_message(self, id: str) -> Json | None:
        """The version that a compaction gave, if it gave one."""
        return self._load(self._context_places[id]) if id in self._context_places else None

    def put(self, message: Json, *, at_old_place: bool = False) -> None:
        id = message["id"]
        if id not in self.history:
            if not at_old_place:
                self.order.pop(id, None)
            self.order[id] = self.history[id] = None
            if self.context is not None:
                self.context[id] = None
        self._places[id] = self._save(message)
        self._context_places.pop(id, None)

    def remove(self, ids: Iterable[str]) -> None:
        for id in ids:
            self.history.pop(id, None)
            if self.context:
                self.context.pop(id, None)

    def compact(self, step: Compaction) -> None:
        if (ids := compacted(self.history if self.context is None else self.context, step)) is not None:
            self.context = dict.fromkeys(ids)
            kept = {} if step.removed is None else self._context_places
            self._context_places = kept | {message["id"]: self._save(message) for message in step.messages}

    def clear(self) -> None:
        self.history, self.context, self._context_places = {}, None, {}

    def _save(self, message: Json) -> tuple[int, int]:
        return self._file.seek(0, 2), self._file.write(msgspec.json.encode(message))

    def _load(self, place: tuple[int, int]) -> Json:
        self._file.seek(place[0])
        message: Json = msgspec.json.decode(self._file.read(place[1]))
        return message


def compacted(context: Iterable[str], step: Compaction) -> list[str] | None:
    """The ids of a context after a compaction, or None if a user has removed all that it would replace."""
    ids, removed = [message["id"] for message in step.messages], step.removed
    if removed is None:
        return ids
    old = list(context)
    if (first := next((at for at, id in enumerate(old) if id in removed), None)) is None:
        return None
    return [*old[:first], *ids, *(id for id in old[first:] if id not in removed)]


def with_extras_in_place(base: Iterable[str], other: Iterable[str], extra: Iterable[str]) -> list[str]:
    """`base`, with the `extra` ids of `other` each placed before whatever follows it there, or else at the end."""
    in_base, extra = dict.fromkeys(base), set(extra)
    before: dict[str, list[str]] = {}
    waiting: list[str] = []
    for id in other:
        if id in in_base:
            before[id], waiting = waiting, []
        elif id in extra:
            waiting.append(id)
    return [*(each for id in in_base for each in (*before.get(id, ()), id)), *waiting]
