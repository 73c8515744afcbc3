import asyncio
import time
from contextlib import aclosing

import pytest

import sessiongate_client as sg
from sessiongate_client import _tokens
from tests.client.gateways import texts
from tests.support import TOKEN, stream
from tests.users.people import SECRET, sign_in, token


@pytest.fixture
async def host(cold):
    return await cold.start(jwt_secret=SECRET)


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(_tokens, "_PAUSES", (0, 0, 0))


class Provider:
    """Gives tokens that last for one or two seconds."""

    def __init__(self):
        self.asked = self.expires = 0

    def token(self):
        self.asked, self.expires = self.asked + 1, int(time.time()) + 2
        return token(exp=self.expires)

    async def expire(self):
        await asyncio.sleep(self.expires - time.time() + 0.01)


async def test_a_turn_outlasts_its_tokens_and_still_hears_of_stop(host):
    provider, words = Provider(), []
    async with sg.Client(host.url, provider.token) as client:
        await client.session_create("s")
        async with client.turn("s", "Count") as turn:
            while provider.asked < 3:
                words.append(f"{len(words)} ")
                await turn.chunk(words[-1])
        assert turn.status == "completed"
        async with client.turn("s", "Wait") as turn:
            await provider.expire()
            await (await sign_in(host, token())).call("session.stop", sessionId="s")
            await turn.stopped.wait()
        assert turn.status == "cancelled"
        assert await texts(client) == ["Count", "".join(words), "Wait"]


async def test_a_subscription_has_no_gap_or_repeat_at_an_expiry(host):
    provider, writer = Provider(), await sign_in(host, token())
    await writer.new("s")
    async with sg.Client(host.url, provider.token) as client, aclosing(client.subscribe("s")) as events:
        seq = 0
        while provider.asked < 2:
            await writer.call("session.update", sessionId="s", title=str(seq))
            assert (await anext(events))["data"] == {"title": str(seq)}
            seq += 1


@pytest.mark.parametrize("first", ["write", "upload", "stream", "download", "many"])
async def test_any_request_renews_a_token_once(host, first):
    large, given = bytes(8 * 2**20), [token(exp=1), token()]
    async with sg.Client(host.url, token()) as other:
        await other.session_create("s")
        link = await other.upload(b"timetable")

    async def fresh():
        return given.pop(0)

    async with sg.Client(host.url, fresh) as client:
        if first == "write":  # This one has no opId.
            assert (await client.session_update("s", meta={"a": "x" * len(large)}))["session"]["meta"]
        elif first == "upload":
            assert await client.upload(large)
        elif first == "stream":  # It cannot be sent twice, so it does not start with a token that may be old.
            given[0] = token()
            await client.gateway_status()
            assert await client.upload(stream([b"time", b"table"])) == link
        elif first == "download":
            assert [piece async for piece in client.download(link)] == [b"timetable"]
        else:
            await asyncio.gather(*(client.session_peek("s") for _ in range(20)))
    assert not given


async def test_a_provider_may_fail_or_lag_for_a_moment(host, no_pauses):
    answers = [OSError("down"), token(exp=1), token(exp=1), OSError("down"), token()]

    def fresh():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    async with sg.Client(host.url, fresh) as client:
        assert (await client.session_create("s"))["session"]["sessionId"] == "s"


@pytest.mark.parametrize(
    ("fresh", "error", "cause"),
    [
        (lambda: token(exp=1), sg.Unauthorized, "has expired"),
        (lambda: "wrong", sg.Unauthorized, "refused the token"),
        (lambda: None, sg.Unauthorized, "must return a string"),
        (lambda: 1 / 0, sg.Unreachable, "token function failed: ZeroDivisionError"),
    ],
)
async def test_a_function_that_gives_no_good_token_is_an_error(host, no_pauses, fresh, error, cause):
    async with sg.Client(host.url, fresh, retry_for=0) as client:
        with pytest.raises(error, match=cause):
            await client.gateway_status()


async def test_a_write_does_not_overtake_one_whose_token_was_refused(host, no_pauses):
    given = [token(exp=1)] * 4 + [token()]
    async with sg.Client(host.url, lambda: given.pop(0)) as client:
        writes = [client.session_create("s"), client.session_update("s", title="second")]
        assert [type(one) for one in await asyncio.gather(*writes, return_exceptions=True)] == [sg.Unauthorized] * 2


async def test_a_scope_that_is_too_low_is_forbidden(host):
    async with sg.Client(host.url, token(scope="sessions:read")) as client:
        for attempt in (client.session_create("s"), client.upload(b"a"), client.as_owner("bob").session_list()):
            with pytest.raises(sg.Forbidden):
                await attempt


async def test_the_shared_token_answers_for_each_owner(host):
    owners = ["ann", "a/b?c&d=e +%41#..", None]
    async with sg.Client(host.url, TOKEN) as client:
        for owner in owners:
            async with client.as_owner(owner) as theirs:
                await theirs.session_create("s")
                async with theirs.turn("s", str(owner)) as turn:
                    await turn.chunk(await theirs.upload(str(owner).encode()))
    for owner in owners:
        async with sg.Client(host.url, token(owner) if owner else TOKEN) as client:
            prompt, link = await texts(client)
            assert (prompt, [piece async for piece in client.download(link)]) == (str(owner), [str(owner).encode()])
