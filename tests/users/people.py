"""Users of a test's gateway."""

import aiohttp
import jwt

from gateway.remote import Remote
from tests.support import Host, Socket

SECRET = "a secret for tests, and long enough"


def token(sub="ann", key=SECRET, algorithm="HS256", kid=None, **claims):
    return jwt.encode({"sub": sub, **claims}, key, algorithm, {"kid": kid} if kid else None)


async def sign_in(host, bearer):
    """The same gateway, as the bearer of a token sees it."""
    user = Host(host.data, host.database)
    user.gateway, user.url, user._stack = host.gateway, host.url, host._stack
    user.remote = await host._stack.enter_async_context(Remote(host.url, bearer))
    user.bearer = bearer
    return user


async def fetch(user, path="/export?sessionId=s"):
    async with user.remote.http.get(user.url + path) as response:
        return response.status, await response.text()


async def check_large_tokens(url):
    large, too_large = (token(groups=[f"{n:036}" for n in range(count)]) for count in (1300, 2600))
    assert 2**16 < len(large) < 2**17 < len(too_large)
    async with Remote(url, large) as remote, aiohttp.ClientSession() as browser:
        await remote.call("session.create", sessionId="mine")
        async with browser.ws_connect(f"{url}/rpc", protocols=["sessiongate", f"bearer.{large}"]) as link:
            assert [row["sessionId"] for row in (await Socket(link).call("session.list"))["items"]] == ["mine"]
        for header, scheme in [("Authorization", "Bearer "), ("Sec-WebSocket-Protocol", "sessiongate, bearer.")]:
            async with browser.get(f"{url}/rpc", headers={header: scheme + too_large}) as response:
                assert (response.status, "128 KiB" in await response.text()) == (431, True)
