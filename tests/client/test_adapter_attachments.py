"""The SDK adapters store large images and documents once, and read them back as they were."""

import base64
import json
import random

import pytest

from sessiongate_client import Client
from tests.support import TOKEN

pytest.importorskip("agents")
pytest.importorskip("claude_agent_sdk")

from sessiongate_client.claude_agent import GatewayStore
from sessiongate_client.openai_agents import GatewaySession

PNG = b"\x89PNG" + random.Random(0).randbytes(60_000)
BASE64 = base64.b64encode(PNG).decode()
ABSENT = "/blobs/" + "0" * 64
KEY = {"project_key": "trips", "session_id": "one"}
ID = GatewayStore.gateway_id(KEY)


@pytest.fixture
async def client(host):
    async with Client(host.url, TOKEN) as client:
        yield client


def user(*parts):
    return {"role": "user", "content": list(parts)}


def openai_items(data):
    screenshot = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{data}"}
    return [
        user({"type": "input_image", "image_url": f"data:image/png;base64,{data}", "detail": "low"}),
        user({"type": "input_file", "filename": "a.pdf", "file_data": f"data:application/pdf;base64,{data}"}),
        user({"type": "input_file", "filename": "b.pdf", "file_data": data}),
        user({"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}),
        {"type": "image_generation_call", "id": "i", "status": "completed", "result": data},
        {"type": "computer_call_output", "call_id": "c", "output": screenshot},
        {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_file", "file_data": data}]},
    ]


def claude_entries(data):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    document = {"type": "document", "title": "T", "source": image["source"] | {"media_type": "application/pdf"}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": [image]}
    return [
        {"type": "user", "uuid": "a", "message": user(image, document)},
        {"type": "user", "uuid": "b", "message": user(result), "toolUseResult": {"file": {"base64": data}}},
    ]


async def assert_stored_once(host, client, session_id):
    assert BASE64[:100] not in json.dumps([event async for event in client.events(session_id, attachments="links")])
    assert await host.gateway.store.blobs.usage("") == (1, len(PNG))


async def test_openai_items_hold_their_bytes_once(host, client):
    session = GatewaySession("s", client)
    await session.add_items(items := openai_items(BASE64))
    assert json.dumps(await session.get_items()) == json.dumps(items)
    await assert_stored_once(host, client, "s")
    named = (await host.history("s"))[2]["message"]["content"][0]
    assert (named["type"], named["name"], named["mediaType"]) == ("file", "b.pdf", "application/pdf")


@pytest.mark.parametrize("data", [BASE64 + "\n", "a,b" * 2000, "half \ud83d", "AA=="], ids=range(4))
async def test_what_is_not_quite_base64_reads_back_equal(client, data):
    session, store = GatewaySession("s", client), GatewayStore(client)
    await session.add_items(openai_items(data))
    await store.append(KEY, claude_entries(data))
    assert (await session.get_items(), await store.load(KEY)) == (openai_items(data), claude_entries(data))


async def test_an_openai_agent_is_given_the_bytes_of_uploads(host, client):
    url = await client.upload(PNG)
    file = {"type": "file", "url": url, "mediaType": "application/pdf", "name": "a.pdf"}
    blocks = [{"type": "image", "url": url}, file, {"type": "image", "url": ABSENT}]
    await host.new("s", user(*blocks), {"role": "assistant", "content": [file]})
    assert await GatewaySession("s", client).get_items() == [
        user(
            {"type": "input_image", "image_url": f"data:image/png;base64,{BASE64}", "detail": "auto"},
            {"type": "input_file", "file_data": f"data:application/pdf;base64,{BASE64}", "filename": "a.pdf"},
            {"type": "input_text", "text": "[missing attachment]"},
        ),
        {"role": "assistant", "content": "[file: a.pdf]"},
    ]


async def test_claude_entries_hold_their_bytes_once(host, client):
    await GatewayStore(client).append(KEY, entries := claude_entries(BASE64))
    await GatewayStore(client).append(KEY, entries[:1])  # Another batch, of an entry that is already stored.
    assert json.dumps(await GatewayStore(client).load(KEY)) == json.dumps(claude_entries(BASE64))
    await assert_stored_once(host, client, ID)
    assert sum(event["type"] == "x-claude-entries" for event in await host.events(ID)) == 1
    shown = (await host.history(ID))[0]["message"]["content"][1]
    assert shown == {
        "type": "file",
        "url": f"data:application/pdf;base64,{BASE64}",
        "mediaType": "application/pdf",
        "name": "T",
    }


async def test_what_the_released_adapters_stored_still_reads(host, client):
    part = {"type": "input_file", "file_data": BASE64}
    saved = {"rest": '{"role":"user","content":[null]}', "paths": [["content", 0]], "shape": "user data"}
    await host.new("s", user({"type": "data", "value": part}) | {"meta": {"openaiAgents": saved}})
    assert await GatewaySession("s", client).get_items() == [user(part)]

    await host.new(ID)
    data = {"batch": "old.0", "nonce": "n", "lines": [json.dumps(entry) for entry in claude_entries(BASE64)]}
    await host.call("session.append", sessionId=ID, events=[{"type": "x-claude-entries", "data": data}])
    await GatewayStore(client).append(KEY, claude_entries(BASE64))
    assert await GatewayStore(client).load(KEY) == claude_entries(BASE64)
    assert len(await host.events(ID)) == 1


async def test_a_missing_attachment_does_not_stop_claude_resuming(host, client):
    await host.new(ID)
    attached = json.dumps([[0, ["message", "content", 0, "source", "data"]]])
    data = {"batch": "b", "nonce": "n", "lines": [json.dumps(claude_entries(ABSENT)[0])], "attached": attached}
    await host.call("session.append", sessionId=ID, events=[{"type": "x-claude-entries", "data": data}])
    [entry] = await GatewayStore(client).load(KEY)
    assert entry["message"]["content"][0] == {"type": "text", "text": "[missing attachment]"}


async def test_a_running_claude_store_does_not_bring_redacted_text_back(host, client):
    store, notes = GatewayStore(client), base64.b64encode(b"hunter2 " * 1000).decode()
    document = {"type": "document", "source": {"type": "base64", "media_type": "text/plain", "data": notes}}
    await store.append(
        KEY, [{"type": "user", "uuid": "a", "message": user({"type": "text", "text": "hunter2"}, document)}]
    )
    await host.call("session.redact", sessionId=ID, text="hunter2")
    await store.append(KEY, [{"type": "user", "uuid": "b", "message": {"content": "More"}}])
    assert "hunter2" not in json.dumps(await host.events(ID))
    loaded = (await store.load(KEY))[0]["message"]["content"][1]["source"]["data"]
    assert base64.b64decode(loaded) == b"[redacted] " * 1000


async def test_an_exported_claude_transcript_carries_its_attachments(host, client):
    entry = {"type": "user", "uuid": "a", "toolUseResult": {"file": {"base64": BASE64}}}  # No block shows these bytes.
    await GatewayStore(client).append(KEY, [entry])
    async with host.remote.transfer("GET", "/export", params={"sessionId": ID, "format": "events"}) as response:
        exported = await response.read()
    await host.call("session.delete", sessionId=ID)
    await host.call("trash.empty")
    assert await host.gateway.store.blobs.usage("") == (0, 0)
    async with host.remote.transfer("POST", "/import", params={"again": "true"}, data=exported):
        assert await GatewayStore(client).load(KEY) == [entry]
