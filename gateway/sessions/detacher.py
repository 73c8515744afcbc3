"""Moving large `data:` URLs out of events, on their way to the log."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any, Self

from persistence.blobs import BlobStore
from persistence.schema.attachments import LINK_PREFIX, Payloads, detach_all, digests_in, may_hold_data_url
from persistence.schema.events import encode_lines
from persistence.store import NewBatch

_LINK_PREFIX = LINK_PREFIX.encode()


def may_have_attachments(lines: bytes) -> bool:
    """A quick test, which lets nearly every commit do without a Detacher."""
    return may_hold_data_url(lines) or _LINK_PREFIX in lines


class Detacher:
    """Store its batches inside its block, which keeps their attachments from being removed as unused."""

    def __init__(self, blobs: BlobStore, name: str) -> None:
        self._blobs, self._name = blobs, name
        self._held: AsyncExitStack | None = None  # This is made for the first attachment.

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: Any) -> None:
        if self._held:
            await self._held.__aexit__(*error)

    async def detach(self, batch: NewBatch) -> NewBatch:
        """The batch without its large `data:` URLs, whose bytes are durable once this returns."""
        payloads = Payloads()
        if may_hold_data_url(batch.lines):
            events, payloads = await asyncio.to_thread(detach_all, batch.events)
            batch = NewBatch(events, encode_lines(events)) if payloads else batch
        if digests := digests_in(batch.lines):
            if not self._held:
                self._held = AsyncExitStack()
                self._keep = await self._held.enter_async_context(self._blobs.writing(self._name))
            await self._keep(payloads, digests)
        return batch
