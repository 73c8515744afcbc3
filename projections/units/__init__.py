"""The projections that every gateway has."""

from typing import Any

from projections.registry import Unit
from projections.units.history_marks import HISTORY_MARKS
from projections.units.imports import IMPORT_PROGRESS, IMPORT_SOURCE
from projections.units.labels import FIRST_PROMPTS, LABELS
from projections.units.list_metadata import LIST_METADATA
from projections.units.turn import TURN

BUILT_IN: tuple[Unit[Any], ...] = (
    LIST_METADATA,
    LABELS,
    FIRST_PROMPTS,
    TURN,
    HISTORY_MARKS,
    IMPORT_SOURCE,
    IMPORT_PROGRESS,
)
BUILT_IN_KEYS = frozenset(unit.key for unit in BUILT_IN)
