"""An earlier release may have split one conversation between sessions. One gets it all, and the others give way."""

from contextlib import closing

from gateway.formats.json_lines import Json
from gateway.formats.steps import Header
from gateway.formats.tools import READERS_VERSION
from gateway.importer.destination import sessions_of
from gateway.importer.progress import Progress
from gateway.importer.stored import Stored
from gateway.remote import Remote
from projections.folds.imports import PROGRESS_EVENT


async def split_parts(gateway: Remote, header: Header, whole_id: str) -> list[str]:
    """The ids of the sessions that have yet to give way."""
    return [
        peek["session"]["sessionId"]
        for former in header.formerly
        async for peek in sessions_of(gateway, former, [])
        if peek["session"]["sessionId"] != whole_id and Progress.of(peek).readers_version != READERS_VERSION
    ]


async def retire_part(gateway: Remote, part_id: str, whole_id: str) -> bool:
    """Repeat a user's edits and removals in the whole session. True if the part, having no more, went to the trash."""
    with closing(Stored()) as part, closing(Stored()) as whole:
        await part.load(gateway, part_id)
        await whole.load(gateway, whole_id)
        in_whole = {whole.signs[id]: id for id in whole.history if id in whole.imported}
        twins = {id: in_whole[part.signs[id]] for id in part.imported if part.signs[id] in in_whole}
        if removed := [twins[id] for id in part.removed & twins.keys()]:
            await gateway.call("history.retract", sessionId=whole_id, messageIds=removed)
        for id in part.edited & twins.keys() & part.history.keys():
            message: Json = part.message(id) | {"id": twins[id]}
            await gateway.call("history.upsert", sessionId=whole_id, message=message)
        has_more = part.has_own_labels or part.has_others_than(set()) or part.edited - twins.keys()
    if has_more:
        done = {"type": PROGRESS_EVENT, "data": Progress(readers_version=READERS_VERSION)}
        await gateway.call("session.append", sessionId=part_id, events=[done])
    else:
        await gateway.call("session.delete", sessionId=part_id)
    return not has_more
