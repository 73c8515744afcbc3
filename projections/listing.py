"""What the list needs to know of one session.

PostgreSQL and the trash store a Listing as a JSON array, so its fields must keep their order.
"""

import msgspec
from msgspec import UNSET

from persistence.errors import Damaged, NewerFormat, Unreadable, Unsupported
from persistence.names import id_of
from persistence.schema.header import Header
from persistence.schema.shapes import Object
from projections.folds.approvals import APPROVALS
from projections.folds.history_counts import HISTORY_COUNTS
from projections.folds.history_marks import HISTORY_MARKS, Gaps
from projections.folds.labels import FIRST_PROMPTS, LABELS, LargeMeta
from projections.folds.list_metadata import LIST_METADATA
from projections.folds.meta_digests import META_DIGESTS, Digests
from projections.folds.origin import ORIGIN, Relation
from projections.folds.retry import RETRY
from projections.folds.turn import TURN
from projections.registry import States

Order = tuple[int, str]  # Sorting by this puts the newest first, and ties in order of their ids.

# A turn whose prompt nobody has taken is listed with this as its runner, because PostgreSQL has an index of runners.
WAITING = "waiting for a worker"


class Fault(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Why a log cannot be read to its end."""

    cause: str
    unsupported: bool = False  # It is sound, but needs a newer release.
    newer_format: bool = False  # None of it can be read.

    @classmethod
    def of(cls, error: Unreadable) -> "Fault":
        return cls(str(error), isinstance(error, Unsupported), isinstance(error, NewerFormat))

    def error(self) -> Unreadable:
        return Unsupported(self.cause) if self.unsupported else Damaged(self.cause)


class TurnActivity(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Enough of an open turn to tell, at any later time, whether it still runs."""

    active_at: int
    timeout_ms: int | None
    runner: str | None
    number: int = 0
    old_reply: tuple[str, str] | None = None  # the first and the last message that a retry has yet to replace
    needs_approval: bool = False


class Listing(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: str
    identity: str = ""  # that of the log's header, or empty if the header has not been read
    created_at: int = 0
    updated_at: int = 0
    cwd: str | None = None
    parent: str | None = None
    blank: bool | None = None  # None if that is not known for certain
    set_title: str | None = None
    prompt_title: str | None = None
    pinned: bool = False
    archived: bool = False
    tags: tuple[str, ...] = ()
    meta: Object | None = None
    open_turn: TurnActivity | None = None
    history_seq: int = -1  # of the last event that changed the history, its marks or the context
    fault: Fault | None = None
    gaps: Gaps = ()
    large_meta: LargeMeta | None = None
    tool: str | None = None
    model: str | None = None
    message_count: int | None = None  # None until this release has read the log
    relation: Relation | None = None
    meta_digests: Digests = ()

    @property
    def title(self) -> str | None:
        return self.set_title or self.prompt_title

    @property
    def order(self) -> Order:
        return -self.updated_at, self.id

    @property
    def is_waiting(self) -> bool:
        return self.open_turn is not None and self.open_turn.runner == WAITING

    def is_alias(self, session_id: str) -> bool:
        """True if this was found by the hashed name of a long id. That is allowed only when its header is lost."""
        return self.id != session_id and bool(self.identity)

    def check_format(self) -> None:
        if self.fault and self.fault.newer_format:
            raise self.fault.error()


decode_listing = msgspec.json.Decoder(Listing).decode


def listing_from_name(name: str, fault: Fault | None = None) -> Listing:
    return Listing(id_of(name) or name, blank=False if fault else None, fault=fault)


def listing_from_header(header: Header) -> Listing:
    return Listing(header.id, header.identity, header.created_at, header.created_at, header.cwd, header.parent_session)


def listing_from_states(header: Header, states: States, fault: Fault | None = None) -> Listing:
    labels, prompts = LABELS.of(states), FIRST_PROMPTS.of(states)
    prompted_at = LIST_METADATA.of(states).last_prompt_at
    origin, counts, marks = ORIGIN.of(states), HISTORY_COUNTS.of(states), HISTORY_MARKS.of(states)
    parent, relation = origin.parent_and_relation(header)
    return Listing(
        id=header.id,
        identity=header.identity,
        created_at=header.created_at,
        updated_at=header.created_at if prompted_at is None else max(header.created_at, prompted_at),
        cwd=header.cwd if labels.cwd is UNSET else labels.cwd,
        parent=parent,
        blank=fault is None and is_blank(states),
        set_title=labels.title or None,
        prompt_title=prompts[0][1] if prompts and not labels.title else None,
        pinned=labels.pinned is True,
        archived=labels.archived is True and fault is None,  # An event beyond the fault may have unarchived it.
        tags=tuple(labels.tags or ()),
        meta=labels.meta or None,
        open_turn=None if fault else turn_activity(states),
        history_seq=max(marks.changed, marks.cut_short),
        fault=fault,
        gaps=marks.gaps,
        large_meta=labels.large_meta or None,
        tool=origin.tool,
        model=counts.model,
        message_count=counts.messages,
        relation=relation,
        meta_digests=META_DIGESTS.of(states),
    )


def stale_listing(cached: Listing) -> Listing:
    """What may be shown of a listing that is behind its log: nothing that could hide it, or show removed text."""
    blank = False if cached.blank is False else None
    return msgspec.structs.replace(cached, blank=blank, archived=False, prompt_title=None, open_turn=None, fault=None)


def turn_activity(states: States) -> TurnActivity | None:
    turn = TURN.of(states)
    if turn.open is None:
        return None
    old_reply = (retry.old_reply[0], retry.old_reply[-1]) if (retry := RETRY.of(states)) else None
    open_turn, needs_approval = turn.open, bool(APPROVALS.of(states).waiting)
    runner = open_turn.runner
    if turn.is_waiting:
        runner = WAITING
    elif runner == WAITING:  # An agent may call itself anything.
        runner = None
    return TurnActivity(open_turn.active_at, open_turn.timeout_ms, runner, turn.number, old_reply, needs_approval)


def is_blank(states: States) -> bool:
    # Our writer starts a turn before any message. A log from elsewhere might not, and must not be hidden for it.
    return LIST_METADATA.of(states).blank and not HISTORY_MARKS.of(states).filled


def never_blank(states: States) -> None:
    """For a log that is known to have held a conversation. It must not pass for a new session if it is cut short."""
    if is_blank(states):
        states[HISTORY_MARKS.key] = msgspec.structs.replace(HISTORY_MARKS.of(states), filled=True)
