"""Imports one conversation of another tool."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gateway.formats.errors import CannotResume
from gateway.formats.json_lines import Json
from gateway.formats.steps import Step
from gateway.importer.comparison import Diverged, ShorterCopy
from gateway.importer.destination import candidates
from gateway.importer.merge import merge
from gateway.importer.outcome import Outcome
from gateway.importer.reading import Reading
from gateway.importer.sender import Sender
from gateway.importer.split import retire_part, split_parts
from gateway.remote import Remote
from persistence.errors import Conflict


async def import_transcript(gateway: Remote, reading: Reading, outcome: Outcome, *, again: bool) -> None:
    """Fills in the outcome as it goes, so that it is also right after an error."""
    own_id = outcome.session_id = reading.header.session_id
    usual_ids = {own_id, *(former.session_id for former in reading.header.formerly)}
    async for peek, is_new in candidates(gateway, reading, again):
        session_id = outcome.session_id = peek["session"]["sessionId"]
        outcome.claimed_id = None if session_id in usual_ids else own_id
        outcome.status, outcome.log_id, outcome.seq = "imported" if is_new else "unchanged", peek["logId"], peek["seq"]
        parts = await split_parts(gateway, reading.header, session_id)
        try:
            await _Attempts(gateway, reading, outcome).run(peek, parts, is_new=is_new)
        except Diverged:
            continue
        except ShorterCopy:
            outcome.status, outcome.cause = "skipped", "a longer copy of it, or its continuation, was imported already"
        else:
            outcome.trashed = [part_id for part_id in parts if await retire_part(gateway, part_id, session_id)]
        return
    raise Conflict(f"another import is writing session {outcome.session_id!r}")


class _Attempts:
    """Tries the cheapest way first. Each attempt leaves the session sound, so the next starts from what is there."""

    def __init__(self, gateway: Remote, reading: Reading, outcome: Outcome) -> None:
        self._gateway, self._reading, self._outcome = gateway, reading, outcome

    async def run(self, peek: Json, parts: list[str], *, is_new: bool) -> None:
        with suppress(Conflict):
            try:
                if not parts and await self._append(peek, is_new=is_new, from_bookmark=True):
                    return
            except CannotResume:
                if await self._append(await self._peek(), is_new=False, from_bookmark=False):
                    return
        with suppress(Conflict):  # Storing anything closes a turn that has timed out, which changes the history.
            return await self._merge(parts)
        await self._merge(parts)

    async def _append(self, peek: Json, *, is_new: bool, from_bookmark: bool) -> bool:
        with self._sender(peek) as sender:
            steps: Iterator[Step] | None
            if is_new:
                steps = self._reading.steps(sender.progress)
            elif not (sender.can_append and (steps := await sender.skip_stored(from_bookmark=from_bookmark))):
                return False
            await sender.send(steps)
            return True

    async def _merge(self, parts: list[str]) -> None:
        with self._sender(peek := await self._peek()) as sender:
            await merge(self._gateway, peek, self._reading, sender, parts)

    async def _peek(self) -> Json:
        peek: Json = await self._gateway.call("session.peek", sessionId=self._outcome.session_id)
        return peek

    @contextmanager
    def _sender(self, peek: Json) -> Iterator[Sender]:
        outcome, sender = self._outcome, Sender(self._gateway, peek, self._reading)
        try:
            yield sender
        finally:
            outcome.messages += sender.outgoing.messages
            outcome.log_id, outcome.seq = peek["logId"], sender.outgoing.seq
            outcome.running = bool(sender.progress.running)
            if sender.outgoing.wrote:
                outcome.status = "imported"
