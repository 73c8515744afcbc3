"""Users of a test's gateway."""

import jwt

from gateway.remote import Remote
from tests.support import Host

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
