"""Importing the gateway's own exports and logs, which it checks and stores itself."""

import asyncio
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from gateway.formats.sessiongate.stored_log import export_stored_log, needs_its_folder
from gateway.formats.source_file import read_errors
from gateway.remote import Remote


async def upload_export(gateway: Remote, path: Path, *, again: bool) -> tuple[str, int, bool]:
    """Returns the session's id, the number of messages stored, and whether anything was written."""
    with read_errors(), ExitStack() as files:
        file: IO[bytes]
        if await asyncio.to_thread(needs_its_folder, path):
            await export_stored_log(path, file := files.enter_context(tempfile.TemporaryFile()))
            file.seek(0)
        else:
            file = files.enter_context(path.open("rb"))
        async with gateway.transfer("POST", "/import", params={"again": str(again).lower()}, data=file) as response:
            stored = await response.json()
    return stored["sessionId"], stored["messages"], stored["wrote"]
