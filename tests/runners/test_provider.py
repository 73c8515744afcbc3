import asyncio
import os
import time
from contextlib import AsyncExitStack
from email.utils import formatdate

import httpx2
import msgspec
import pytest

from gateway.cli.serve import _model
from gateway.runners.model.client import make_client, proxy_for
from gateway.runners.model.errors import ServerError
from gateway.runners.model.provider import Provider
from gateway.runners.model.remedies import seconds_to_wait
from gateway.runners.reply import Reply
from gateway.runners.turn import TurnFailure
from gateway.settings import Model
from persistence.schema.messages import NewMessage, Reasoning, Text
from tests.runners.histories import AWKWARD, PDF, PNG, image, said
from tests.runners.stand_in import StandIn, delta

HELLO = [delta(content="Hello"), delta("stop")]
HI = [said("user", "hi")]
NOW = {"Retry-After": "0"}


def error(status, message, headers=NOW, **more):
    return status, {"error": {"message": message, **more}}, headers


class Asker:
    def __init__(self, provider):
        self.provider, self.guesses, self.retries = provider, set(), []

    async def __call__(self, history=HI, max_tokens=None):
        messages, reply = [one.complete() for one in msgspec.convert(history, list[NewMessage])], Reply()
        await self.provider.stream(None, messages, reply, max_tokens, self.guesses, self.retries.append)
        return reply.blocks()


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def server():
    async with StandIn() as server:
        yield server


@pytest.fixture
async def connect(server):
    async with AsyncExitStack() as stack:

        def connect(url=server.url, silence=30, **settings):
            provider = Provider(Model(url, "tiny", **settings), silence)
            stack.push_async_callback(provider.close)
            return Asker(provider)

        yield connect


@pytest.fixture
def ask(connect):
    return connect()


async def test_content_may_be_a_list_of_parts(server, ask):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [delta(content=[thinking, {"type": "text", "text": "Hel"}]), delta(content=[{"type": "reference"}])]
    server.scripts.append([*parts, delta("stop", content="lo")])
    assert await ask() == [Reasoning("Hm."), Text("Hello")]


OPENROUTER = {"provider_name": "Acme", "raw": '{"error": {"message": "No such region"}}'}


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ([delta(content="Some"), delta("abort")], r"broke off the reply \(finish reason: abort\)"),
        ([delta(content="Some"), delta("error")], "finish reason: error"),
        ([delta(content="Some"), {"choices": [{"error": {"code": 502, "message": "Lost"}}]}], "502: Lost"),
        ([delta(content="Some"), {"error": {"code": 503, "message": "Busy"}}], "503: Busy"),
        (error(400, "Provider returned error", metadata=OPENROUTER), r"error \(Acme: No such region\)"),
        ((400, [{"error": {"message": "In a list"}}]), "400: In a list$"),
        (error(200, "No such model"), "with an error: No such model$"),
        ((200, {"choices": [{"message": {"content": "Whole"}}]}), "ignored `stream: true`"),
        ([delta("length", reasoning="Hm.")], r"sent no text \(finish reason: length\)"),
        ([delta("stop", content="\n\n")], "sent no text"),
        (error(401, "No key"), "set SESSIONGATE_MODEL_KEY"),
        (error(429, "Pay first", code="insufficient_quota"), "Pay first"),
        (error(429, "Tomorrow", {"Retry-After": "86400"}), "Tomorrow .*86400"),
        (error(500, "Jinja Exception: no"), "Jinja"),
        (error(500, "the request exceeds the available context size"), "context size"),
    ],
)
async def test_these_fail_at_once_with_their_cause(server, ask, script, reason):
    server.scripts.append(script)
    with pytest.raises(TurnFailure, match=reason):
        await ask()
    assert not ask.retries


async def test_a_busy_server_is_asked_four_times(server, ask):
    server.scripts += [error(status, "Busy") for status in (429, 500, 529, 503)]
    with pytest.raises(TurnFailure, match="503: Busy"):
        await ask([said("user", image())])
    assert [(retry.attempt, retry.delay_ms) for retry in ask.retries] == [(1, 0), (2, 0), (3, 0)]
    assert server.requests == server.requests[:1] * 4


async def test_an_error_inside_a_stream_is_retried_if_nothing_came_before(server, ask):
    server.scripts += [[delta(role="assistant", content=""), {"error": {"code": 502, "message": "Lost"}}], HELLO]
    assert await ask() == [Text("Hello")]


def test_retry_after_is_seconds_or_a_date():
    def wait(header):
        return seconds_to_wait(ServerError("Busy", 503, header), 2)

    assert (wait("7"), wait("0.5"), wait(formatdate(0, usegmt=True))) == (7, 0.5, 0)
    assert 3000 < wait(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert all(3 <= wait(header) <= 4 for header in (None, "soon", "-1", "nan", "1 Jan 99999999999 00:00 GMT"))


@pytest.mark.parametrize("beat", [b": keep-alive\n\n", delta(role="assistant", content="")])
async def test_keeping_the_connection_alive_does_not_postpone_the_timeout(server, connect, beat):
    server.scripts.append([beat, 0.02] * 200 + HELLO)
    with pytest.raises(TurnFailure, match="timed out"):
        await connect(silence=0.2)()


@pytest.mark.parametrize(
    "refused",
    [
        error(500, "image input is not supported - hint: you may need to provide the mmproj"),
        error(400, "tiny is not a multimodal model"),
        error(400, "messages[0]: unknown variant `image_url`, expected `text`"),
        error(400, "messages[0].content must be a string"),
        error(404, "No endpoints found that support image input"),
    ],
)
async def test_a_model_that_takes_no_images_is_sent_none_again(server, ask, refused):
    server.scripts += [refused, HELLO, HELLO]
    await ask([said("user", image())])
    await ask([said("user", image(PNG + "AA"))])
    assert [request["messages"][0]["content"] for request in server.requests[1:]] == ["[image]"] * 2


async def test_one_bad_attachment_does_not_cost_a_model_its_other_images(server, ask):
    bad = image("data:image/png;base64,AAAA")
    history = [said("user", bad, PDF), said("assistant", "Oh."), said("user", image())]
    server.scripts += [error(400, "invalid message format"), error(400, "invalid image input"), HELLO, HELLO]
    await ask(history)
    await ask(history)
    first, _, last = server.requests[2]["messages"]
    assert (first["content"], last["content"][0]["image_url"]["url"]) == ("[image]\n\n[file: a.pdf]", PNG)
    assert server.requests[3] == server.requests[2]


async def test_a_cause_that_was_only_guessed_costs_no_other_session_anything(server, ask):
    server.scripts += [error(400, "Upstream hiccup"), HELLO, HELLO]
    await ask([said("user", image())])
    await Asker(ask.provider)([said("user", image())])
    assert server.requests[1] != server.requests[0] == server.requests[2]


async def test_nothing_is_learnt_from_what_did_not_help(server, ask):
    server.scripts += [error(400, "No such model")] * 3 + [HELLO]
    with pytest.raises(TurnFailure, match="No such model"):
        await ask(AWKWARD["image"])
    await ask(AWKWARD["image"])
    assert server.requests[3] == server.requests[0]


async def test_roles_and_parameters_that_are_refused_are_left_out_from_then_on(server, ask):
    server.scripts += [
        (422, {"message": {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]}}),
        error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        error(400, "The `reasoning_content` in the thinking mode must be passed back"),
        error(500, "Jinja Exception: System role not supported"),
        *[HELLO] * 2,
    ]
    await ask(AWKWARD["systems"], 9)
    await ask(AWKWARD["systems"], 9)
    last = server.requests[-1]
    assert (len(ask.retries), last["max_completion_tokens"], "stream_options" in last) == (4, 9, False)
    assert [message["role"] for message in last["messages"]] == ["user", "assistant", "user"]


async def test_a_model_that_calls_a_tool_is_shown_no_more_calls(server, ask):
    server.scripts += [[delta(reasoning="Hm."), delta("tool_calls", tool_calls=[{"index": 0}])], HELLO]
    with pytest.raises(TurnFailure, match="called a tool"):
        await ask(AWKWARD["patch"])
    await ask(AWKWARD["patch"])
    assert ["tool_calls" in str(request) for request in server.requests] == [True, False]


async def test_tool_calls_can_be_text_from_the_start(server, connect):
    server.scripts.append(HELLO)
    await connect(tools_as_text=True)(AWKWARD["patch"])
    assert "called the tool apply_patch" in server.requests[0]["messages"][0]["content"]


@pytest.fixture
def openai_account(monkeypatch):
    monkeypatch.delenv("SESSIONGATE_MODEL_KEY", raising=False)
    for name in "API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID":
        monkeypatch.setenv(f"OPENAI_{name}", f"secret-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret\nauthorization: Bearer secret")


async def test_another_server_gets_nothing_of_an_openai_account(server, connect, openai_account):
    server.scripts.append(HELLO)
    await connect()()
    assert "secret" not in str(server.headers)
    for url in server.url, "http://api.openai.com/v1", "https://api.openai.com.test", "https://api.openai.com@a.test":
        assert _model(url, "tiny", None).key is None


@pytest.mark.parametrize("url", ["https://api.openai.com/v1", "https://eu.api.openai.com/v1"])
async def test_openai_gets_the_key_the_organisation_and_the_project(openai_account, monkeypatch, url):
    echo = httpx2.MockTransport(lambda request: httpx2.Response(200, json=dict(request.headers)))
    monkeypatch.setattr(httpx2, "AsyncHTTPTransport", lambda **_: echo)
    async with make_client(_model(url, "tiny", None)) as client:
        headers = await client.get("/echo", cast_to=object)
    sent = [headers[name] for name in ("authorization", "openai-organization", "openai-project")]
    assert sent == ["Bearer secret-API_KEY", "secret-ORG_ID", "secret-PROJECT_ID"]


async def test_only_another_machine_is_reached_through_the_proxy(server, connect, monkeypatch):
    async with StandIn() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("ALL_PROXY", "socks4://unused.test")
        monkeypatch.setenv("NO_PROXY", "near.test")
        server.scripts.append(HELLO)
        proxy.scripts.append(HELLO)
        await connect()()
        await connect("http://far.test/v1")()
    assert [headers["Host"] for headers in proxy.headers] == ["far.test"]
    for host in "localhost", "a.localhost", "127.0.0.2", "[::1]", "0.0.0.0", "a.near.test:8":
        assert proxy_for(f"http://{host}/v1") is None


async def test_a_socks_proxy_is_used(server, connect, monkeypatch):
    asked = []

    async def copy(source, target):
        while data := await source.read(4096):
            target.write(data)
        target.close()

    async def socks(reader, writer):
        await reader.readexactly(3)
        writer.write(b"\5\0")
        asked.append(await reader.readexactly(7 + len("far.test")))
        writer.write(b"\5\0\0\1" + bytes(6))
        upstream = await asyncio.open_connection("127.0.0.1", httpx2.URL(server.url).port)
        await asyncio.gather(copy(reader, upstream[1]), copy(upstream[0], writer))

    async with await asyncio.start_server(socks, "127.0.0.1") as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        server.scripts.append(HELLO)
        ask = connect("http://far.test/v1")
        assert await ask() == [Text("Hello")] and b"far.test" in asked[0]
        await ask.provider.close()


async def test_a_proxy_that_cannot_be_used_fails_the_turn_and_not_the_start(connect, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://me:password@127.0.0.1:1")
    ask = connect("http://far.test/v1")
    with pytest.raises(TurnFailure, match=r"ALL_PROXY is not the URL of an HTTP, HTTPS or SOCKS5 proxy$"):
        await ask()
