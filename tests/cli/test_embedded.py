"""A gateway inside a command answers as one behind HTTP does."""

import json

import pytest

from gateway.cli import embedded
from gateway.cli.embedded import Embedded
from gateway.remote import Measured
from persistence.errors import InvalidParams, NotFound
from persistence.schema.sizes import ALWAYS_FITS
from tests.support import message, turn


async def test_calls_of_any_size_are_answered_or_refused_with_no_server(host, monkeypatch):
    async with Embedded(host.gateway) as gateway:
        await gateway.call("session.create", sessionId="s")
        for size in (1, ALWAYS_FITS):
            await gateway.call("history.append", sessionId="s", messages=[{"role": "user", "content": "x" * size}])
            with pytest.raises(InvalidParams, match="64 bits"):
                await gateway.call("session.update", sessionId="s", meta={"text": "x" * size, "number": 2**64})
        with pytest.raises(NotFound):
            await gateway.call("session.peek", sessionId="other")
        stored = (await gateway.call("history.context", sessionId="s"))["messages"]
        assert [len(message["content"][0]["text"]) for message in stored] == [1, ALWAYS_FITS]
        monkeypatch.setattr(embedded, "MAX_REQUEST_BYTES", 1000)
        with pytest.raises(InvalidParams, match="a request holds at most"):
            await gateway.call("session.update", sessionId="s", cwd="x" * 1000)
        assert not gateway.url


@pytest.mark.parametrize("size", [1, ALWAYS_FITS + 1])
async def test_events_that_are_handed_over_as_values_pass_the_same_checks(host, size):
    async with Embedded(host.gateway) as gateway:
        await gateway.call("session.create", sessionId="s")

        async def append(**fields):
            await gateway.call("session.append", sessionId="s", events=Measured(turn(1, message("a", **fields)), size))

        deep = json.loads("[" * 100 + "]" * 100)
        for fields, cause in [
            ({"meta": {"n": 2**64}}, "64 bits"),
            ({"meta": {"n": deep}}, "nesting"),
            ({"x": 1}, "`x`"),
        ]:
            with pytest.raises(InvalidParams, match=cause):
                await append(**fields)
        await append()
        assert await host.ids("s") == ["a"]
