"""The operator's methods that list owners and erase one."""

from typing import Annotated, Literal

from msgspec import Meta

from gateway.access import OPERATOR
from gateway.rpc.table import Call, Limit, method
from persistence.errors import Conflict, InvalidParams
from persistence.names import OWNER_HASH_LENGTH, OWNER_HASH_PATTERN, scope_of_hash, scope_of_owner
from persistence.owners import Holdings
from persistence.schema.shapes import Shape
from projections.paging import make_cursor, read_cursor

_OwnerHash = Annotated[str, Meta(pattern=f"^{OWNER_HASH_PATTERN}$", max_length=OWNER_HASH_LENGTH)]
_Cursor = tuple[Literal["owners"], _OwnerHash]


class OneOwner(Shape):
    owner: Annotated[str, Meta(min_length=1)] | None = None
    owner_hash: _OwnerHash | None = None

    def scope(self) -> str:
        """It is never empty, so nothing here can reach the sessions that have no owner."""
        if (self.owner is None) == (self.owner_hash is None):
            raise InvalidParams("give either `owner`, which is the `sub` of a user's token, or `ownerHash`")
        return scope_of_hash(self.owner_hash) if self.owner_hash else scope_of_owner(self.owner)


class OwnerListParams(Shape):
    limit: Limit = 100
    cursor: str | None = None


class OwnerList(Shape):
    items: list[Holdings]
    next_cursor: str | None


class Erased(Shape):
    erased: Holdings | None


@method("owner.list", needs=OPERATOR, read_only=True)
async def list_owners(call: Call, params: OwnerListParams) -> OwnerList:
    """Each user who has anything stored, in order of `ownerHash`. `bytes` is the sum of the four other sizes.

    `owner` is the `sub` of their tokens. It is null if they have no log whose header can be read.
    """
    after = "" if params.cursor is None else scope_of_hash(read_cursor(params.cursor, _Cursor)[1])
    found = await call.gateway.store.owners.page(after, params.limit + 1)
    items = found[: params.limit]
    return OwnerList(items, make_cursor("owners", items[-1].owner_hash) if len(found) > len(items) else None)


@method("owner.erase", needs=OPERATOR, errors=[Conflict])
async def erase_owner(call: Call, params: OneOwner) -> Erased:
    """Remove for good all that one user has: sessions, trash, originals, attachments and their text in the index.

    Give `owner` or `ownerHash`. If the call fails or is cut off, the same call finishes the job.
    `erased` is what there was still to remove, or null if there was nothing.
    """
    return Erased(await call.gateway.erasures.erase(params.scope()))
