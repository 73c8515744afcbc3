"""Methods that import other tools' transcripts from the gateway's own machine. A caller names tools, never paths."""

from typing import Annotated

from msgspec import Meta

from gateway.access import OPERATOR
from gateway.formats.tools import TOOLS
from gateway.monitoring.import_status import ImportStatus, LocalTranscripts, ToolTranscripts
from gateway.rpc.table import Call, NoParams, method
from persistence.errors import Conflict, Forbidden, InvalidParams
from persistence.schema.shapes import Shape


class TranscriptImportParams(Shape):
    tools: Annotated[list[str], Meta(min_length=1, max_length=100)]


class TranscriptScan(Shape):
    items: list[ToolTranscripts]


@method("transcript.scan", needs=OPERATOR, read_only=True)
async def scan(call: Call, params: NoParams) -> TranscriptScan:
    """Count the transcripts in each tool's usual place on the gateway's machine. A tool that has none is left out.

    It is `forbidden` unless the caller came straight to a gateway on loopback.
    """
    return TranscriptScan(await _transcripts(call).scan())


@method("transcript.import", needs=OPERATOR, errors=[Conflict])
async def start_import(call: Call, params: TranscriptImportParams) -> ImportStatus:
    """Start importing these tools' transcripts in the background. `gateway.status` follows it as `transcriptImport`.

    It is for the same callers as `transcript.scan`. It is a `conflict` while an import runs, and under `serve --watch`.
    """
    transcripts, known = _transcripts(call), [name for name, tool in TOOLS.items() if tool.places]
    if not set(params.tools) <= set(known):
        raise InvalidParams(f"each of `tools` must be one of {', '.join(sorted(known))}")
    if call.gateway.watch_status:
        raise Conflict("this gateway runs with --watch, which imports every tool's transcripts already")
    transcripts.start_import(params.tools)
    return transcripts.status


def _transcripts(call: Call) -> LocalTranscripts:
    if not (transcripts := call.gateway.transcripts_for(call.caller)):
        raise Forbidden(
            "this needs the shared token, and a `sessiongate serve` that listens on loopback with no proxy in front;"
            " run `sessiongate import` on the machine that has the transcripts instead"
        )
    return transcripts
