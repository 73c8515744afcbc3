"""Downloading an owner's archive to a file, and carrying on where an earlier attempt stopped."""

import asyncio
import hashlib
import os
import tarfile
from collections.abc import Callable
from contextlib import suppress
from io import BufferedRandom
from pathlib import Path
from typing import NamedTuple

from gateway.formats.owner_archive import LAST_ENTRY
from gateway.remote import Remote, Unreachable
from persistence.errors import Conflict, InvalidParams, Overloaded, StorageError

_PAUSES = (0.1, 0.5, 2, 5)  # in seconds, after each attempt in a row that got no further


class _Reached(NamedTuple):
    """The last part of the archive that a file has the start of."""

    offset: int = 0
    cursor: str = ""
    has_last_entry: bool = False


async def download_archive(gateway: Remote, owner: dict[str, str], path: Path, advance: Callable[[int], None]) -> None:
    """The file gets its name only once it is whole. Like the logs, only its owner can read it."""
    unfinished = path.with_name(path.name + ".part")
    try:
        with open(os.open(unfinished, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600), "r+b") as file:
            await _fill(gateway, owner, file, advance)
            file.flush()
            os.fsync(file.fileno())
        os.replace(unfinished, path)
    except InvalidParams as error:
        if not unfinished.stat().st_size:
            raise
        raise InvalidParams(f"{error}; if {unfinished} is from another export, remove it") from None
    finally:
        if unfinished.is_file() and not unfinished.stat().st_size:
            unfinished.unlink()


async def _fill(gateway: Remote, owner: dict[str, str], file: BufferedRandom, advance: Callable[[int], None]) -> None:
    reached, furthest, pauses = _Reached(), file.seek(0, os.SEEK_END), iter(_PAUSES)
    while True:
        reached = _scan(file, reached)
        try:
            try:
                await _fetch(gateway, owner, file, reached, advance)
            except Conflict:  # The last part has changed since, so it is fetched whole.
                file.truncate(reached.offset)
                await _fetch(gateway, owner, file, reached, advance)
            if _scan(file, reached).has_last_entry:
                return
            raise Unreachable("the archive ended early")
        except (Unreachable, Overloaded, StorageError):
            if (size := file.seek(0, os.SEEK_END)) > furthest:
                furthest, pauses = size, iter(_PAUSES)
            if not size or (pause := next(pauses, None)) is None:
                raise
            await asyncio.sleep(pause)


async def _fetch(
    gateway: Remote, owner: dict[str, str], file: BufferedRandom, reached: _Reached, advance: Callable[[int], None]
) -> None:
    file.seek(reached.offset)
    sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    query = owner | {"cursor": reached.cursor, "received": file.tell() - reached.offset, "sha256": sha256}
    async with gateway.transfer("GET", "/owners/export", params=query) as response:
        async for piece in response.content.iter_any():
            file.write(piece)
            advance(len(piece))


def _scan(file: BufferedRandom, reached: _Reached) -> _Reached:
    """Read the entries' headers, from a part that is known on."""
    file.seek(reached.offset)
    reached = reached._replace(has_last_entry=False)
    with suppress(tarfile.ReadError), tarfile.open(fileobj=file, mode="r:") as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header in memory.
            if cursor := entry.pax_headers.get("comment"):
                reached = _Reached(entry.offset, cursor)
            elif entry.name == LAST_ENTRY:
                end = entry.offset_data + entry.size + 2 * tarfile.BLOCKSIZE
                return reached._replace(has_last_entry=file.seek(0, os.SEEK_END) >= end)
    return reached
