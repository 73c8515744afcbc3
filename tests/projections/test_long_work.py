"""One owner's long work in the SQLite cache is done in slices, and holds up nobody else."""

import asyncio

import pytest

from persistence.files.folder import Folder
from projections.sqlite import writer
from tests.support import busy_worker, message, turn
from tests.users.people import SECRET, sign_in, token

MESSAGES = 40


@pytest.fixture
async def steps(cold, monkeypatch):
    """The real writer runs in this process, with no time for more than one piece of work in each transaction."""
    await cold.start(jwt_secret=SECRET)
    cache, taken = cold.gateway.index.cache, []
    cache.folder.mkdir(exist_ok=True)
    cache_writer = writer.CacheWriter((cache.folder / "index.sqlite").as_uri(), Folder(cold.data))

    async def run(jobs, scrub=False):
        report = await asyncio.to_thread(cache_writer.run, jobs, scrub)
        taken.append([job.name for job in jobs[: len(report.outcomes)]])
        return report

    monkeypatch.setattr(writer, "_SLICE_SECONDS", -1)
    monkeypatch.setattr(cache, "run", run)
    yield taken
    await cold.stop()
    cache_writer.close()


@pytest.mark.parametrize(
    ("method", "params", "found"),
    [
        ("history.replace", {"sessionId": "s", "messages": [message("summary", "walrus")]}, ["summary"]),
        ("session.delete", {"sessionId": "s"}, []),
        ("session.delete", {"sessionId": "s", "purge": True}, []),
        ("gateway.reindex", {}, [f"m{n}" for n in reversed(range(MESSAGES))]),
    ],
)
async def test_a_long_history_leaves_the_index_a_slice_at_a_time(cold, steps, method, params, found):
    ann = await sign_in(cold, token("ann"))
    await ann.new("s", *(message(f"m{n}", "walrus") for n in range(MESSAGES)))
    await ann.settle()
    steps.clear()
    await ann.call(method, **params)
    assert await ann.search("walrus", limit=100) == found
    await cold.gateway.index.indexer.scrub()
    assert len(steps) >= MESSAGES / 2
    assert (b"walrus" in (cold.data / "cache" / "index.sqlite").read_bytes()) == bool(found)
    assert await ann.search("walrus", limit=100) == found


async def test_owners_take_turns(cold, steps, monkeypatch):
    ann, bob = await sign_in(cold, token("ann")), await sign_in(cold, token("bob"))
    with busy_worker(cold, monkeypatch):
        for number in range(20):
            await ann.new(f"s{number}", message("m"))
        await bob.new("last", message("m"))
    await cold.settle()
    assert any(name.endswith("@last") for names in steps[:3] for name in names)


async def test_a_long_session_is_read_back_while_the_worker_is_busy(cold, monkeypatch):
    cold.seed("s", *(turn(n + 1, message(f"m{n}")) for n in range(MESSAGES)))
    await cold.start()
    await cold.settle()
    monkeypatch.setattr("projections.sqlite.recent_events._MOST_MESSAGES", 1)
    with busy_worker(cold, monkeypatch):
        await cold.call("history.append", sessionId="s", messages=[message("new")])
        page = await cold.call("history.page", sessionId="s", limit=2)
        assert [item["message"]["id"] for item in page["items"]] == [f"m{MESSAGES - 1}", "new"]
        await cold.call("history.append", sessionId="s", messages=[message("too many")])
        monkeypatch.setattr("projections.history.PREPARING_AFTER_SECONDS", 0.01)
        assert (await cold.call("history.page", sessionId="s"))["status"] == "preparing"
