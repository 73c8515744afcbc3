"""Reads all of a transcript beside its session, to learn whether they are one conversation, and how much is new."""

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json
from gateway.formats.steps import Message
from gateway.formats.tools import READERS_VERSION
from gateway.importer.progress import Progress, Resumption, Tally, text_of
from gateway.importer.reading import Reading, pause
from gateway.importer.stored import Stored, is_made_up
from persistence.names import hash_of


class Diverged(Exception):
    """The session and the file hold different conversations, though they may begin alike."""


class ShorterCopy(Exception):
    """The file holds nothing new, and less than was imported before."""


class Comparison:
    def __init__(self, stored: Stored, progress: Progress, reading: Reading) -> None:
        self.ids: set[str] = set()  # of all the transcript's messages
        self.last_known = -1  # The index of the last step whose message the session has had,
        self.last_known_id: str | None = None  # and that message.
        self.grown_stand_ins: set[str] = set()  # Those with a redaction's mark that the transcript can replace.
        self._stored, self._progress, self._reading = stored, progress, reading
        self._tally = Tally(Resumption())
        self._last_new = -1  # as `last_known`, for a message that is new
        self._clashes: set[str] = set()  # The messages that have other text in the session.

    @property
    def is_read_anew(self) -> bool:
        """Whether the session was imported by a release whose readers gave something else."""
        return self._progress.readers_version != READERS_VERSION

    @property
    def is_flawed(self) -> bool:
        """Whether the transcript may lack something only because it could not be read."""
        return bool(self._reading.file.bad_lines)

    @property
    def may_lack(self) -> bool:
        """Whether a message stays although the transcript does not have it."""
        return self.is_flawed or self._reading.header.snapshot

    @property
    def may_differ(self) -> bool:
        """Whether there is a reason, other than being another conversation, for imported messages to have changed."""
        is_mended = self._progress.had_bad_lines and not self.is_flawed
        header = self._reading.header
        return is_mended or self.is_read_anew or header.rewritten or header.snapshot or bool(self._stored.gaps)

    def check(self, first_path: object) -> None:
        """Raises Diverged or ShorterCopy, unless the transcript is to be merged into the session."""
        stored, progress, path = self._stored, self._progress, self._reading.path
        lacking, clashes = stored.lacking_in(self.ids), self._clashes
        has_new = self._last_new >= 0
        if self._reading.header.snapshot:
            ours, theirs = progress.snapshot[0], self._reading.snapshot[0]
            if theirs < ours or (theirs == ours and lacking and not has_new):
                raise ShorterCopy
            return
        if self.may_differ:
            if progress.path == hash_of(path) or (not progress.path and first_path == path):
                return
            # This is a copy, or another conversation. What a person typed tells which, as every release reads it alike.
            lacking = {id for id in lacking if is_prompt(stored.message(id))}
            clashes = {id for id in clashes if is_prompt(stored.message(id))}
            has_new = self._last_new > self.last_known
        if clashes or (lacking and has_new and not self.is_flawed):
            raise Diverged
        # A copy from before a rewind lacks no message, but has fewer steps.
        if not has_new and (lacking or (self._tally.steps < progress.steps and not self.is_read_anew)):
            raise ShorterCopy

    async def read(self) -> None:
        stored, stand_ins, has_replied = self._stored, self._progress.stand_ins.keys(), False
        marked = stand_ins & stored.redacted.marked.keys()
        try:
            for index, step in enumerate(self._reading.steps(self._progress, past=self.ids)):
                stored.redacted.learn_from(step)
                self._tally.count(step)
                await pause(index)
                if not isinstance(step, Message):
                    continue
                message, id = step.message, step.message["id"]
                self.ids.add(id)
                # A reply that was still streaming may have had a made-up id, and is then the first new one.
                is_first_reply = id not in stored.order and message["role"] == "assistant" and not has_replied
                has_replied |= is_first_reply
                for stand_in in marked if is_first_reply else marked & {id}:
                    if stored.redacted.learn_from_stand_in(stand_in, message):
                        self.grown_stand_ins.add(stand_in)
                if id in stored.order:
                    self.last_known, self.last_known_id = index, id
                    self._compare(message)
                elif not is_made_up(message):
                    self._last_new = index
        except SourceError:
            if stored.lacking_in(self.ids):  # The rest may lie beyond the damage.
                raise

    def _compare(self, message: Json) -> None:
        stored, id = self._stored, message["id"]
        if id in stored.edited or id in stored.redacted.marked or id in self._progress.stand_ins:
            return
        ours, theirs = text_of(stored.message(id)), text_of(message)
        if ours == theirs or (self.may_differ and theirs.strip() in ours):
            self._clashes.discard(id)  # Of a repeated id, the last message counts.
        else:
            self._clashes.add(id)


def is_prompt(message: Json) -> bool:
    return bool(message["role"] == "user" and message.get("source", {"kind": "user"}).get("kind") == "user")
