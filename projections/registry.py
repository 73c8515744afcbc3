"""Projection units, and the registry that folds events through them."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import msgspec

from persistence.names import Loggable
from persistence.schema.events import PAYLOADS, Event

S = TypeVar("S")
States = dict[str, Any]
Saved = dict[str, tuple[int, msgspec.Raw]]  # key -> state version, state as JSON
_Folds = list[tuple[str, Callable[[Any, Any], Any]]]  # each with the key of its unit

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Unit(Generic[S]):
    """A value kept for each session by folding its events.

    `fold` must be pure: it returns the next state and leaves the one it was given as it is. States are cached
    as JSON and read back as `state_type`; raise `version` when the fold or the type changes, to have them refolded.
    """

    key: str
    version: int
    initial: S
    fold: Callable[[S, Event], S]
    state_type: Any = Any
    types: Collection[str] | None = None  # the event types that it needs; None for all
    view: Callable[[S], Any] | None = lambda state: state  # what `session.open` shows; None to show nothing
    to_save: Callable[[S], S] = lambda state: state  # an equivalent state, to be cached in its place

    def of(self, states: States) -> S:
        state: S = states[self.key]
        return state


@dataclass(frozen=True, kw_only=True)
class BulkUnit(Unit[S]):
    """A unit that can fold a run of new messages in one turn at once, to the state that `fold` would reach."""

    fold_new_messages: Callable[[S, Sequence[Event]], S]


class Registry:
    def __init__(self, units: Iterable[Unit[Any]] = ()) -> None:
        self._units: dict[str, Unit[Any]] = {}
        # A live session may still hold the state of a removed unit, which must not be cached as its successor's.
        self._removed: set[str] = set()
        self._group_by_type()
        for unit in units:
            self.register(unit)

    def __contains__(self, key: str) -> bool:
        return key in self._units

    def register(self, unit: Unit[Any]) -> Callable[[], None]:
        """Add a unit. Returns the function that removes it, for the owner's fiber to keep."""
        if unit.key in self._units:
            raise ValueError(f"a projection with the key {unit.key!r} is already registered")
        # A unit that is registered again has missed events. A copy makes sessions see it as new, and fold it afresh.
        unit = self._units[unit.key] = replace(unit)
        self._group_by_type()

        def unregister() -> None:
            if self._units.get(unit.key) is unit:
                del self._units[unit.key]
                self._removed.add(unit.key)
                self._group_by_type()

        return unregister

    def units(self) -> dict[str, Unit[Any]]:
        return dict(self._units)

    def initial(self) -> States:
        return {key: unit.initial for key, unit in self._units.items()}

    def apply(self, states: States, event: Event) -> None:
        """Advance, in the dict, each state that it holds. A unit whose fold raises is dropped from it."""
        _advance(states, self._folds.get(event.type) or self._folds_for(event.type), event, event.seq)

    def apply_new_messages(self, states: States, events: Sequence[Event]) -> None:
        """`apply`, for a run of events with one time that each add a message with an unused id to the open turn."""
        _advance(states, self._bulk_folds, events, events[0].seq)
        for event in events:
            if folds := self._other_folds[event.type]:
                _advance(states, folds, event, event.seq)

    def views(self, states: States) -> dict[str, Any]:
        shown = {}
        for key, unit in self._units.items():
            if unit.view and key in states:
                try:
                    shown[key] = msgspec.Raw(msgspec.json.encode(unit.view(states[key])))
                except Exception:
                    logger.exception("The projection %r cannot be shown", Loggable(key))
        return shown

    def save(self, states: States, exclude: Collection[str] = ()) -> Saved:
        saved = {}
        for key, unit in self._units.items():
            if key in states and key not in exclude and key not in self._removed:
                try:
                    saved[key] = (unit.version, msgspec.Raw(msgspec.json.encode(unit.to_save(states[key]))))
                except (TypeError, ValueError, msgspec.EncodeError):
                    logger.exception("The projection %r cannot be cached", Loggable(key))
        return saved

    def restore(self, saved: Mapping[str, tuple[int, msgspec.Raw]]) -> States:
        """The saved states that are still of use. The rest are left out, to be folded again."""
        states = {}
        for key, (version, text) in saved.items():
            if (unit := self._units.get(key)) and unit.version == version:
                try:
                    states[key] = msgspec.json.decode(text, type=unit.state_type)
                except (msgspec.DecodeError, ValueError):
                    continue
        return states

    def _group_by_type(self) -> None:
        self._folds = {name: self._folds_for(name) for name in PAYLOADS}
        bulk = {key: unit.fold_new_messages for key, unit in self._units.items() if isinstance(unit, BulkUnit)}
        self._bulk_folds = list(bulk.items())
        self._other_folds = {name: [one for one in folds if one[0] not in bulk] for name, folds in self._folds.items()}

    def _folds_for(self, event_type: str) -> _Folds:
        units = list(self._units.values())  # A long commit is decided in a thread, while units may come and go.
        return [(unit.key, unit.fold) for unit in units if unit.types is None or event_type in unit.types]


def _advance(states: States, folds: _Folds, given: Event | Sequence[Event], seq: int) -> None:
    for key, fold in folds:
        if key in states:
            try:
                states[key] = fold(states[key], given)
            except Exception:
                logger.exception("The projection %r failed at event %d", Loggable(key), seq)
                del states[key]
