"""Reading a session's context from an index. Leaving a block ends its query, so a reader may stop early."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing

from projections.history_rows import id_in
from projections.index import View
from projections.stretches import old_reply_ids


def context_slices(view: View) -> AbstractAsyncContextManager[AsyncIterator[list[bytes]]]:
    """All of it, in order. A reply that is being retried is left out."""

    async def without_old_reply() -> AsyncGenerator[list[bytes], None]:
        assert view.rows
        old_reply = await old_reply_ids(view)
        async with aclosing(view.rows.context()) as slices:
            async for bodies in slices:
                yield [body for body in bodies if id_in(body) not in old_reply] if old_reply else bodies

    if view.listing.fault:
        raise view.listing.fault.error()
    return aclosing(without_old_reply())


def context_bodies(
    view: View, *, newest_first: bool = False, only_system: bool = False
) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
    """One message at a time. A reply that is being retried is among them."""

    async def one_by_one() -> AsyncGenerator[bytes, None]:
        assert view.rows
        async with aclosing(view.rows.context(newest_first=newest_first, only_system=only_system)) as slices:
            async for bodies in slices:
                for body in bodies:
                    yield body

    if view.listing.fault:
        raise view.listing.fault.error()
    return aclosing(one_by_one())
