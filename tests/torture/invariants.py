"""What must hold after any fault."""

import shutil


async def answers(host, words=()):
    """All that the indexes say: the list, each history, and the hits for some words."""
    await host.settle()
    rows = await host.rows(limit=1000) | await host.rows(limit=1000, archived=True)
    histories = {session_id: await host.history(session_id) for session_id in rows}
    hits = {word: sorted(await host.search(word, limit=1000)) for word in words}
    # Whether an empty session is known to be blank depends on its being live, and not on the indexes.
    return [row | {"blank": row["blank"] and bool(histories[id])} for id, row in rows.items()], histories, hits


async def check_against_rebuild(host, words=()):
    """The indexes of a running host equal those made anew from its logs. Leaves it running, with default settings."""
    before = await answers(host, words)
    await host.stop()
    shutil.rmtree(host.data / "cache", ignore_errors=True)
    assert await answers(await host.start(), words) == before
