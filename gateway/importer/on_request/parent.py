"""The gateway's side of `transcript.scan` and `transcript.import`."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from msgspec.structs import replace

from gateway.fiber import Fiber
from gateway.importer.process import Orders, run_child
from gateway.monitoring.import_status import ImportStatus, ToolTranscripts
from persistence.errors import Conflict, SessionError
from persistence.schema.shapes import now_ms

logger = logging.getLogger(__name__)


class Transcripts:
    """Its work belongs to the fiber and not to a call, so it goes on when the caller leaves."""

    def __init__(self, orders: Orders, fiber: Fiber) -> None:
        self.status = ImportStatus("idle")
        self._orders, self._fiber = orders, fiber
        self._scanning: asyncio.Task[None] | None = None
        self._found: list[ToolTranscripts] | None = None

    async def scan(self) -> list[ToolTranscripts]:
        """Callers who come during a scan share its result."""
        if not self._scanning or self._scanning.done():
            self._scanning = self._fiber.spawn(self._scan())
        await asyncio.wait([self._scanning])
        if self._found is None:
            raise SessionError("the search for transcripts did not finish; the gateway's log has the details")
        return self._found

    def start_import(self, tools: list[str]) -> None:
        if self.status.state == "running":
            raise Conflict("an import is already running")
        self.status = ImportStatus("running", now_ms())
        self._fiber.spawn(self._import(tools))

    async def _scan(self) -> None:
        found = None

        def keep(report: list[ToolTranscripts]) -> None:
            nonlocal found
            found = report

        try:
            await run_child(f"{__package__}.scan", self._orders, list[ToolTranscripts], keep)
        finally:
            self._found = found

    async def _import(self, tools: list[str]) -> None:
        orders, publish = replace(self._orders, tools=tools), partial(self._publish, self.status.started_at)
        try:
            code = await run_child(f"{__package__}.child", orders, ImportStatus, publish)
            problem = code and f"the importer ended with status {code}"
        except (OSError, ValueError) as error:
            problem = f"the importer failed: {error}"
        if problem:
            logger.warning("The import of transcripts stopped early: %s", problem)
        self.status = replace(self.status, state="failed" if problem else "done", problem=problem or None)

    def _publish(self, started_at: int | None, status: ImportStatus) -> None:
        self.status = replace(status, started_at=started_at)


@asynccontextmanager
async def importing_on_request(orders: Orders) -> AsyncIterator[Transcripts]:
    async with Fiber("the importer") as fiber:
        yield Transcripts(orders, fiber)
