"""Reading the annotations of messages. An index has a row for each change, with all that the message then had."""

from collections.abc import AsyncGenerator, Sequence

import msgspec

from persistence.schema.shapes import Object
from persistence.store import Log
from projections.history_rows import RowReader
from projections.index import SessionIndex, View

IDS_AT_ONCE = 100  # A page that is full stops asking, so it never holds many more annotations than it gives.
_NONE = b"{}"


async def read_annotations(rows: RowReader, message_ids: Sequence[str], seq: int) -> AsyncGenerator[bytes | None, None]:
    """The JSON of each message's annotations in turn, as they were at `seq`. It is None if there were none."""
    for start in range(0, len(message_ids), IDS_AT_ONCE):
        some = message_ids[start : start + IDS_AT_ONCE]
        found = await rows.annotations(some, seq)
        for id in some:
            yield None if found.get(id) == _NONE else found.get(id)


async def annotations_of(index: SessionIndex, log: Log, message_id: str, seq: int) -> Object:
    async def read(view: View) -> Object:
        found = await view.rows.annotations([message_id], seq) if view.rows else {}
        return msgspec.json.decode(found.get(message_id, _NONE), type=Object)

    return await index.read(log, read)
