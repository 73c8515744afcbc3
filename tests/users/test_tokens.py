import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from gateway.auth import keys
from gateway.remote import Remote
from tests.support import serving
from tests.users.people import SECRET, check_large_tokens, fetch, sign_in, token


async def status(host, bearer):
    """404 means that the token was let in."""
    return (await fetch(await sign_in(host, bearer)))[0]


async def test_only_a_sound_token_is_let_in(cold):
    await cold.start(jwt_secret=SECRET, jwt_issuer="us", jwt_audience="chat")
    good = {"iss": "us", "aud": "chat"}
    assert await status(cold, token(**good)) == 404
    for fault in [
        *({"sub": sub} for sub in ("", 7, None, "\ud800")),
        *({"exp": exp} for exp in (1, "soon", [], float("inf"))),
        {"iss": "them"},
        {"aud": "mail"},
        {"key": SECRET[::-1]},
        {"key": None, "algorithm": "none"},
    ]:
        assert await status(cold, token(**good | fault)) == 401, fault
    assert await status(cold, "not.a.token") == 401


async def test_a_providers_clock_may_be_a_minute_ahead_but_expiry_is_exact(cold):
    await cold.start(jwt_secret=SECRET)
    now = int(time.time())
    assert await status(cold, token(nbf=now + 50, iat=now + 50)) == 404
    assert await status(cold, token(nbf=now + 600)) == 401
    assert await status(cold, token(exp=now - 1)) == 401


async def test_a_token_with_many_groups_works_in_a_header_and_in_a_subprotocol(cold):
    await cold.start(jwt_secret=SECRET)
    await check_large_tokens(cold.url)


async def test_an_expired_token_ends_its_socket(cold):
    await cold.start(jwt_secret=SECRET)
    user = await sign_in(cold, token(exp=int(time.time()) + 3))
    closing = await (await user.socket()).link.receive(timeout=30)
    assert (closing.data, closing.extra) == (1008, "the token has expired")
    assert await fetch(user) == (401, "the token has expired\n")


async def test_published_keys_are_cached_rotated_and_outlive_an_outage(cold, monkeypatch):
    private = {kid: ec.generate_private_key(ec.SECP256R1()) for kid in ("old", "new", "other")}
    published, fetches = ["old"], []

    async def jwks(request):
        fetches.append(request)
        found = [ECAlgorithm.to_jwk(private[kid].public_key(), as_dict=True) | {"kid": kid} for kid in published]
        return web.json_response({"keys": [{"kty": "unknown"}, *found]})

    async def signed(kid):
        return await status(cold, token(key=private[kid], algorithm="ES256", kid=kid))

    app = web.Application()
    app.router.add_get("/", jwks)
    async with Server(app) as provider:
        await cold.start(jwks_url=str(provider.make_url("/")))
        assert [await signed(kid) for kid in ("old", "old", "new", "other")] == [404, 404, 401, 401]
        assert await status(cold, token(kid="old")) == 401
        assert len(fetches) == 1
        published.append("new")
        monkeypatch.setattr(keys, "_RETRY_SECONDS", 0)
        assert await signed("new") == 404
    monkeypatch.setattr(keys, "_KEEP_SECONDS", 0)
    assert [await signed("new"), await signed("other")] == [404, 503]


@pytest.mark.parametrize("user", ["ann", "nul\0 ünï"])
async def test_a_database_with_users_needs_no_shared_token(tmp_path, database, user):
    with serving(tmp_path / "data", "--database", database, "--jwt-secret", SECRET) as process:
        for bearer in (token(user), process.ready["token"]):
            async with Remote(process.ready["url"], bearer) as remote:
                await remote.call("session.create")
                assert len((await remote.call("session.list"))["items"]) == 1
    assert not (tmp_path / "data").exists()
