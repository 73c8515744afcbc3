"""The interface by which the operator finds, copies and removes all that one owner has.

No method is ever given the empty scope, which is that of the sessions with no owner.
"""

from collections.abc import AsyncGenerator, Collection, Iterable
from typing import NamedTuple, Protocol, Self

from persistence.names import hash_of_scope, scope_of_hash, scope_of_owner
from persistence.schema.header import Header
from persistence.schema.shapes import Shape


class Holdings(Shape):
    """What one owner has stored."""

    owner: str | None  # Only a log's header has it, so it is None if no header can be read.
    owner_hash: str
    sessions: int
    trashed: int
    attachments: int
    log_bytes: int
    trash_bytes: int
    aside_bytes: int
    attachment_bytes: int
    bytes: int

    @classmethod
    def of(cls, scope: str, owner: str | None, counts: tuple[int, int, int], sizes: tuple[int, int, int, int]) -> Self:
        """The counts and the sizes are in the order of their fields."""
        return cls(owner, hash_of_scope(scope), *counts, *sizes, sum(sizes))

    @property
    def scope(self) -> str:
        return scope_of_hash(self.owner_hash)


class StoredFile(NamedTuple):
    """Bytes of a session, as a data folder would hold them."""

    path: str  # inside that folder, with forward slashes
    modified_at: int  # Unix seconds
    pieces: AsyncGenerator[bytes, None]


class Owners(Protocol):
    async def page(self, after: str, count: int) -> list[Holdings]:
        """The next owners who have anything, in order of their scopes. This costs what those owners have."""
        page: list[Holdings] = []
        while len(page) < count and (scopes := await self.scopes_after(after, count - len(page))):
            page += [found for scope in scopes if (found := await self.holdings(scope))]
            after = scopes[-1]
        return page

    async def scopes_after(self, after: str, count: int) -> list[str]:
        """In order, the next scopes that may have something."""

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

    async def remove_attachments_and_records(self, scope: str) -> None:
        """Once the logs are gone, remove the attachments, and each record that has this scope, such as a receipt."""


def owner_named_in(headers: Iterable[Header], scope: str) -> str | None:
    """A log that was put in place by hand may name another owner than its scope stands for."""
    return next((header.owner for header in headers if scope_of_owner(header.owner) == scope), None)
