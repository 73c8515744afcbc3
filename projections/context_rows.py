"""Reading a session's context from an index. Leaving a block ends its query, so a reader may stop early.

A reply that is being retried is left out, unless `with_old_reply` is set.
"""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing

from projections.exchanges import old_reply_ids
from projections.history_rows import id_in
from projections.index import View


def context_slices(
    view: View, *, newest_first: bool = False, only_system: bool = False, with_old_reply: bool = False
) -> AbstractAsyncContextManager[AsyncIterator[list[bytes]]]:
    async def read() -> AsyncGenerator[list[bytes], None]:
        assert view.rows
        left_out = set() if with_old_reply else await old_reply_ids(view)
        async with aclosing(view.rows.context(newest_first=newest_first, only_system=only_system)) as slices:
            async for bodies in slices:
                yield [body for body in bodies if id_in(body) not in left_out] if left_out else bodies

    if view.listing.fault:
        raise view.listing.fault.error()
    return aclosing(read())


def context_bodies(view: View, **which: bool) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
    """Like `context_slices`, but one message at a time."""

    async def read() -> AsyncGenerator[bytes, None]:
        async with context_slices(view, **which) as slices:
            async for bodies in slices:
                for body in bodies:
                    yield body

    return aclosing(read())
