"""Indexing a run of small commits as one batch, because much of the work on a batch is the same whatever its size."""

from collections.abc import Iterator

from persistence.errors import Unreadable
from persistence.schema.events import TURN_MESSAGES, Chunk
from persistence.store import Batch

_JOINED_BYTES = 16 * 1024
_JOINABLE = {Chunk, *TURN_MESSAGES}  # The marks and the usage of other events depend on what shares their commit.


def join_small(batches: Iterator[Batch]) -> Iterator[Batch]:
    run: Batch | None = None
    try:
        for batch in batches:
            if not _is_joinable(batch):
                yield from filter(None, (run, batch))
                run = None
            elif run and run.text_size < _JOINED_BYTES:
                run.events += batch.events
                run.end, run.text_size = batch.end, run.text_size + batch.text_size
            else:
                if run:
                    yield run
                run = batch
    except Unreadable:
        if run:  # What comes before the damage is sound.
            yield run
        raise
    if run:
        yield run


def _is_joinable(batch: Batch) -> bool:
    is_small_commit = batch.end is not None and 0 < batch.text_size < _JOINED_BYTES
    return is_small_commit and all(type(event.data) in _JOINABLE for event in batch.events)
