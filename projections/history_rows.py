"""How an index holds a history: one row for each version of each message. Both indexes write and read it this way.

A message that a delta keeps gets a new version, but no new row. So each row records how many deltas there had been when
it was written, and a reader adds those that have come since.
"""

from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import NamedTuple, Protocol

import msgspec

from persistence.schema.deltas import Source, place_at, sources_of
from persistence.schema.events import (
    Annotate,
    ContextReplace,
    Event,
    HistoryReplace,
    OneMessage,
    Retract,
    WholeHistory,
    encode,
)
from persistence.schema.messages import Message
from persistence.schema.shapes import Object
from persistence.store import Position
from projections.folds.imports import GROWN, MERGED
from projections.mark_rows import Mark
from projections.type_rows import Stretch

OPS_KEPT = 1000
SLICE_BYTES = 2**20  # `RowReader.context` gives about this much at a time.
_LONGEST_REASON = 200


class MessageRow(NamedTuple):
    """One version of a message, without its body."""

    id: int
    place: int  # orders the history
    version: int
    seq: int  # of the event that made this version, which may be a delta that kept it and not its `Source`
    size: int


class PromptRow(NamedTuple):
    id: int  # of its MessageRow
    place: int
    size: int
    time: int | None  # the message's own, or else when it was written


class LastReplacement(NamedTuple):
    """The last replacement of the whole history, as of some seq."""

    seq: int = -1
    deltas: int = 0  # how many the session has had, with this one
    first_place: int = 0  # No message of the history has a lower place, until the next replacement.


class Removal(NamedTuple):
    """An event that makes a branch, if any message leaves the history by it."""

    seq: int
    time: int
    reason: bytes | None


class BranchRow(NamedTuple):
    """The messages that one removal took out. Each `_row` is the id of a MessageRow."""

    seq: int  # of the removal
    time: int
    reason: bytes | None
    length: int
    first_row: int
    last_row: int
    after_row: int | None  # of the message that stood before the first
    first_size: int


class AnnotationRow(NamedTuple):
    message_id: str
    seq: int
    body: bytes  # the JSON of all the annotations that the message had from then on


class _Origin(msgspec.Struct):
    kind: str


class Head(msgspec.Struct):
    """What kind of message a body holds. Decoding this passes over the content."""

    id: str
    role: str
    source: _Origin | None = None

    @property
    def is_prompt(self) -> bool:
        return self.role == "user" and (self.source is None or self.source.kind == "user")

    @property
    def is_reply(self) -> bool:
        return self.role in ("assistant", "tool")


class RowWriter(Protocol):
    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        """Add the id's next version: in place if it is in the history, else at `place`. The context gets it too."""

    def retract(self, message_id: str, seq: int) -> None:
        """Take a message out of the history and the context, if it is in either."""

    def replace_all(self, seq: int, kept: Mapping[str, Source], first_place: int) -> None:
        """Take every message out of the history, except that those which a delta keeps go on to their next version."""

    def set_context(self, seq: int, time: int, messages: list[Message]) -> None:
        """With a seq of -1, the context is the history again."""

    def keep_op(self, op: Object, seq: int) -> None: ...


class RowReader(Protocol):
    """One session's rows, inside one read transaction."""

    context_seq: int  # of the context/replace in force, or -1
    is_annotated: bool  # False saves a page from asking for annotations.
    types_end: Position  # `stretches` knows the events as far as this.

    async def sources(self, message_ids: Sequence[str], seq: int) -> dict[str, Source]:
        """The source of each of these messages that was in the history at `seq`."""

    async def places(self, message_ids: Sequence[str], seq: int) -> dict[str, int]:
        return {id: source.place for id, source in (await self.sources(message_ids, seq)).items()}

    async def last_replacement(self, seq: int) -> LastReplacement: ...

    async def range(self, seq: int, start: int | None, count: int, *, older: bool) -> list[MessageRow]:
        """Rows of the history as it was at `seq`, nearest first, from the place `start` (included) or from its end."""

    async def prompts(self, seq: int, start: int | None, count: int, *, older: bool) -> list[PromptRow]:
        """Like `range`, for the prompts alone. It costs the same however many messages lie between them."""

    async def versions(self, message_id: str, after: int, count: int) -> list[MessageRow]: ...

    async def bodies(self, ids: Sequence[int]) -> list[bytes]: ...

    async def message_ids(self, ids: Sequence[int]) -> list[str]:
        """The id of the message in each of these rows."""

    async def first_place_changed(self, seq: int) -> int:
        """The lowest place of a row that has ended since `seq`, or MAX_INT."""

    async def branches(self, before: int, count: int) -> list[BranchRow]:
        """Those of the events before a seq, latest first."""

    async def marks(self, message_ids: Sequence[str], seq: int) -> dict[str, list[Mark]]:
        """The latest mark of each `Kind` that each id had by `seq`, in any order. Ids that had none are left out."""

    async def annotations(self, message_ids: Sequence[str], seq: int) -> dict[str, bytes]:
        """The body of the latest AnnotationRow that each id had by `seq`. Ids that had none are left out."""

    async def annotated_ids(self, after: int, through: int) -> list[str]:
        """The ids whose latest AnnotationRow lies between two seqs. This may read all of the session's."""

    async def stretches(self, type: bytes, low: int, high: int, count: int, *, newest: bool) -> list[Stretch]:
        """The first or the newest stretches that have an event of this type, of those that reach between two seqs."""

    def context(self, *, newest_first: bool = False, only_system: bool = False) -> AsyncGenerator[list[bytes], None]:
        """The messages of the last context/replace and those that followed it, in slices.

        However it is read, a reader that stops early has paid only for the slices that it took.
        """


def slice_lengths(*, newest_first: bool) -> Iterator[int]:
    """The most messages in each slice. Whoever reads from the end mostly wants few, so those slices start short."""
    return chain((32, 64, 128, 256) if newest_first else (), repeat(500))


def place_bounds(seq: int, replaced: LastReplacement, start: int | None, *, older: bool) -> tuple[int, int]:
    """The lowest and highest place for `RowReader.range`."""
    low, high = replaced.first_place, place_at(seq + 1) - 1
    if start is None:
        return low, high
    return (low, min(high, start)) if older else (max(low, start), high)


def head_of(body: bytes) -> Head:
    return msgspec.json.decode(body, type=Head)


def id_in(body: bytes) -> str:
    return head_of(body).id


def is_system(body: bytes) -> bool:
    return head_of(body).role == "system"


def removal_by(event: Event) -> Removal | None:
    data = event.data
    if not isinstance(data, Retract | WholeHistory):
        return None
    reason = data.reason if isinstance(data, Retract | HistoryReplace) else None
    # These two edits of an import only make way for the same conversation, in a fuller form or in its right order.
    updates_unfinished_turn = isinstance(data, Retract) and reason == GROWN
    reorders_import = isinstance(data, HistoryReplace) and reason == MERGED
    if updates_unfinished_turn or reorders_import:
        return None
    return Removal(event.seq, event.time, reason[:_LONGEST_REASON].encode() if reason else None)


def annotation_rows(events: Iterable[Event]) -> list[AnnotationRow]:
    changes = (event for event in events if type(event.data) is Annotate)
    return [AnnotationRow(event.data.message_id, event.seq, encode(event.data.annotations)) for event in changes]


def write_rows(event: Event, rows: RowWriter) -> None:
    data = event.data
    if isinstance(data, OneMessage):
        rows.put(data.message, event.seq, event.time, place_at(event.seq))
    elif isinstance(data, WholeHistory):
        written = list(zip(data.messages, sources_of(event), strict=True))
        kept = {message.id: source for message, source in written if source.seq < event.seq}
        rows.replace_all(event.seq, kept, written[0][1].place if written else place_at(event.seq))
        rows.set_context(-1, event.time, [])
        for message, source in written:
            if source.seq == event.seq:
                rows.put(message, event.seq, event.time, source.place)
    elif isinstance(data, ContextReplace):
        rows.set_context(event.seq, event.time, data.messages)
    elif isinstance(data, Retract):
        for message_id in data.message_ids:
            rows.retract(message_id, event.seq)
    if event.op:
        rows.keep_op(event.op, event.seq)
