"""The process that writes the cache, so that parsing logs never holds the gateway's GIL.

It reads the arguments of `CacheWriter.run` from each line of stdin, and answers with a report on stdout.
"""

import gc
import signal
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from persistence.files.folder import Folder
from projections.sqlite.jobs import Job
from projections.sqlite.writer import CacheWriter


def main(uri: str, data: str) -> None:
    # A signal to the whole group is meant for the gateway, which still needs us for its last checkpoint.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    gc.freeze()
    gc.set_threshold(20_000)  # Indexing makes many short-lived objects and no cycles.
    writer = CacheWriter(uri, Folder(Path(data)))
    decode = msgspec.json.Decoder(tuple[list[Job], bool]).decode
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as reports:
        for line in sys.stdin.buffer:
            if not line.endswith(b"\n"):
                break
            reports.write(msgspec.json.encode(writer.run(*decode(line))) + b"\n")
            reports.flush()
    writer.give_back_space()
    writer.close()
