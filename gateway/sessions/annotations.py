"""Putting feedback or an application's data on a message.

The event holds all of the message's annotations as they are after the change, so no reader has to merge anything.
"""

from functools import partial

from gateway.sessions.commit import Commit
from gateway.sessions.read_first import MustRead, commit_after_reading
from gateway.sessions.state import SessionState
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Op, Write, Written
from persistence.errors import InvalidParams, NotFound
from persistence.schema.events import Annotate, encode
from persistence.schema.shapes import Object, merged
from projections.annotations import annotations_of
from projections.folds.history_marks import HISTORY_MARKS

MAX_ANNOTATION_BYTES = 16 * 1024
_MAX_IMPORTED_BYTES = 16 * MAX_ANNOTATION_BYTES  # A redaction's marks may be longer than the texts that they replace.


async def annotate(change: Annotate, op: Op | None, base_seq: int | None, writer: Writer) -> Written:
    id = change.message_id

    async def read(state: SessionState) -> Write:
        old = await annotations_of(writer.index, state.log, id, seq := state.seq)
        return Write(partial(decide, seq, old), [id], op, base_seq)

    def decide(read_at: int, old: Object, commit: Commit) -> Written:
        if not (commit.ids.holds(id) or _is_drafted(id, commit)):
            raise NotFound(f"no message {id!r} in the history of session {writer.session_id!r}")
        if HISTORY_MARKS.of(commit.states).annotated > read_at:
            raise MustRead
        new = merged(old, change.annotations)
        text, old_text = encode(new), encode(old)
        if len(text) > max(MAX_ANNOTATION_BYTES, len(old_text)):
            raise _too_large(id, len(text), MAX_ANNOTATION_BYTES)
        if text != old_text:
            commit.add(Annotate(id, new))
        return {"seq": commit.seq}

    written: Written = await commit_after_reading(read, writer)
    return written


def check_imported(data: Annotate) -> None:
    if (size := len(encode(data.annotations))) > _MAX_IMPORTED_BYTES:
        raise _too_large(data.message_id, size, _MAX_IMPORTED_BYTES)


def _is_drafted(message_id: str, commit: Commit) -> bool:
    turn = commit.turn.open
    return turn is not None and any(draft.message_id == message_id for draft in turn.drafts)


def _too_large(message_id: str, size: int, limit: int) -> InvalidParams:
    return InvalidParams(f"the annotations of {message_id!r} would be {size} bytes of JSON, and the limit is {limit}")
