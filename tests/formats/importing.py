import tempfile
from contextlib import closing
from pathlib import Path

from gateway.importer.ledger import Ledger
from gateway.importer.run import Importer
from gateway.importer.sources import find_sources


async def import_paths(gateway, paths, *, again=False, ledger=None):
    """With no ledger, every file is read."""

    async def connect():
        return gateway

    with tempfile.TemporaryDirectory() as folder, closing(Ledger(Path(folder, "ledger"))) as empty:
        importer = Importer(connect, ledger or empty, again=again)
        for source in find_sources(paths):
            async for outcome in importer.run(source):
                yield outcome
