from persistence.blobs import BlobStore


async def sweep_attachments(blobs: BlobStore) -> None:
    pass
