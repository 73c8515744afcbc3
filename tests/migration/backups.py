"""Taking a backup of a test's store, and looking into one."""

import base64
import hashlib
import shutil
from contextlib import asynccontextmanager, nullcontext, suppress

import zstandard

from gateway.migration.backup.database_source import open_database
from gateway.migration.backup.folder_source import FolderSource
from gateway.migration.backup.run import back_up
from persistence.files.folder import Folder
from tests.support import Host


async def backup(host, dest, disk=None, **options):
    async with open_database(host.database) if host.database else nullcontext(FolderSource(host.data)) as source:
        return await back_up(source, Folder(dest, disk), **options)


@asynccontextmanager
async def served(data, *, copy=True, **settings):
    host = Host(shutil.copytree(data, data.with_name("restored")) if copy else data)
    try:
        yield await host.start(**settings)
    finally:
        await host.stop()
        if copy:
            shutil.rmtree(host.data)


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def holds(folder, text):
    def unpacked(data):
        with suppress(zstandard.ZstdError):
            return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
        return data

    return any(text.encode() in unpacked(data) for data in files(folder).values())


def with_file(id, text):
    """A message with an attachment, and that attachment's digest."""
    content = text.encode() * 2000
    block = {"type": "file", "mediaType": "text/plain", "url": "data:text/plain;base64,"}
    block["url"] += base64.b64encode(content).decode()
    return {"id": id, "role": "user", "content": [block]}, hashlib.sha256(content).hexdigest()
