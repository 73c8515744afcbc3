"""Putting a database in the state that its upgrade from the first release leaves it in."""

from contextlib import nullcontext

from projections.postgres.outdated import OutdatedListings

_AS_AFTER_AN_UPGRADE = [
    "TRUNCATE marks, event_types, usage, branches",
    "UPDATE sessions SET outdated = true, marks_seq = -1, event_rows_seq = -1, branches_seq = -1, states = '{}'",
    "UPDATE context SET entry = NULL",
    "UPDATE messages SET time = NULL",
    "DELETE FROM search_queue WHERE id NOT IN (SELECT id FROM messages)",
    "UPDATE search_queue SET tokens = NULL, hit_time = time",
]


def hold_back_renewal(patch):
    """For the replicas that start from now on. Only a read that needs the missing rows then adds them."""
    patch.setattr(OutdatedListings, "being_renewed", lambda self: nullcontext())


async def undo_later_rows(host):
    """Its entries must all be in the queue still."""
    assert not await host.sql("TABLE segments")
    for statement in _AS_AFTER_AN_UPGRADE:
        await host.sql(statement)
