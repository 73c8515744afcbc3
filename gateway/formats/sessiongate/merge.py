"""Working out which events one of our exports adds to a session, which may be here already."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from gateway.formats.errors import SourceError
from gateway.formats.sessiongate import format_of
from gateway.formats.sessiongate.annotations import StoredAnnotations
from gateway.formats.sessiongate.document import read_document_uploads, read_messages, read_preamble
from gateway.formats.sessiongate.log import read_header, read_log, read_log_uploads
from gateway.formats.sessiongate.pieces import store_pieces
from gateway.sessions.imports import NewEvents, diverged, new_in_log
from gateway.sessions.redaction.traces import is_redaction_of, may_be_redacted
from persistence.blobs import BlobStore
from persistence.schema.attachments import as_link, message_with_urls
from persistence.schema.events import (
    MESSAGE_EVENT_BY_ROLE,
    Annotate,
    EndSeed,
    Event,
    Payload,
    SessionUpdate,
    TurnEnd,
    TurnStart,
    Upsert,
    messages_written,
)
from persistence.schema.header import Header, new_header
from persistence.schema.messages import Message
from persistence.threads import iterate_in_thread

_IMPORTED = "x-export-imported"  # This ends what a JSON export wrote. Whatever follows it was done here.
# Each earlier version costs an event, so a few bytes could ask for millions. An import adds at most this many, and one
# more for each byte of the file, which is enough even if every reply was written again for each of its letters.
_FREE_VERSIONS = 50_000


def open_export(path: Path, blobs: BlobStore, scope: str) -> tuple[Header, NewEvents]:
    """This blocks while it reads the start of the file. Only the header is kept, because an import may have to wait."""
    kind = format_of(path)
    if kind is None:
        raise SourceError("not a sessiongate export in the format json or events")
    new_events: NewEvents
    if kind == "events":
        header = read_header(path)
        new_events, pieces = partial(new_in_log, header.id, _stream(read_log(path))), _stream(read_log_uploads(path))
    else:
        session = read_preamble(path).session
        header = new_header(session.session_id, session.created_at, session.cwd, session.parent_session_id)
        new_events = partial(_new_in_document, path, _FREE_VERSIONS + path.stat().st_size)
        pieces = _stream(read_document_uploads(path))

    async def after_uploads(stored: AsyncIterator[Event] | None) -> AsyncIterator[Event]:
        """An export that adds nothing, or is refused at once, stores no uploads either."""
        events = new_events(stored)
        if first := await anext(events, None):
            await store_pieces(pieces, blobs, scope)
            yield first
            async for event in events:
                yield event

    return header, after_uploads


async def _stream(sized_items: Any) -> AsyncIterator[Any]:
    async with aclosing(iterate_in_thread(sized_items, itemgetter(1))) as items:
        async for item, _ in items:
            if item is not None:
                yield item


@dataclass
class _StoredMessages:
    """The messages that a log has had, without their text unless a redaction may have changed it."""

    versions: dict[str, int] = field(default_factory=dict)  # the highest of each id, in order of first writing
    digests: set[bytes] = field(default_factory=set)
    redacted: dict[tuple[str, int], bytes] = field(default_factory=dict)  # by id and version
    annotations: StoredAnnotations = field(default_factory=StoredAnnotations)
    turn: int = 0
    changed: bool = False  # since the last import, labels and annotations aside
    _texts: dict[bytes, bytes] = field(default_factory=dict)  # Versions that are equal share their bytes.

    def add(self, event: Event) -> None:
        for message in messages_written(event.data):
            version = self.versions[message.id] = self.versions.get(message.id, 0) + 1
            self.digests.add(_digest(message, version))
            if may_be_redacted(text := _json(message)):
                self.redacted[message.id, version] = self._texts.setdefault(text, text)
        self.turn = max(self.turn, event.turn or 0)
        if event.type == _IMPORTED:
            self.changed = False
        elif isinstance(event.data, Annotate):
            self.annotations.add(event.data)
        elif isinstance(event.data, Payload) and not isinstance(event.data, EndSeed | SessionUpdate):
            self.changed = True

    def has_redacted(self, message: Message, version: int) -> bool:
        stored = self.redacted.get((message.id, version))
        return stored is not None and is_redaction_of(*map(msgspec.json.decode, (stored, _json(message))))


def _json(message: Message) -> bytes:
    return msgspec.json.encode(message_with_urls(message, as_link), order="sorted")


def _digest(message: Message, version: int) -> bytes:
    return hashlib.blake2b(b"%d%b" % (version, _json(message)), digest_size=16).digest()


async def _new_in_document(path: Path, max_versions: int, stored: AsyncIterator[Event] | None) -> AsyncIterator[Event]:
    """Events for the messages and versions that are not here yet. A JSON export has no turns, so prompts start them."""
    preamble = await asyncio.to_thread(read_preamble, path)
    session, known, versions = preamble.session, _StoredMessages(), 0

    def event(data: Payload, number: Any = UNSET) -> Event:
        return Event(type=data.TYPE, seq=0, time=session.updated_at, turn=number, data=data)

    if stored:
        async for old in stored:
            known.add(old)
    else:
        title = session.title if preamble.title_is_set else UNSET
        yield event(SessionUpdate(title, UNSET, session.pinned, session.archived, session.tags, session.meta))
    turn, order, in_order = known.turn, iter(list(known.versions)), True
    adds_annotations = was_redacted = False
    async for item in _stream(read_messages(path)):
        message, had = item.message, known.versions.get(item.message.id, 0)
        in_order = in_order and next(order, message.id) == message.id
        change = known.annotations.change(message.id, item.annotations, max(preamble.seq, 0))
        annotations = change and replace(event(change), ignorable=True)
        if known.annotations.redacted_keys(message.id, item.annotations):
            known.changed = was_redacted = True
        if had and _digest(message, item.version) in known.digests:
            if annotations:
                adds_annotations = True
                yield annotations
            continue
        if known.has_redacted(message, item.version):
            known.changed = was_redacted = True  # Whatever else it has could repeat the text, so it may add nothing.
            continue
        if known.changed or item.version <= had:
            how = f"the history changed here, and the export has a new message {message.id!r}"
            raise diverged(session.session_id, how)
        if (versions := versions + item.version - had - 1) > max_versions:
            raise SourceError(
                f"message {message.id!r} has version {item.version}, but a file of this size may stand for only "
                f"{max_versions} earlier versions in all; import an `events` export instead"
            )
        if turn == known.turn or (message.is_prompt and not had):
            if turn > known.turn:
                yield event(TurnEnd("completed"), turn)
            yield event(TurnStart(), turn := turn + 1)
        if item.gap_before and not had:
            yield item.gap_before.event(session.updated_at)
        for _ in range(had + 1, item.version):  # The export has the number of earlier versions, but not their text.
            yield event(Upsert(Message(message.id, message.role, [], meta={"placeholder": True}), "import"), turn)
        yield event(Upsert(message, "import") if had else MESSAGE_EVENT_BY_ROLE[message.role](message), turn)
        if annotations:
            yield annotations
    if was_redacted and adds_annotations:
        raise diverged(session.session_id, "text was redacted here, and the export has new annotations")
    if turn > known.turn and not (in_order and next(order, None) is None):
        raise diverged(session.session_id, "messages that are here were removed or moved in the export")
    if not (stored or turn or session.blank):
        yield event(TurnStart(), turn := 1)
    if turn > known.turn:
        yield event(TurnEnd("completed"), turn)
        yield Event(type=_IMPORTED, seq=0, time=session.updated_at, data={}, ignorable=True)
