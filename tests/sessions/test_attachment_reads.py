import asyncio
import base64
import json

import pytest

from gateway.sessions import model_attachments
from gateway.settings import Model
from projections.paging import PAGE_BYTES
from tests.attachments import data_url, file, holding, image, link, picture, spoil, upload
from tests.runners.stand_in import StandIn, delta
from tests.sessions.test_feeds import received
from tests.support import message, until

pytestmark = pytest.mark.contract


async def every_read(host, sent, **form):
    """Write a message to a new session, and return what each kind of read makes of it."""
    session = {"sessionId": await host.new(f"s{len(await host.rows())}"), **form}
    live, late = await host.socket(), await host.socket()
    await live.call("session.subscribe", afterSeq=-1, **session)
    await host.call("history.append", sessionId=session["sessionId"], messages=[sent])
    await late.call("session.subscribe", afterSeq=-1, **session)
    pages = [
        await host.call("history.page", **session),
        await host.call("history.window", messageId=sent["id"], **session),
        await host.call("history.versions", messageId=sent["id"], **session),
        (await host.call("session.open", **session))["history"],
    ]
    logs = [(await host.call("session.events", **session))["events"], await received(live, 2), await received(late, 2)]
    context = (await host.call("history.context", **session))["messages"]
    return [*(page["items"][0]["message"] for page in pages), *(log[1]["data"]["message"] for log in logs), context[0]]


async def test_every_read_gives_what_was_sent_or_else_links(host):
    shot, report, unpadded = picture(1), picture(2), picture(3, 6002)
    as_they_are = [
        image("data:image/png;base64," + base64.encodebytes(shot).decode()),
        file("data:text/plain," + 'é"\n' * 2000, "text/plain"),
        image(data_url(b"small")),
        image(await upload(host, picture(4))),
        {"type": "data", "value": image(f"{link(shot)}#9000,data:image/png;base64,")},
    ]

    def with_urls(first, second, third):
        call = {"type": "tool-call", "id": "c", "name": "look", "arguments": ""}
        result = {"type": "tool-result", "callId": "c", "content": [image(first), image(third)]}
        return holding("m", image(first), file(second), call, result, *as_they_are)

    assert data_url(unpadded).endswith("=")
    sent = with_urls(data_url(shot), data_url(report, "application/pdf"), data_url(unpadded).rstrip("="))
    assert await every_read(host, sent) == [sent] * 8
    linked = with_urls(link(shot), link(report), link(unpadded))
    assert await every_read(host, sent, attachments="links") == [linked] * 8


async def test_pages_are_cut_by_what_they_will_hold_and_links_read_no_blob(host, monkeypatch):
    sent = [holding(f"m{n}", image(data_url(picture(n % 2, 750_000)))) for n in range(10)]
    await host.new("s", *sent)
    assert [item["message"] for item in await host.history("s")] == sent
    for page in await host.page("s"), await host.page("s", "history.window", messageId="m5"):
        assert len(page["items"]) == PAGE_BYTES // 1_000_000
        assert page["olderCursor"]
    events = await host.call("session.events", sessionId="s")
    assert (events["hasMore"], len(json.dumps(events)) <= PAGE_BYTES) == (True, True)

    monkeypatch.setattr(host.gateway.store.blobs, "read", None)
    page = await host.page("s", attachments="links")
    assert (len(page["items"]), len(json.dumps(page)) < 3000) == (10, True)
    assert len((await host.call("history.context", sessionId="s", attachments="links"))["messages"]) == 10


@pytest.mark.parametrize("method", ["history.page", "history.context"])
async def test_a_read_that_attachments_make_long_waits_for_the_long_lane(host, method):
    await host.new("s", holding("m", *[image(data_url(picture(0, 750_000)))] * 9))
    async with host.gateway.budget.long_reads.slot(""):
        reading = asyncio.ensure_future(host.call(method, sessionId="s"))
        await until(lambda: host.gateway.budget.long_reads._owners._uses[""] == 2)
        assert not reading.done()
    assert len(json.dumps(await reading)) > 9_000_000


async def test_more_reads_at_once_than_there_are_connections(host):
    sent = holding("m", image(data_url(picture())))
    ids = [await host.new(f"s{n}", sent) for n in range(12)]
    methods = "history.page", "history.context", "session.events"
    for answer in await asyncio.gather(*(host.call(method, sessionId=id) for id in ids for method in methods)):
        assert data_url(picture()) in json.dumps(answer)


@pytest.mark.parametrize("replacement", [None, b"other bytes"], ids=["missing", "corrupt"])
async def test_a_bad_blob_harms_only_its_block(host, replacement):
    bad, good = picture(1), image(data_url(picture(2)))
    await host.new("s", holding("m", image(data_url(bad)), good))
    await spoil(host, bad, replacement)
    expected = holding("m", image(link(bad)), good)
    assert (await host.history("s"))[0]["message"] == (await host.events("s"))[1]["data"]["message"] == expected
    (for_model,) = (await host.call("history.context", sessionId="s", format="openai"))["messages"]
    assert [part["type"] for part in for_model["content"]] == ["text", "image_url"]


async def test_a_model_is_sent_bytes_or_a_placeholder_and_never_a_link(cold, monkeypatch):
    monkeypatch.setattr(model_attachments, "UPLOAD_BYTES", 7000)
    monkeypatch.setattr(model_attachments, "UPLOAD_BYTES_IN_ALL", 10_000)
    async with StandIn() as model:
        host = await cold.start(model=Model(model.url, "tiny", None, None))
        blocks = [
            image(await upload(host, picture(1))),  # This is the oldest, and there is no room for it.
            image(await upload(host, picture(2))),
            image(data_url(picture(3, 20_000))),
            file(await upload(host, b"%PDF-1.7")),
            file(await upload(host, picture(4, 8000)), name="large.pdf"),
            file(link(b"never uploaded"), name="lost.pdf"),
            file(await upload(host, "é,b".encode()), "text/csv; charset=utf-8", "t.csv"),
            file("https://example.com/far.pdf", name="far.pdf"),
        ]
        await host.new("s", holding("a", *blocks), holding("b", blocks[2], blocks[3], role="assistant"), message("c"))
        context = (await host.call("history.context", sessionId="s", format="openai"))["messages"]
        model.scripts.append([delta(content="Hello"), delta("stop")])
        await host.call("session.prompt", sessionId="s", content="hi")
        with_prompt = {"role": "user", "content": context[2]["content"] + "\n\nhi"}
        assert (await until(lambda: model.requests))[0]["messages"] == [*context[:2], with_prompt]
    assert [one["content"] for one in context[1:]] == ["[image]\n\n[file: a.pdf]", "c"]
    assert [part[part["type"]] for part in context[0]["content"]] == [
        "[image]",
        {"url": data_url(picture(2))},
        {"url": data_url(picture(3, 20_000))},
        {"filename": "a.pdf", "file_data": data_url(b"%PDF-1.7", "application/pdf")},
        "[file: large.pdf]",
        "[file: lost.pdf]",
        "[file: t.csv]\né,b",
        "[file: far.pdf](https://example.com/far.pdf)",
    ]


async def test_open_peek_and_subscribe_name_the_same_log(host):
    socket, ids = await host.socket(), []
    for _ in range(2):
        await host.new("s", message("a"))
        calls = {"session.open": {}, "session.peek": {}, "session.subscribe": {"afterSeq": -1}}
        ids.append({(await socket.call(name, sessionId="s", **more))["logId"] for name, more in calls.items()})
        await host.call("session.delete", sessionId="s")
    assert (len(ids[0]), len(ids[1]), ids[0] != ids[1]) == (1, 1, True)
