"""Reads all of a transcript beside its session, to learn whether they are one conversation, and how much is new."""

from itertools import takewhile

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json
from gateway.formats.steps import Message
from gateway.formats.tools import READERS_VERSION
from gateway.importer.progress import Progress, Resumption, StepCounter, text_of
from gateway.importer.reading import Reading, pause
from gateway.importer.stored import Stored, is_made_up, is_prompt
from persistence.names import hash_of


class Diverged(Exception):
    """The session and the file hold different conversations, though they may begin alike."""


class ShorterCopy(Exception):
    """The file holds nothing new, and less than was imported before."""


class Comparison:
    def __init__(self, stored: Stored, progress: Progress, reading: Reading) -> None:
        self.ids: set[str] = set()  # The ids of all the transcript's messages.
        self.last_known = -1  # The index of the last step whose message the session has had.
        self.last_known_id: str | None = None
        self.grown_stand_ins: set[str] = set()  # Those with a redaction's mark that the transcript can replace.
        self._stored, self._progress, self._reading = stored, progress, reading
        self._counter = StepCounter(Resumption())
        self._last_new = -1  # The index of the last step whose message the session has not had.
        self._clashes: set[str] = set()  # The messages that have other text in the session.
        self._reworded_prompts: set[str] = set()  # Those clashes that no change to a reader would explain.
        self._new_prompts: set[int] = set()  # Hashes of their texts, because a reader may give an old one a new id.

    @property
    def readers_changed(self) -> bool:
        """Whether the session was imported by a release whose readers gave something else."""
        return self._progress.readers_version != READERS_VERSION

    @property
    def is_flawed(self) -> bool:
        """Whether the transcript may lack something only because it could not be read."""
        return bool(self._reading.file.bad_lines)

    @property
    def keeps_missing_messages(self) -> bool:
        """Whether a message stays although the transcript does not have it."""
        return self.is_flawed or self._reading.header.snapshot

    @property
    def expects_changes(self) -> bool:
        """Whether there is a reason, other than being another conversation, for imported messages to have changed."""
        header, is_mended = self._reading.header, self._progress.had_bad_lines and not self.is_flawed
        return is_mended or self.readers_changed or header.rewritten or header.snapshot or bool(self._stored.gaps)

    async def read(self) -> None:
        stored, has_replied = self._stored, False
        marked_stand_ins = self._progress.stand_ins.keys() & stored.redacted.marked.keys()
        try:
            for index, step in enumerate(self._reading.steps(self._progress, past=self.ids)):
                stored.redacted.learn_from(step)
                self._counter.count(step)
                await pause(index)
                if not isinstance(step, Message):
                    continue
                message, id = step.message, step.message["id"]
                # A reply that was still streaming may have had a made-up id, and is then the first new one.
                is_first_reply = id not in stored.order and message["role"] == "assistant" and not has_replied
                has_replied |= is_first_reply
                for stand_in in marked_stand_ins if is_first_reply else marked_stand_ins & {id}:
                    if stored.redacted.learn_from_stand_in(stand_in, message):
                        self.grown_stand_ins.add(stand_in)
                self._compare(index, message)
        except SourceError:
            if stored.lacking_in(self.ids):  # The rest may lie beyond the damage.
                raise

    def check(self, first_path: object) -> None:
        """Raises Diverged or ShorterCopy, unless the transcript is to be merged into the session."""
        stored, progress, reading = self._stored, self._progress, self._reading
        lacking, clashes, has_new = stored.lacking_in(self.ids), self._clashes, self._last_new >= 0
        if reading.header.snapshot:
            ours, theirs = progress.snapshot[0], reading.snapshot[0]
            if theirs < ours or (theirs == ours and lacking and not has_new):
                raise ShorterCopy
            return
        is_same_file = progress.path == hash_of(reading.path) if progress.path else first_path == reading.path
        if reading.header.rewritten and is_same_file:
            return
        if self.expects_changes:
            # What a person typed is read alike by every release, so the prompts still tell what the file is.
            after_last_known = takewhile(lambda id: id not in self.ids, reversed(stored.history))
            lacking = {id for id in after_last_known if id in lacking and self._is_lacking_prompt(stored.message(id))}
            clashes, has_new = self._reworded_prompts, self._last_new > self.last_known
        if clashes or (lacking and has_new and not self.is_flawed):
            raise Diverged
        # A copy from before a rewind lacks no message, but has fewer steps.
        if not has_new and (lacking or (self._counter.steps < progress.steps and not self.readers_changed)):
            raise ShorterCopy

    def _compare(self, index: int, message: Json) -> None:
        stored, id, theirs = self._stored, message["id"], text_of(message)
        self.ids.add(id)
        if id not in stored.order:
            if is_prompt(message):
                self._new_prompts.add(hash(theirs))
            self._last_new = self._last_new if is_made_up(message) else index
            return
        self.last_known, self.last_known_id = index, id
        if id in stored.edited or id in stored.redacted.marked or id in self._progress.stand_ins:
            return
        # Of a repeated id, the last message counts.
        self._clashes.discard(id)
        self._reworded_prompts.discard(id)
        if (ours := text_of(our_message := stored.message(id))) != theirs:
            self._clashes.add(id)
            # A reader may learn to cut injected text from a prompt.
            if is_prompt(message) and is_prompt(our_message) and theirs.strip() not in ours:
                self._reworded_prompts.add(id)

    def _is_lacking_prompt(self, message: Json) -> bool:
        return is_prompt(message) and hash(text_of(message)) not in self._new_prompts
