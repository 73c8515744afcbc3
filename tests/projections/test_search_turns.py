import asyncio
import threading

import pytest

from projections.search import hits
from tests.support import message, until
from tests.users.people import SECRET, sign_in, token


@pytest.mark.contract
@pytest.mark.parametrize("where", [{}, {"sessionId": "s"}], ids=["everywhere", "in a session"])
async def test_one_owners_slow_snippets_hold_up_nobody_elses_pages_or_searches(cold, monkeypatch, where):
    host = await cold.start(jwt_secret=SECRET)
    ann, bob = [await sign_in(host, token(name)) for name in ("ann", "bob")]
    for user, word in ((ann, "slow"), (bob, "quick")):
        await user.new("s", message(word, f"{word} needle" + " hay" * 25_000))
        assert await user.search("needle") == [word]
    held, go_on, snippet = [], threading.Event(), hits.snippet

    def slow_for_ann(passages, pattern):
        if pattern.terms[0][0].text == "slow":
            held.append(pattern)
            go_on.wait(30)
        return snippet(passages, pattern)

    monkeypatch.setattr(hits, "snippet", slow_for_ann)
    searches = asyncio.gather(*(ann.search("slow", **where) for _ in range(20)))
    try:
        await until(lambda: held)
        await asyncio.sleep(0.1)
        async with asyncio.timeout(20):
            assert await bob.ids("s") == await bob.search("quick", **where) == ["quick"]
            assert await ann.ids("s") == ["slow"]
        assert len(held) == 1
    finally:
        go_on.set()
    assert await searches == [["slow"]] * 20
