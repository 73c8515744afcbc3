import json

import pytest

from gateway.access import OPERATOR
from gateway.rpc.table import METHODS
from tests.support import TOKEN, event, message
from tests.users.people import SECRET, fetch, sign_in, token

pytestmark = pytest.mark.contract

# What each method needs besides `sessionId` to reach a session.
OF_A_SESSION = {
    "history.annotate": {"messageId": "m", "annotations": {"rating": 1}},
    "history.append": {"messages": [message("n")]},
    "history.branches": {},
    "history.context": {},
    "history.page": {},
    "history.prompts": {},
    "history.replace": {"messages": []},
    "history.restore": {"asOfSeq": -1},
    "history.retract": {"messageIds": ["m"]},
    "history.upsert": {"message": message("m")},
    "history.versions": {"messageId": "m"},
    "history.window": {"messageId": "m"},
    "session.append": {"events": [event("x-note")]},
    "session.approve": {"approvalId": "a", "optionId": "yes"},
    "session.compact": {},
    "session.delete": {"purge": True},
    "session.events": {},
    "session.fork": {},
    "session.open": {},
    "session.peek": {},
    "session.prompt": {"content": "hello"},
    "session.redact": {"text": "private words"},
    "session.repair": {},
    "session.restore": {},
    "session.retry": {},
    "session.search": {"query": "private"},
    "session.stop": {},
    "session.subscribe": {"afterSeq": -1},
    "session.update": {"title": "taken"},
    "session.verify": {},
    "trash.events": {"deletedAt": 1},
}
# These must answer just as they did before anyone else had sessions.
UNCHANGED = [
    ("gateway.stats", {}),
    ("gateway.prune", {"olderThanMs": 0}),
    ("gateway.redact", {"text": "private words"}),
    ("gateway.status", {}),
    ("gateway.usage", {"by": "session"}),
    ("gateway.reindex", {}),
    ("list.subscribe", {}),
    ("list.unsubscribe", {}),
    ("markdown.render", {"texts": ["a"]}),
    ("rpc.discover", {}),
    ("session.ids", {"prefix": "s"}),
    ("session.ids", {"prefix": "bin"}),
    ("session.list", {}),
    ("session.search", {"query": "private"}),
    ("session.unsubscribe", {"sessionId": "s"}),
    ("transcript.import", {"tools": ["codex"]}),
    ("transcript.scan", {}),
    ("trash.empty", {}),
    ("trash.empty", {"sessionId": "binned"}),
    ("trash.list", {}),
    ("workspace.list", {}),
    ("session.orphans", {}),
]
# These succeed with an id that another owner is using.
CREATING = {"session.create": {}, "session.import": {"source": {}, "messages": [message("n")]}}
# These span owners, and no user may call them.
OF_THE_OPERATOR = {"owner.erase", "owner.list", "prompt.claim", "prompt.list"}
ANN, BOB = token("ann"), token("bob")


@pytest.fixture(params=[(ANN, BOB), (ANN, TOKEN), (TOKEN, BOB)], ids=["users", "shared-asks", "shared-owns"])
async def pair(cold, request):
    await cold.start(jwt_secret=SECRET)
    return [await sign_in(cold, bearer) for bearer in request.param]


async def fill(owner):
    for id in ("s", "t", "binned", "binned-too"):
        await owner.new(id, message("m", "private words"), message("m2", "private too"), cwd="/private")
    for id in ("binned", "binned-too"):
        await owner.call("session.delete", sessionId=id)
    await owner.settle()


async def answer(socket, method, **params):
    reply = await socket.reply(await socket.send(method, **params))
    return reply["error"]["data"]["kind"] if "error" in reply else reply["result"]


def test_every_method_is_covered():
    assert OF_A_SESSION.keys() | dict(UNCHANGED).keys() | CREATING.keys() | OF_THE_OPERATOR == METHODS.keys()
    assert all(METHODS[name].needs is OPERATOR for name in OF_THE_OPERATOR)


async def test_no_method_reaches_another_owners_sessions(pair):
    owner, other = pair
    socket, listener = await other.socket(), await other.socket()
    before = [await answer(socket, method, **params) for method, params in UNCHANGED]
    await listener.call("list.subscribe")
    await fill(owner)
    events = await owner.events("s")
    after = [await answer(socket, method, **params) for method, params in UNCHANGED]
    if other.bearer == TOKEN:  # The operator is told the size of the one cache that all owners share.
        del before[0]["cacheBytes"], after[0]["cacheBytes"]
    assert after == before
    for id in ("s", "binned"):
        for method, params in OF_A_SESSION.items():
            assert await answer(socket, method, sessionId=id, **params) == "not_found", (method, id)
    for item in (await owner.call("trash.list"))["items"]:
        binned = {"sessionId": item["session"]["sessionId"], "deletedAt": item["deletedAt"]}
        assert (await owner.call("trash.events", **binned))["events"]
        assert await answer(socket, "trash.events", **binned) == "not_found"
    assert (await fetch(other))[0] == 404
    await other.new("mine")
    assert (await listener.note())["params"]["session"]["sessionId"] == "mine"
    for method, params in CREATING.items():
        assert (await other.call(method, sessionId="s", **params))["session"]["title"] != "private words"
    assert await other.ids("s") == ["n"]
    assert await owner.events("s") == events
    assert len((await owner.call("trash.list"))["items"]) == 2
    assert len(await owner.search("private")) == 4


async def test_ids_cursors_imports_and_feeds_are_per_owner(pair):
    owner, other = pair
    await fill(owner)
    await other.new("s", message("own"))
    socket = await other.socket()
    for method, params, field in [
        ("session.list", {}, "nextCursor"),
        ("trash.list", {}, "nextCursor"),
        ("session.search", {"query": "private"}, "nextCursor"),
        ("history.page", {"sessionId": "s"}, "olderCursor"),
    ]:
        cursor = (await owner.call(method, limit=1, **params))[field]
        assert cursor
        seen = json.dumps(await answer(socket, method, cursor=cursor, **params))
        assert "private" not in seen and "binned" not in seen, method
    await socket.call("session.subscribe", sessionId="s", afterSeq=len(await other.events("s")) - 1)
    for user, id in ((owner, "theirs"), (other, "ours")):
        await user.call("history.append", sessionId="s", messages=[message(id)])
    assert "ours" in json.dumps(await socket.note())
    assert await other.ids("s") == ["own", "ours"]
    status, exported = await fetch(owner, "/export?sessionId=t&format=events")
    assert status == 200, exported
    async with other.remote.http.post(other.url + "/import", data=exported) as response:
        assert response.status == 200, await response.text()
    assert (await other.rows()).keys() == {"s", "t"}
    await other.call("session.delete", sessionId="t", purge=True)
    assert await owner.ids("t") == ["m", "m2"]
