"""Making a log from an export, or adding to a log what a longer export has."""

import asyncio
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from gateway.caller import Caller
from gateway.core import Gateway
from gateway.formats.errors import SourceError
from gateway.formats.sessiongate import format_of
from gateway.formats.sessiongate.document import Head, Versioned, read_document
from gateway.formats.sessiongate.log import read_header, read_log
from gateway.rpc.session_methods import imported_once
from gateway.sessions.actor import Actor
from gateway.sessions.rewrites import in_frames
from persistence.errors import Conflict
from persistence.folder import Folder
from persistence.reader import LogReader
from persistence.schema.events import (
    MESSAGE_EVENT_BY_ROLE,
    EndSeed,
    Event,
    Payload,
    SessionUpdate,
    TurnEnd,
    TurnStart,
    Upsert,
    written,
)
from persistence.schema.header import Header, new_header
from persistence.schema.messages import Message, new_id
from persistence.schema.shapes import Shape

_IMPORTED = "x-export-imported"  # Ends what a JSON export wrote. Whatever follows it was done here.
_canonical = msgspec.json.Encoder(order="sorted").encode


class Stored(Shape):
    session_id: str
    messages: int = 0
    wrote: bool = False


async def store_export(gateway: Gateway, caller: Caller, path: Path, *, again: bool) -> Stored:
    """All of the file is stored, or nothing is."""
    kind, header = await asyncio.to_thread(_identify, path)
    key = f"export:{header.created_at}"

    async def task(actor: Actor) -> Stored | SourceError:
        try:
            return await store(actor)
        except SourceError as error:
            return error  # The actor raises it in the caller. Raised here, it would stop the actor.

    async def store(actor: Actor) -> Stored:
        if again:
            await gateway.backend.add_receipt(actor.name, key)
        async with imported_once(actor, None if again else key):
            ledger = actor.writable() if actor.entry else None
            if ledger and ledger.header.created_at != header.created_at:
                raise Conflict(f"another session has the id {header.id!r}; import this file into another data folder")
            kept, stored = ledger.header if ledger else replace(header, owner=caller.owner), Stored(header.id)
            await gateway.backend.rewrite(actor.name, ledger, partial(_write, kept, kind, path, stored))
            await actor.attach()
            return stored

    result: Stored = await gateway.live.post(header.id, task, caller.scope)
    return result


def _identify(path: Path) -> tuple[str, Header]:
    kind = format_of(path)
    if kind is None:
        raise SourceError("not a sessiongate export in the format json or events")
    if kind == "events":
        return kind, read_header(path)
    session = read_document(path)[0].session
    return kind, new_header(session.session_id, session.created_at, session.cwd, session.parent_session_id)


def _write(header: Header, kind: str, path: Path, stored: Stored, folder: Folder, size: int | None) -> None:
    """`size` is that of the log that is here already, if there is one."""
    name = header.name

    def here() -> Iterator[Event]:
        if size is not None:
            with LogReader(folder.path(name), size) as log:
                for batch in log.batches():
                    yield from batch.events

    def numbered(new: Iterable[Event]) -> Iterator[Event]:
        seq, ids = -1, set[str]()
        for event in here():
            seq = event.seq
            yield event
        for event in new:
            seq += 1
            ids.update(message.id for message in written(event.data))
            yield event if event.seq == seq else replace(event, seq=seq, op=UNSET)  # An op's result names a seq.
        stored.messages, stored.wrote = len(ids), True

    if kind == "json":
        new = _new_in_document(header.id, here(), *read_document(path), fresh=size is None)
    else:
        new = read_log(path) if size is None else _new_in_log(header.id, here(), read_log(path))
    header = replace(header, log_id=new_id())
    if size is None:
        folder.create(name, header, in_frames(numbered(new)))
    elif first := next(new, None):
        folder.write_log(folder.path(name), header, in_frames(numbered(chain([first], new))))


def _parted(session_id: str, how: str) -> Conflict:
    return Conflict(
        f"session {session_id!r} and the export have gone different ways: {how}. Nothing was changed; "
        "to keep both, fork the session, delete it, and import with --again"
    )


def _new_in_log(session_id: str, here: Iterator[Event], there: Iterator[Event]) -> Iterator[Event]:
    """What the export has after all that is here. Opening a session, on either side, is no change."""

    def essence(event: Event) -> bytes:
        return _canonical([event.type, event.time, event.turn or None, event.data])

    for ours in here:
        if not isinstance(ours.data, EndSeed):
            theirs = next((event for event in there if not isinstance(event.data, EndSeed)), None)
            if theirs is None:
                return
            if essence(ours) != essence(theirs):
                raise _parted(session_id, f"they differ at seq {ours.seq}")
    opened = []
    for event in there:
        opened.append(event)
        if not isinstance(event.data, EndSeed):
            yield from chain(opened, there)


@dataclass
class _Known:
    """The messages that a log has had, without their text."""

    versions: dict[str, int] = field(default_factory=dict)  # The highest, in order of first writing.
    digests: set[bytes] = field(default_factory=set)
    turn: int = 0
    changed: bool = False  # Since the last import, labels aside.

    def read(self, events: Iterable[Event]) -> None:
        for event in events:
            for message in written(event.data):
                version = self.versions[message.id] = self.versions.get(message.id, 0) + 1
                self.digests.add(_digest(message, version))
            self.turn = max(self.turn, event.turn or 0)
            if event.type == _IMPORTED:
                self.changed = False
            elif isinstance(event.data, Payload) and not isinstance(event.data, EndSeed | SessionUpdate):
                self.changed = True


def _digest(message: Message, version: int) -> bytes:
    return hashlib.blake2b(_canonical([version, message]), digest_size=16).digest()


def _new_in_document(
    session_id: str, here: Iterator[Event], head: Head, items: Iterator[Versioned], *, fresh: bool
) -> Iterator[Event]:
    session, known = head.session, _Known()
    known.read(here)
    turn, order = known.turn, iter(list(known.versions))

    def event(data: Payload, number: Any = UNSET) -> Event:
        return Event(type=data.TYPE, seq=0, time=session.updated_at, turn=number, data=data)

    if fresh:
        title = session.title if head.title_is_set else UNSET
        yield event(SessionUpdate(title, UNSET, session.pinned, session.archived, session.tags, session.meta))
    in_order = True
    for item in items:
        message, had = item.message, known.versions.get(item.message.id, 0)
        in_order = in_order and next(order, message.id) == message.id
        if _digest(message, item.version) in known.digests:
            continue
        if known.changed or item.version <= had:
            raise _parted(session_id, f"the history changed here, and the export has a new message {message.id!r}")
        if turn == known.turn or (message.is_prompt and not had):
            if turn > known.turn:
                yield event(TurnEnd("completed"), turn)
            yield event(TurnStart(), turn := turn + 1)
        for _ in range(had + 1, item.version):  # The export has the number of earlier versions, but not their text.
            yield event(Upsert(Message(message.id, message.role, [], meta={"placeholder": True}), "import"), turn)
        yield event(Upsert(message, "import") if had else MESSAGE_EVENT_BY_ROLE[message.role](message), turn)
    if turn > known.turn and not (in_order and next(order, None) is None):
        raise _parted(session_id, "messages that are here were removed or moved in the export")
    if fresh and not turn and not session.blank:
        yield event(TurnStart(), turn := 1)
    if turn > known.turn:
        yield event(TurnEnd("completed"), turn)
        yield Event(type=_IMPORTED, seq=0, time=session.updated_at, data={}, ignorable=True)
