"""One redaction: finding the logs that hold the text, rewriting them, and removing what was kept of the old ones."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from functools import partial

from gateway.sessions import trash
from gateway.sessions.actors import Actors
from gateway.sessions.redaction.attachments import Attachments
from gateway.sessions.redaction.report import LeftAlone, LeftKind, Redacted, RedactedLog
from gateway.sessions.redaction.scan import Scan
from gateway.sessions.redaction.target import Target
from gateway.sessions.remembered import find_cut
from gateway.sessions.stop import stop_turn
from gateway.sessions.turn_policy import GATEWAY_RUNNER
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.errors import Conflict, Gone, NotFound, Unreadable, Unsupported
from persistence.names import id_of
from persistence.schema.events import Event, encode
from persistence.schema.header import Header
from persistence.store import Log, LogStore, Original
from projections.folds.history_counts import WholeLog
from projections.index import SessionIndex
from projections.listing import Listing, listing_from_states

_ATTEMPTS = 10
_REPLY_SECONDS = 10  # A model's reply gets this long to finish before it is stopped.
_POLL_SECONDS = 0.05

_CAUSES: dict[LeftKind, str] = {
    "damaged": "the log is damaged, so it was left as it is; repair it and redact again, or purge it",
    "unsupported": "the log needs a newer release, so it was left as it is; redact with that release, or purge it",
    "busy": "other replicas kept writing to it; redact again once they have stopped",
    "session_id": "the text is in its id or its parent's, and an id cannot change",
    "binary_attachment": "the text is in an attachment that is not text, which a mark would corrupt",
    "shared_attachment": "its old attachment is kept for another session; repair any damaged one, and redact from all",
}

_Place = tuple[str, int | None]  # a log's name, and when it was deleted


class Run:
    def __init__(self, store: LogStore, index: SessionIndex, actors: Actors, scope: str, target: Target) -> None:
        self.report = Redacted(0, [], [], 0, [])
        self.stale: set[str] = set()  # the names whose rows in the index may hold the text
        self._store, self._index, self._actors, self._scope, self._target = store, index, actors, scope, target
        self._attachments = Attachments(store.blobs, scope, target)
        self._left: dict[tuple[_Place, LeftKind], LeftAlone] = {}
        self._held: set[str] = set()  # the names of the logs in which the text was found
        self._had: dict[str, Header] = {}  # a session that had each attachment that was copied, by the old digest

    async def redact(self, names: Collection[str], *, release_all: bool) -> None:
        """With `release_all`, attachments that an earlier redaction left behind are removed too."""
        holding = {name for name in names if await self._may_hold(name)}
        originals = await self._doomed_originals(names)
        released = names if release_all else holding | {original.log.name for original in originals}
        async with self._store.blobs.releasing(released):
            # Originals go first. After a crash, a log that still holds the text is what shows that they may hold it.
            await self._remove(originals)
            for name in sorted(holding):
                await self._let_reply_finish(name)
                await self._actors.post_by_name(name, id_of(name) or name, self._rewrite_all)
            await self._remove(await self._doomed_originals(holding))  # Publishing sets a torn tail aside.

    async def remove_unused_uploads(self) -> None:
        doomed = []
        for digest in await self._store.blobs.unused(self._scope):
            with suppress(NotFound):
                if await self._attachments.holds(digest):
                    doomed.append(digest)
                elif digest in self._attachments.binary:
                    self._leave(("", None), None, "binary_attachment")
        self.report.removed_uploads = len(doomed) - len(kept := await self._discard(doomed))
        if kept:
            self._leave(("", None), None, "shared_attachment")

    async def finish(self) -> Redacted:
        # An old attachment is still there if another log names it, or if it was uploaded again and so counts as new.
        for header in map(self._had.__getitem__, await self._discard(await self._still_stored(self._had))):
            self._leave((header.name, None), header.id, "shared_attachment")
        self.report.left += self._left.values()
        self.report.replacements = sum(item.replacements for item in self.report.items)
        return self.report

    async def _discard(self, digests: list[str]) -> list[str]:
        """Returns those that could not be removed."""
        if digests:
            await self._store.blobs.discard(self._scope, digests)
        return await self._still_stored(digests)

    async def _still_stored(self, digests: Collection[str]) -> list[str]:
        return [digest for digest in digests if await self._store.blobs.size(self._scope, digest) is not None]

    async def _may_hold(self, name: str) -> bool:
        """This starts no actor, and holds up no writer. If a log moves meanwhile, the actor has to decide."""
        store, holds = self._store, False
        present, times = await store.find(name), await store.trash.deletion_times(name)
        try:
            for log in filter(None, [present, *[await store.trash.find(name, time) for time in times]]):
                holds |= _needs_rewriting(await self._scan(log))
        except Gone:
            return True
        return holds or await store.find(name) is not present or await store.trash.deletion_times(name) != times

    async def _scan(self, log: Log) -> Scan:
        """Search a log, and note what cannot be removed from it."""
        scan, place = Scan(self._target, self._attachments), (log.name, log.deleted_at)
        await scan.read(log)
        if not scan.fault and log.deleted_at is None:
            scan.fault = await find_cut(self._index, log, scan.end.seq)
        ids = [id_of(log.name) or log.name]
        with suppress(Unreadable):
            header = await log.header()
            ids = [header.id, header.parent_session or ""]
        if scan.fault:
            self._leave(place, ids[0], "unsupported" if isinstance(scan.fault, Unsupported) else "damaged")
        elif log.deleted_at is not None:
            self.stale.add(log.name)  # The index can keep rows of a deleted log that the log itself has lost.
        if scan.holds:
            self._held.add(log.name)
        if scan.in_binary:
            self._leave(place, ids[0], "binary_attachment")
        if any(map(self._target.is_in, ids)):
            self._leave(place, ids[0], "session_id")
        return scan

    async def _let_reply_finish(self, name: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPLY_SECONDS):
                while _has_model_reply(await self._index.listing(name)):
                    await asyncio.sleep(_POLL_SECONDS)

    async def _rewrite_all(self, writer: Writer) -> None:
        """The actor keeps this gateway from writing, deleting or restoring meanwhile, but not other replicas."""
        self.stale.add(writer.name)
        for _ in range(_ATTEMPTS):
            with suppress(Conflict, Gone):
                if writer.state:
                    await self._rewrite_present(writer)
                for time in await self._store.trash.deletion_times(writer.name):
                    if log := await self._store.trash.find(writer.name, time):
                        await self._rewrite_deleted(log, writer)
                return
            await writer.refresh()
        self._leave((writer.name, None), writer.session_id, "busy")

    async def _rewrite_present(self, writer: Writer) -> None:
        state = writer.readable()
        if not _needs_rewriting(scan := await self._scan(state.log)):
            return
        # A runner holds its reply in memory, text and all, and would start again if its log were replaced.
        if stopped := _has_model_reply(state.listing):
            await writer.commit(Write(partial(stop_turn, None)))
            if not _needs_rewriting(scan := await self._scan(state.log)):
                return
        async with writer.stage(scan.new_header(state.header), self._caught_up(scan, state.log)) as staged:
            if writer.state is not state:
                raise state.log.gone_error()
            await writer.publish(staged, replacing=scan.end)
        self._note(state.header, None, scan, stopped=stopped)

    async def _caught_up(self, scan: Scan, log: Log) -> AsyncIterator[list[Event]]:
        """An agent that streams a reply through another replica would otherwise always be ahead of the new log."""
        after = -1
        while True:
            async for events in scan.new_commits(log, after):
                yield events
            await self._store.claim(log)
            await log.refresh()
            if log.seq is None or log.seq <= (after := scan.end.seq):
                return

    async def _rewrite_deleted(self, log: Log, writer: Writer) -> None:
        async def folded() -> AsyncIterator[list[Event]]:
            async for events in scan.new_commits(log):
                for event in events:
                    whole.apply(event)
                yield events

        if _needs_rewriting(scan := await self._scan(log)):
            header, whole = scan.new_header(await log.header()), WholeLog(writer.registry)
            async with writer.stage(header, folded()) as staged:
                # The listing is made anew, because a title that was cut from a prompt may hold only part of the text.
                await self._store.trash.replace(log, staged, encode(listing_from_states(header, whole.states)))
            trash.announce(writer)
            self._note(header, log.deleted_at, scan)

    async def _doomed_originals(self, names: Collection[str]) -> list[Original]:
        """Those that hold the text, and those of a session that held it if they cannot be searched to their end."""
        wanted, doomed = set(names), []
        for original in await self._store.originals(self._scope):
            with suppress(Gone):
                if original.log.name in wanted and await self._is_doomed(original):
                    doomed.append(original)
        return doomed

    async def _is_doomed(self, original: Original) -> bool:
        scan, suspect, found = Scan(self._target, self._attachments), original.log.name in self._held, False

        async def runs() -> AsyncIterator[list[Event]]:
            nonlocal found
            async for stretch in original.log.salvage():
                text = stretch.header.line() if stretch.header else stretch.remains
                found |= (suspect and stretch.fault is not None) or await self._is_in(text)
                yield list(stretch.events)

        try:
            await scan.search(None, runs())
        except Unsupported:
            found |= suspect
        overlap = b""
        async for piece in original.raw():  # Zstandard stores text that does not compress as it is.
            found |= await self._is_in(overlap + piece)
            overlap = piece[-self._target.reach :]
        return found or scan.holds

    async def _is_in(self, data: bytes) -> bool:
        return bool(data) and await asyncio.to_thread(lambda: self._target.is_in(data.decode(errors="replace")))

    async def _remove(self, originals: list[Original]) -> None:
        for original in originals:
            await original.remove()
            self.report.removed_originals.append(self._shown(original.where))

    def _note(self, header: Header, deleted_at: int | None, scan: Scan, *, stopped: bool = False) -> None:
        if scan.replacements:
            self.report.items.append(RedactedLog(self._shown(header.id), deleted_at, scan.replacements, stopped))
        self._had |= dict.fromkeys(scan.digests & self._attachments.copies.keys(), header)

    def _leave(self, place: _Place, session_id: str | None, kind: LeftKind) -> None:
        self._left[place, kind] = LeftAlone(session_id and self._shown(session_id), place[1], kind, _CAUSES[kind])

    def _shown(self, name: str) -> str:
        return self._target.replace(name)[0]


def _needs_rewriting(scan: Scan) -> bool:
    return not scan.fault and (scan.holds or scan.is_torn)


def _has_model_reply(listing: Listing | None) -> bool:
    return bool(listing and listing.open_turn and (listing.open_turn.runner or "").startswith(GATEWAY_RUNNER))
