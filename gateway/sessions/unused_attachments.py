"""Removing, in the background, the attachments that no log names."""

import asyncio
import logging

from persistence.blobs import BlobStore
from persistence.errors import StorageError

_FIRST_SECONDS = 60  # A gateway that has just started has an index to catch up with.
_INTERVAL_SECONDS = 3600

logger = logging.getLogger(__name__)


async def sweep_attachments(blobs: BlobStore) -> None:
    await asyncio.sleep(_FIRST_SECONDS)
    while True:
        try:
            await blobs.sweep()
        except StorageError as error:
            logger.warning("Unused attachments could not be removed, and will be tried again in an hour: %s", error)
        await asyncio.sleep(_INTERVAL_SECONDS)
