"""The steps that every tool's transcript is read into, and what the readers share.

A reader must give the same steps for the same file, and for a file that has grown it should give the old steps first.
Only titles, bookmarks and what follows `Unfinished` may change. That lets a later import simply add the new steps. If
the old ones have changed after all, it compares the whole session with the file, by the ids of the messages.
A reader must not change a step once it has given it, because the importer stores it only later.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Literal

import msgspec

from gateway.formats.json_lines import Json


class Header(msgspec.Struct, frozen=True):
    tool: str
    version: int
    session_id: str
    created_at: int
    cwd: str | None = None
    parent_id: str | None = None
    dated: bool = True  # False if `created_at` is a guess, which may differ from run to run.
    relation: Literal["fork", "subagent"] | None = None  # What it is to its parent.
    rewritten: bool = False  # The tool changes and removes what it has written, and does not only add to it.
    # It is one of several exports, each of which may word a message anew or leave some out. The newest counts.
    snapshot: bool = False
    formerly: tuple["Header", ...] = ()  # The other sessions that an earlier release made of this conversation.


class Step(msgspec.Struct, frozen=True):
    line: int  # The line of the file that the step comes from, for error messages.


class Message(Step, frozen=True):
    """A message that the person saw, in the gateway's shape and with an id. It opens a turn if none is open."""

    message: Json
    usage: Json | None = None  # The tool's own figures, for the event. The message has them in the common shape.


class Compaction(Step, frozen=True):
    """In the model's context only, `messages` replace those whose ids are in `removed`, or all if that is None."""

    removed: frozenset[str] | None
    messages: list[Json]


class Withdraw(Step, frozen=True):
    """Messages given earlier leave the history: their branch was abandoned, or their turn rolled back."""

    message_ids: tuple[str, ...]


class Title(Step, frozen=True):
    """The last one counts. An empty one means that there is none."""

    title: str


class TurnEnd(Step, frozen=True):
    status: str = "completed"
    error: str | None = None


class Unfinished(Step, frozen=True):
    """The file ends inside a turn. The messages after this step are "stand-ins", which may change as it grows.

    If tool calls are still open, the last step should be a `TurnEnd` with the status "interrupted".
    """


class Running(Step, frozen=True):
    """These tool calls are still running. No reader gives this step: it takes the place of their last `TurnEnd`."""

    call_ids: list[str]


class Bookmark(Step, frozen=True):
    """Given this state, the reader gives the steps that follow here, without reading what came before.

    The state is stored with the session, so it must be small and hold no text of the conversation.
    """

    state: Json


class Transcript(msgspec.Struct, frozen=True):
    """One conversation. Its steps can be read any number of times, until the next one in its file is asked for."""

    header: Header
    read: Callable[[Json | None], Iterator[Step]]  # From the start, or from a bookmark. It may raise CannotResume.
    # These two are for a conversation that shares a file with others, because that changes when any of them does.
    stamp: str = ""  # It changes whenever this conversation does.
    modified_at: int | None = None


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]
