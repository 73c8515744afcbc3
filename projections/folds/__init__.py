"""The projections that every gateway has."""

from typing import Any

from projections.folds.agent import AGENT
from projections.folds.approvals import APPROVALS
from projections.folds.history_counts import HISTORY_COUNTS
from projections.folds.history_marks import HISTORY_MARKS
from projections.folds.imports import IMPORT_PROGRESS, IMPORT_SOURCE
from projections.folds.labels import FIRST_PROMPTS, LABELS
from projections.folds.list_metadata import LIST_METADATA
from projections.folds.meta_digests import META_DIGESTS
from projections.folds.origin import ORIGIN
from projections.folds.retry import RETRY
from projections.folds.turn import TURN
from projections.registry import Registry, Unit

_UNITS: list[Unit[Any]] = [
    LIST_METADATA,
    LABELS,
    FIRST_PROMPTS,
    TURN,
    HISTORY_MARKS,
    IMPORT_SOURCE,
    IMPORT_PROGRESS,
    ORIGIN,
    HISTORY_COUNTS,
    META_DIGESTS,
    RETRY,
    AGENT,
    APPROVALS,
]
BUILT_IN = Registry(_UNITS)  # Nothing is ever added to this one. Each gateway has a registry of its own.
BUILT_IN_KEYS = frozenset(BUILT_IN.units())
