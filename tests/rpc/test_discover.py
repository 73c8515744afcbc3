import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from referencing import Registry
from referencing.jsonschema import DRAFT7

from gateway.rpc.table import METHODS
from gateway.sessions.writes import Write
from persistence.schema.events import PAYLOADS, AgentChoice, AgentSession
from tests.home import move_home
from tests.support import chunk, event, message

JS_CLIENT = Path(__file__).parents[2] / "clients" / "js"
CALL = {"type": "tool-call", "id": "c", "name": "look", "arguments": "{}"}
RESULT = {"type": "tool-result", "callId": "c", "content": [{"type": "data", "value": [1]}], "isError": False}
EVERY_EVENT = [
    event("turn/start", 1, runner="me", timeoutMs=60_000),
    event("user/message", 1, message={"role": "user", "content": "no id, and a string"}),
    chunk("a"),
    event("assistant/message", 1, message={"id": "reply", "role": "assistant", "content": [CALL]}, usage={"n": 1}),
    event("tool/start", 1, callId="c"),
    event("tool/result", 1, message={"role": "tool", "content": [RESULT]}),
    event("turn/heartbeat", 1),
    event("model/retry", 1, attempt=1, delayMs=2000, error="Busy"),
    event("turn/end", 1, status="completed"),
    event("legacy/import", source={"from": "here"}, messages=[{"role": "user", "content": "old"}]),
    event("history/replace", messages=[message("m", "a lighthouse")], sourceSequences=[0]),
    event("context/replace", messages=[message("m")]),
    event("message/upsert", message=message("n"), reason="why"),
    event("message/retract", messageIds=["n"]),
    event("session/update", title=None, tags=["t"]),
    event("x-mine", anything=[1]),
]


class Checked:
    """A WebSocket whose traffic is held to the document that the gateway gave."""

    def __init__(self, socket, api):
        self.socket, self.api, self.answered = socket, api, set()
        self.entries = {entry["name"]: entry for entry in api["methods"] + api["x-notifications"]}

    def validator(self, schema):
        return Draft7Validator({"allOf": [schema], "components": self.api["components"]})

    def params(self, name):
        params = self.entries[name]["params"]
        properties = {one["name"]: one["schema"] for one in params}
        required = [one["name"] for one in params if one["required"]]
        return self.validator({"properties": properties, "required": required, "additionalProperties": False})

    async def call(self, name, /, **params):
        self.params(name).validate(params)
        result = await self.socket.call(name, **params)
        self.validator(self.entries[name]["result"]["schema"]).validate(result)
        self.answered.add(name)
        return result

    async def refusal(self, name, /, **params):
        error = (await self.socket.reply(await self.socket.send(name, **params)))["error"]
        kind = error["data"]["kind"]
        assert {"$ref": f"#/components/errors/{kind}"} in self.entries[name]["errors"]
        assert self.api["components"]["errors"][kind]["code"] == error["code"]
        return kind


@pytest.fixture
async def api(host):
    return await host.call("rpc.discover")


@pytest.fixture
async def checked(host, api):
    return Checked(await host.socket(), api)


@pytest.fixture
def meta_schema():
    if not (shutil.which("node") and (JS_CLIENT / "node_modules/@open-rpc/meta-schema").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Node, and `npm install` in clients/js")
    script = """console.log(JSON.stringify([
        require("@open-rpc/meta-schema").openrpcDocument, require("@json-schema-tools/meta-schema").jsonSchema]))"""
    openrpc, json_schema = json.loads(subprocess.check_output(["node", "-e", script], cwd=JS_CLIENT))
    # It is referred to both with and without its last slash. A registry of our own fetches nothing.
    names = (json_schema["$id"], json_schema["$id"].rstrip("/"))
    registry = Registry().with_resources((name, DRAFT7.create_resource(json_schema)) for name in names)
    return Draft7Validator(openrpc, registry=registry)


def objects_in(node):
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from objects_in(child)


def test_the_document_is_valid_openrpc(api, meta_schema):
    meta_schema.validate(api)
    meta_schema.validate(api | {"methods": api["x-notifications"]})
    api["components"]["schemas"]["Item"]["type"] = "no such type"
    assert not meta_schema.is_valid(api)


def test_schemas_are_draft_7_and_references_resolve(api):
    for schema in api["components"]["schemas"].values():
        Draft7Validator.check_schema(schema)
    for node in objects_in(api):
        assert not node.keys() & {"prefixItems", "$defs", "discriminator"}
        if "$ref" in node:
            _, _, group, name = node["$ref"].split("/")
            assert name in api["components"][group]


def test_only_the_callers_own_json_is_left_undescribed(api):
    vague = {
        f"{name}.{field}"
        for name, schema in api["components"]["schemas"].items()
        for field, one in schema["properties"].items()
        if "oneOf" not in schema and (not one or (one.get("type") == "array" and not one.get("items")))
    }
    assert vague == {"Data.value"}


def test_the_document_is_not_built_at_start_up():
    script = "from gateway.rpc import methods; print(methods.discover.document.cache_info().currsize)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"0"


async def test_real_traffic_fits_the_schemas(host, checked, monkeypatch, tmp_path):
    call, s = checked.call, {"sessionId": "s"}
    await call("session.create", **s, cwd="/a", title="One", meta={"a": 1})
    await call("session.append", **s, events=EVERY_EVENT, opId="op", baseSeq=-1)
    await host.restart()
    checked.socket = await host.socket()
    await call("session.open", **s)
    await call("list.subscribe", stale=True)
    await call("session.subscribe", **s, afterSeq=-1)
    await call("history.append", **s, messages=[{"role": "assistant", "content": [CALL]}])
    await call("history.upsert", **s, message=message("n"))
    await call("history.retract", **s, messageIds=["n"])
    await call("history.annotate", **s, messageId="m", annotations={"rating": 1, "note": None})
    assert (await call("history.page", **s, limit=1))["items"]
    await call("history.window", **s, messageId="m")
    await call("history.versions", **s, messageId="m")
    await call("history.context", **s)
    await call("history.context", **s, format="openai")
    assert (await call("session.search", **s, query="lighthouse"))["items"][0]["matches"]
    await call("history.replace", **s, messages=[])
    await call("session.prompt", **s, content="Hello")
    (waiting,) = (await call("prompt.list"))["items"]
    await call("prompt.claim", **s, logId=waiting["logId"], turn=3, claimId="mine")
    await call("session.append", **s, events=[chunk("a", turn=3, message_id="draft")])
    options = [{"id": "yes", "name": "Allow", "kind": "allow_once"}]
    await call("session.append", **s, events=[event("approval/request", 3, id="a", title="Run?", options=options)])
    opened = await call("session.open", **s)
    assert opened["drafts"] and opened["approvals"]
    await call("session.approve", **s, approvalId="a", optionId="yes")
    await host.gateway.actors.post("s", Write(lambda commit: commit.add(AgentSession("a", "theirs", "/", "log"), 3)))
    await host.gateway.actors.post("s", Write(lambda commit: commit.add(AgentChoice(None))))
    await call("session.stop", **s)
    await call("session.retry", **s)
    await call("session.stop", **s)
    stored = await call("session.events", **s)
    assert {one["type"] for one in stored["events"]} == {*PAYLOADS, "x-mine"}
    await call("history.prompts", **s)
    await call("history.page", **s, marks=True)
    await call("history.restore", **s, asOfSeq=(await call("history.branches", **s))["items"][0]["seq"])
    await call("session.update", **s, title=None, pinned=True, mergeMeta={"a": None})
    await call("session.import", source={"from": "here"}, messages=[message("m")])
    for name in ("fork", "peek", "verify", "repair", "compact", "delete"):
        await call(f"session.{name}", **s)
    unseen = {entry["name"] for entry in checked.api["x-notifications"]}
    while unseen:
        note = await checked.socket.note()
        checked.params(note["method"]).validate(note["params"])
        unseen.discard(note["method"])
    (deleted,) = (await call("trash.list"))["items"]
    assert (await call("trash.events", **s, deletedAt=deleted["deletedAt"], limit=2))["nextCursor"]
    assert (await call("session.redact", **s, text="lighthouse"))["items"]
    await call("gateway.prune", olderThanMs=10**9)
    await call("gateway.redact", text="lighthouse")
    assert (await call("session.ids", prefix="s"))["trashed"]
    await call("session.restore", **s)
    await call("session.orphans")
    await call("session.unsubscribe", **s)
    await call("markdown.render", texts=["*a*"])
    for name in ("list.unsubscribe", "session.list", "workspace.list", "trash.empty", "rpc.discover"):
        await call(name)
    for name in ("status", "stats", "usage", "reindex"):
        await call(f"gateway.{name}")
    await host.remote.http.post(f"{host.url}/blobs?owner=ann", data=b"timetable")
    assert (await call("owner.list"))["items"] == [(await call("owner.erase", owner="ann"))["erased"]]
    move_home(monkeypatch, tmp_path / "home")
    await host.offer_transcripts()
    await call("transcript.scan")
    await call("transcript.import", tools=["codex"])
    assert checked.answered == set(METHODS)


async def test_replies_about_damage_fit_the_schemas(cold):
    frames = cold.seed("s", *([event("session/update", title=title)] for title in "abc"))
    cold.path("s").write_bytes(b"".join([*frames[:2], frames[2][:-1], bytes([frames[2][-1] ^ 1]), frames[3]]))
    await cold.start()
    checked = Checked(await cold.socket(), await cold.call("rpc.discover"))
    for name, field in [("session.events", "damage"), ("session.verify", "problem"), ("session.repair", "lost")]:
        assert (await checked.call(name, sessionId="s"))[field]


@pytest.mark.parametrize(
    "bad",
    [
        event("turn/start"),
        event("session/update", 1),
        event("session/end-seed"),
        event("turn/end", 1, status="bored"),
        event("history/replace"),
        event("message/upsert", message=message("m", role="robot")),
        event("unknown"),
    ],
)
async def test_the_schema_refuses_events_that_the_gateway_refuses(checked, bad):
    assert not checked.params("session.append").is_valid({"sessionId": "s", "events": [bad]})
    assert await checked.refusal("session.append", sessionId="s", events=[bad]) == "invalid_params"


async def test_a_methods_errors_are_listed(host, checked):
    refusal, s = checked.refusal, {"sessionId": await host.new("s", cwd="/a")}
    assert await refusal("history.page", sessionId="none") == "not_found"
    assert await refusal("session.create", **s, cwd="/b") == "conflict"
    assert await refusal("session.append", **s, events=[chunk("a")]) == "turn_closed"
    await host.call("session.prompt", **s, content="Hello")
    assert await refusal("history.replace", **s, messages=[]) == "turn_open"
    assert await refusal("session.fork", **s, atSeq=1) == "turn_open"
