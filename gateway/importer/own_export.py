"""The gateway's own exports and logs. The file is sent as it is, and the gateway checks and stores it."""

from pathlib import Path

from gateway.formats.sessiongate.document import format_of
from gateway.formats.steps import SourceError
from gateway.importer.client import transfer
from gateway.remote import Remote


def recognises(path: Path) -> bool:
    return format_of(path) is not None


async def import_export(remote: Remote, path: Path, *, again: bool) -> tuple[str, int, bool]:
    """The session's id, the number of messages stored, and whether anything was written.

    NotFound means that the session was imported before and then deleted here; `again` brings it back.
    """
    try:
        with path.open("rb") as file:
            async with transfer(remote, "POST", "/import", params={"again": str(again).lower()}, data=file) as response:
                stored = await response.json()
    except OSError as error:
        raise SourceError(error.strerror or str(error)) from None
    return stored["sessionId"], stored["messages"], stored["wrote"]
