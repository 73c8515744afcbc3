"""The interface by which the operator finds, copies and removes all that one owner has.

No method is ever given the empty scope, which is that of the sessions with no owner.
"""

from collections.abc import AsyncGenerator, Collection
from typing import NamedTuple, Protocol


class Holdings(NamedTuple):
    """What one owner has stored."""

    scope: str
    owner: str | None  # Only a log's header has it, so it is None if no header can be read.
    sessions: int
    trashed: int
    log_bytes: int
    trash_bytes: int
    aside_bytes: int
    attachments: int
    attachment_bytes: int

    @property
    def hash(self) -> str:
        """What the API calls an owner whose `sub` may not be known."""
        return self.scope.removesuffix("@")


class StoredFile(NamedTuple):
    """Bytes of a session, as a data folder would hold them."""

    path: str  # inside that folder, with forward slashes
    modified_at: int  # Unix seconds
    pieces: AsyncGenerator[bytes, None]


class Owners(Protocol):
    async def page(self, after: str, count: int) -> list[Holdings]:
        """The next owners who have anything, in order of their scopes. This costs what those owners have."""

    async def holdings(self, scope: str) -> Holdings | None:
        """None if the owner has nothing."""

    async def names(self, scope: str) -> list[str]:
        """In order, each name that has a log, in the list or in the trash, or anything that was set aside."""

    async def digests(self, scope: str) -> list[str]:
        """Those of the owner's attachments, in order."""

    def files_of(self, name: str) -> AsyncGenerator[StoredFile, None]:
        """All that is stored under a name. Read each before asking for the next, quickly, as the name's writer."""

    async def remove_logs(self, scope: str) -> Collection[str]:
        """Remove the owner's logs and all that was kept of them. Returns the names that their writers must purge."""

    async def remove_rest(self, scope: str) -> None:
        """Once the logs are gone, remove the attachments and whatever else has this scope."""
