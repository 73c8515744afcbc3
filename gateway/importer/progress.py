"""How far the import of a transcript has got. Each commit ends with this, as the data of an `x-import` event.

So a run can be killed at any point, and the session's own log tells the next run where to go on. It holds only ids and
digests, so that it keeps no copy of text that a user removes.
"""

from typing import Self
from zlib import crc32

import msgspec

from gateway.formats.json_lines import Json
from gateway.formats.steps import Bookmark, Message, Step, Title, Unfinished, digest_of


class Resumption(msgspec.Struct, frozen=True):
    """A reader's bookmark, with the count and the checksum of the steps before it."""

    state: Json | None = None
    steps: int = 0
    checksum: int = 0


class Progress(msgspec.Struct, rename="camel", omit_defaults=True):
    steps: int = 0  # How many lasting steps are stored: those before `Unfinished`, but for titles and bookmarks.
    checksum: int = 0  # It covers the kinds of those steps, and their messages' ids and text.
    bookmark: Resumption = Resumption()
    stand_ins: dict[str, str] = {}  # The digest of each message that followed `Unfinished`, by its id.
    running: list[str] = []  # The calls that are shown as running.
    turn: int = 0  # The open turn that they are in.
    removed: list[str] = []  # The messages that a user has removed, in case the transcript repeats one.
    title: str | None = None  # The digest of the last title that an import set.
    readers_version: int = 1
    path: str = ""  # A digest of the path of the file that was read last.
    own_id: str = ""  # The tool's id for the session, if an earlier release imported it under another.
    first_modified_at: int = 0  # When the transcript had last changed, as of its first import.
    snapshot: tuple[int, str] = (0, "")  # The time and the stamp of the newest one that was imported.
    had_bad_lines: bool = False
    # While the session still has this log, and its history has not changed since this seq, new steps can be appended.
    log_id: str = ""
    seq: int = -1
    must_merge: bool = False  # Only a merge can add to the session, even then.

    @classmethod
    def of(cls, peek: Json) -> Self:
        try:
            return msgspec.convert(peek["projections"].get("importProgress") or {}, cls)
        except msgspec.ValidationError:  # Any application can write an event of this type.
            return cls()


class StepCounter:
    """Follows a reading of a transcript, and keeps what a Progress says of it."""

    def __init__(self, start: Resumption) -> None:
        self.steps, self.checksum, self.bookmark = start.steps, start.checksum, start
        self.stand_ins: dict[str, str] = {}
        self.title: str | None = None  # The last one that was read.
        self.unfinished = False
        self.is_from_start = start.state is None

    def count(self, step: Step) -> None:
        if type(step) is Title:
            self.title = step.title
        elif self.unfinished:
            if type(step) is Message:
                self.stand_ins[step.message["id"]] = digest_of(step.message)
        elif type(step) is Bookmark:
            self.bookmark = Resumption(step.state, self.steps, self.checksum)
        elif type(step) is Unfinished:
            self.unfinished = True
        else:
            content = f"{step.message['id']} {text_of(step.message)}" if type(step) is Message else type(step).__name__
            self.steps, self.checksum = self.steps + 1, crc32(content.encode(), self.checksum)


def text_of(message: Json) -> str:
    """Some formats number their messages, so ids alone do not tell two conversations apart."""
    return "".join([block["text"] for block in message["content"] if block["type"] == "text"])
