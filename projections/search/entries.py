"""What a search needs of an index."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import UNSET

from persistence.schema.messages import Message
from persistence.schema.shapes import MAX_INT
from projections.listing import Listing

Key = tuple[int, int]  # sorts entries in the order in which they were written
LOWEST: Key = -MAX_INT, 0
HIGHEST: Key = MAX_INT, MAX_INT


class Entry(NamedTuple):
    """One thing that can be found, without its text.

    - A `message` is in a current history. Its text is its `passages`, and its time is its own or else its event's.
    - A `summary` is one of the `may_be_summaries` of the context/replace in force that is not in the history. Its text
      is its `summary_passages`, and its time is chosen likewise. It goes when its id is written or retracted.
    - A `title` is a session's `Listing.title`. Its time is the session's `createdAt`, and its key is that of something
      written at the time of the session's first event, however often it is renamed.
    """

    key: Key
    kind: Literal["message", "summary", "title"]
    session: int  # any number that tells its session from the others
    listing: Listing | None  # None if the entry is not to be shown
    time: int
    size: int  # of its body
    row: Any  # whatever the index needs to fetch its body
    is_exact: bool = True  # False if the index could not tell whether it has the query's terms


def time_of(message: Message, event_time: int) -> int:
    return event_time if message.time is UNSET else message.time


class Selection(NamedTuple):
    """Which of a query's entries to list."""

    below: Key = HIGHEST  # Their keys are less than this,
    floor: Key = LOWEST  # and no less than this.
    only: Collection[int] | None = None  # of these sessions
    skip: Collection[int] = ()  # and of none of these


class Entries(Protocol):
    """The entries that one query may match, inside one read transaction."""

    async def newest(self, selection: Selection, count: int, *, thorough: bool) -> Sequence[Entry]:
        """Entries that pass the query's owner, session, filters and times, and have its terms in its parts.

        Unless the query's pattern and an entry are both exact, the entry's text is checked afterwards, so this may
        list too many. That is the quickest way when a word such as `co…` could be any of thousands, because nearly
        every entry has one. If too many turn out not to match, it is asked to be `thorough`, whatever that costs.
        """

    async def bodies(self, entries: Sequence[Entry]) -> list[bytes]:
        """The JSON of each message or summary, and the UTF-8 of each title."""
