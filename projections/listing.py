"""What the list needs to know of one session."""

from typing import Any

import msgspec
from msgspec import UNSET

from persistence.errors import Damaged, Unreadable, Unsupported
from persistence.schema.header import VERSION, Header
from persistence.schema.shapes import Object
from projections.folds.history_marks import HISTORY_MARKS
from projections.folds.labels import FIRST_PROMPTS, LABELS
from projections.folds.list_metadata import LIST_METADATA
from projections.folds.turn import TURN
from projections.registry import States


class Fault(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Why a log cannot be read to its end."""

    cause: str
    newer: bool = False  # It is sound, but needs a newer release.
    total: bool = False  # It is of a newer format, so that none of it can be read.

    @classmethod
    def of(cls, error: Unreadable, header: Header | None) -> "Fault":
        return cls(str(error), isinstance(error, Unsupported), header is not None and header.version > VERSION)

    def error(self) -> Unreadable:
        return Unsupported(self.cause) if self.newer else Damaged(self.cause)


class Activity(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Enough of an open turn to tell, at any later time, whether it still runs."""

    at: int
    timeout_ms: int | None
    runner: str | None
    turn: int = 0


class Listing(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: str
    identity: str = ""
    created_at: int = 0
    updated_at: int = 0
    cwd: str | None = None
    parent: str | None = None
    blank: bool | None = None  # None: the log has not been folded
    set_title: str | None = None
    prompt_title: str | None = None
    pinned: bool = False
    archived: bool = False
    tags: tuple[str, ...] = ()
    meta: Object | None = None
    activity: Activity | None = None
    changed: int = -1
    fault: Fault | None = None

    @property
    def title(self) -> str | None:
        return self.set_title or self.prompt_title


def bare_listing(header: Header) -> Listing:
    """What the header alone can tell."""
    return Listing(header.id, header.identity, header.created_at, header.created_at, header.cwd, header.parent_session)


def stale_listing(cached: Listing) -> Listing:
    """What may be shown of a row that is behind its log: nothing that could hide the session, or show removed text."""
    blank = False if cached.blank is False else None
    return msgspec.structs.replace(cached, blank=blank, archived=False, prompt_title=None, activity=None, fault=None)


def is_blank(states: States) -> bool:
    # Our writer starts a turn before any message. A log from elsewhere might not, and must not be hidden for it.
    return LIST_METADATA.of(states).blank and not HISTORY_MARKS.of(states).filled


def folded_listing(header: Header, states: States, fault: Fault | None) -> Listing:
    labels, prompts, turn = LABELS.of(states), FIRST_PROMPTS.of(states), TURN.of(states).open
    prompted = LIST_METADATA.of(states).last_prompt_at
    tags: Any = labels.tags or ()
    return Listing(
        header.id,
        header.identity,
        header.created_at,
        header.created_at if prompted is None else max(header.created_at, prompted),
        header.cwd if labels.cwd is UNSET else labels.cwd,
        header.parent_session,
        fault is None and is_blank(states),
        labels.title or None,
        prompts[0][1] if prompts else None,
        labels.pinned is True,
        labels.archived is True and fault is None,  # What lies beyond a fault may have unarchived it.
        tuple(tags),
        labels.meta or None,
        Activity(turn.active_at, turn.timeout_ms, turn.runner, TURN.of(states).number)
        if turn and fault is None
        else None,
        HISTORY_MARKS.of(states).changed,
        fault,
    )
