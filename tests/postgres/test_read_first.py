"""Writes that read first, beside a replica that replaces the log."""

import pytest

from gateway.sessions import annotations, plans, update
from tests.support import message


@pytest.mark.parametrize(
    ("holder", "reader", "method", "params"),
    [
        (annotations, "annotations_of", "history.annotate", {"messageId": "p", "annotations": {"rating": 1}}),
        (update, "read_meta", "session.update", {"mergeMeta": {"more": 1}}),
        (plans.PagesInTurns, "read", "session.retry", {}),
    ],
)
async def test_a_redaction_during_the_read_is_no_error(start, database, monkeypatch, holder, reader, method, params):
    host, other, read = await start(database), await start(database), getattr(holder, reader)
    await host.new("s", message("p"), message("a", role="assistant"))
    await host.call("session.update", sessionId="s", meta={"large": "x" * 20_000 + " a secret word"})

    async def redact_first(*args):
        monkeypatch.setattr(holder, reader, read)
        await other.call("session.redact", sessionId="s", text="a secret word")
        return await read(*args)

    monkeypatch.setattr(holder, reader, redact_first)
    await host.call(method, sessionId="s", **params)
    assert getattr(holder, reader) is read
    assert "secret" not in str(await host.events("s"))
