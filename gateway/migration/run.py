"""Deciding what each log needs. There is no record of progress: the target itself shows what is left to do."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from gateway.migration.logs import Place, Store, count_events, events_missing, header_of
from persistence.errors import Conflict, Damaged, SessionError, StorageError, Unreadable
from persistence.names import id_of


class Problem(msgspec.Struct, rename="camel"):
    session_id: str
    owner: str | None
    deleted_at: int | None
    kind: str
    cause: str


class Outcome(msgspec.Struct):
    copied: int = 0
    updated: int = 0
    skipped: int = 0
    receipts: int = 0
    problems: list[Problem] = []


async def migrate(source: Store, target: Store, advance: Callable[[float], None]) -> Outcome:
    # Listed first, or an import made meanwhile could have its receipt copied without its session.
    receipts = await source.receipts() - await target.receipts()
    outcome, places, held = Outcome(), await source.places(), set(await target.places())
    elsewhere: dict[str, list[Place]] = {}
    for place in held.difference(places):
        elsewhere.setdefault(place.name, []).append(place)
    with tempfile.TemporaryDirectory(prefix="sessiongate-") as scratch:
        ours, theirs = Path(scratch, "source"), Path(scratch, "target")
        for done, place in enumerate(places):
            advance(done / len(places))
            try:
                ours.unlink(missing_ok=True)
                label = await source.fetch(place, ours)
                count_events(ours)
                if header_of(ours).name != place.name:
                    raise Damaged(f"it is stored under the name {place.name!r}, which is another session's")
                if place not in held:
                    await _refuse_if_moved(target, elsewhere.get(place.name, []), ours, theirs)
                    await target.put(place, ours, label)
                    outcome.copied += 1
                elif await _is_behind(target, place, ours, theirs):
                    await target.put(place, ours, label)
                    outcome.updated += 1
                else:
                    outcome.skipped += 1
            except (SessionError, OSError) as error:
                outcome.problems.append(_problem(place, ours, error))
                if isinstance(error, StorageError | OSError):  # An outage ends the run, or each log would wait for it.
                    await source.check()
                    await target.check()
    if receipts:
        await target.add_receipts(receipts)
        if receipts - await target.receipts():
            raise StorageError("the import receipts did not read back the same")
    outcome.receipts = len(receipts)
    return outcome


async def _is_behind(target: Store, place: Place, ours: Path, theirs: Path) -> bool:
    try:
        await target.fetch(place, theirs)
        missing = events_missing(ours, theirs)
    except Unreadable as error:
        raise type(error)(f"in the target, {error}") from None
    if missing and place.deleted_at is not None:
        raise Conflict("the target has a shorter log of this session in its trash")
    return missing > 0


async def _refuse_if_moved(target: Store, others: list[Place], ours: Path, theirs: Path) -> None:
    """After a delete or restore on one side, copying would double the session or undo the deletion."""
    for place in others:
        with suppress(Unreadable):
            await target.fetch(place, theirs)
            if header_of(theirs) == header_of(ours):
                where = "list" if place.deleted_at is None else "trash"
                raise Conflict(f"it was deleted or restored on one side only: the target has it in its {where}")


def _problem(place: Place, log: Path, error: Exception) -> Problem:
    session_id, owner = id_of(place.name) or place.name, None
    with suppress(Unreadable, OSError):
        header = header_of(log)
        session_id, owner = header.id, header.owner
    kind = error.kind if isinstance(error, SessionError) else StorageError.kind
    return Problem(session_id, owner, place.deleted_at, kind, str(error))
