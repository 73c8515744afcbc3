"""The operator's methods that list owners and erase one."""

from typing import Annotated, Literal

from msgspec import Meta

from gateway.access import OPERATOR
from gateway.rpc.table import Call, Limit, method
from persistence.errors import Conflict, InvalidParams
from persistence.names import scope_of_owner
from persistence.owners import Holdings
from persistence.schema.shapes import Shape
from projections.paging import make_cursor, read_cursor

_OwnerHash = Annotated[str, Meta(pattern="^[0-9a-f]{20}$", max_length=20)]


class OneOwner(Shape):
    owner: Annotated[str, Meta(min_length=1)] | None = None
    owner_hash: _OwnerHash | None = None

    def scope(self) -> str:
        """It is never empty, so nothing here can reach the sessions that have no owner."""
        if (self.owner is None) == (self.owner_hash is None):
            raise InvalidParams("give either `owner`, which is the `sub` of a user's token, or `ownerHash`")
        return f"{self.owner_hash}@" if self.owner_hash else scope_of_owner(self.owner)


class OwnerListParams(Shape):
    limit: Limit = 100
    cursor: str | None = None


class OwnerUse(Shape):
    owner: str | None
    owner_hash: str
    sessions: int
    trashed: int
    attachments: int
    log_bytes: int
    trash_bytes: int
    aside_bytes: int
    attachment_bytes: int
    bytes: int


class OwnerList(Shape):
    items: list[OwnerUse]
    next_cursor: str | None


class Erased(Shape):
    erased: OwnerUse | None


@method("owner.list", needs=OPERATOR, read_only=True)
async def list_owners(call: Call, params: OwnerListParams) -> OwnerList:
    """Each user who has anything stored, in order of `ownerHash`. `bytes` is the sum of the four other sizes.

    `owner` is the `sub` of their tokens. It is null if they have no log whose header can be read.
    """
    after = "" if params.cursor is None else read_cursor(params.cursor, tuple[Literal["owners"], _OwnerHash])[1] + "@"
    found = await call.gateway.store.owners.page(after, params.limit + 1)
    items = [_use_of(holdings) for holdings in found[: params.limit]]
    return OwnerList(items, make_cursor("owners", items[-1].owner_hash) if len(found) > len(items) else None)


@method("owner.erase", needs=OPERATOR, errors=[Conflict])
async def erase_owner(call: Call, params: OneOwner) -> Erased:
    """Remove for good all that one user has: sessions, trash, originals, attachments and their text in the index.

    Give `owner` or `ownerHash`. If the call fails or is cut off, the same call finishes the job.
    `erased` is what there was still to remove, or null if there was nothing.
    """
    had = await call.gateway.erasures.erase(params.scope())
    return Erased(had and _use_of(had))


def _use_of(has: Holdings) -> OwnerUse:
    sizes = has.log_bytes, has.trash_bytes, has.aside_bytes, has.attachment_bytes
    return OwnerUse(has.owner, has.hash, has.sessions, has.trashed, has.attachments, *sizes, sum(sizes))
