"""The process that counts each tool's transcripts. It reads only as much of a file as tells what the file holds."""

from collections.abc import Iterator

from gateway.formats.detect import read_transcripts
from gateway.formats.errors import UnknownFormat
from gateway.formats.source_file import SourceFile
from gateway.formats.tools import TOOLS
from gateway.importer.ledger import Ledger, stamp_of_transcript
from gateway.importer.process import report, take_orders
from gateway.importer.sources import Source, find_sources, usual_folders
from gateway.monitoring.import_status import ToolTranscripts


def main() -> None:
    orders = take_orders()
    # `sessiongate import --url` keeps a ledger of its own.
    ledgers = [orders.ledger(), Ledger.of_url(orders.url, orders.token)]
    counts = [_count(tool, ledgers) for tool in TOOLS]
    report(sorted((count for count in counts if count.transcripts), key=lambda count: -count.transcripts))


def _count(tool: str, ledgers: list[Ledger]) -> ToolTranscripts:
    """A file may hold many conversations or none, and one conversation may be in several files."""
    found, pending = set[str](), set[str]()
    for source in find_sources(usual_folders([tool]), may_be_empty=True):
        for name, is_pending in _conversations(source, ledgers):
            found.add(name)
            if is_pending:
                pending.add(name)
    return ToolTranscripts(tool, len(found), len(pending))


def _conversations(source: Source, ledgers: list[Ledger]) -> Iterator[tuple[str, bool]]:
    """The name of each conversation in a file, and whether it has yet to be imported."""
    imported = set[str]()
    for ledger in ledgers:
        entries, is_unchanged = ledger.recall(source)
        if is_unchanged:
            yield from ((entry.claimed_id or entry.session_id, False) for entry in entries if entry.session_id)
            return
        imported |= {entry.stamp for entry in entries if entry.stamp}
    if not (source.problem or source.path.is_file()):  # Reading a pipe could wait for ever.
        return
    try:
        for transcript in read_transcripts(SourceFile(source.path)):
            yield transcript.header.session_id, stamp_of_transcript(transcript) not in imported
    except UnknownFormat:
        pass
    except Exception:  # It is counted, so that an import is offered and can say what is wrong with it.
        yield str(source.path), True
