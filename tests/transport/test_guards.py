import aiohttp
import pytest

from tests.support import TOKEN, request

BEARER = {"Authorization": f"Bearer {TOKEN}"}
APP = "https://app.example"


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


async def test_token_host_and_origin(cold, http):
    host = await cold.start(allow_origin=(APP + "/",), allow_host=("Gateway.Test",))
    expected = [
        ({}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        ({"Authorization": f"Basic {TOKEN}"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        (BEARER, 200),
        (BEARER | {"Origin": host.url}, 200),
        (BEARER | {"Origin": APP}, 200),
        (BEARER | {"Origin": APP + ".evil.example"}, 403),
        (BEARER | {"Origin": "null"}, 403),
        (BEARER | {"Origin": "http://127.0.0.1:1"}, 403),
        (BEARER | {"Host": "localhost:9"}, 200),
        (BEARER | {"Host": "[::1]:9"}, 200),
        (BEARER | {"Host": "gateway.test"}, 200),
        (BEARER | {"Host": "localhost.evil.example"}, 403),
        (BEARER | {"Host": "evil.example@localhost"}, 403),
    ]
    for headers, status in expected:
        async with http.post(f"{host.url}/rpc", json=request("session.list", 1), headers=headers) as response:
            assert response.status == status, headers


async def test_cors_is_granted_to_allowed_origins_only(cold, http):
    host = await cold.start(allow_origin=(APP,))
    async with http.options(f"{host.url}/rpc", headers={"Origin": APP}) as response:
        assert response.status == 204
        assert response.headers["Access-Control-Allow-Origin"] == APP
        assert "Authorization" in response.headers["Access-Control-Allow-Headers"]
    async with http.post(f"{host.url}/rpc", headers={"Origin": APP}) as response:
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (401, APP)
    async with http.options(f"{host.url}/rpc", headers={"Origin": "https://other.example"}) as response:
        assert response.status == 403 and "Access-Control-Allow-Origin" not in response.headers


async def test_a_browser_sends_its_token_as_a_subprotocol(host, http):
    async with http.ws_connect(f"{host.url}/rpc", protocols=["sessiongate", f"bearer.{TOKEN}"]) as link:
        assert link.protocol == "sessiongate"
        await link.send_json(request("gateway.status", 1))
        assert (await link.receive_json())["result"]["sessions"] == 0
    with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
        await http.ws_connect(f"{host.url}/rpc", protocols=["sessiongate", "bearer.wrong"])


async def test_a_token_that_a_subprotocol_cannot_hold_is_sent_in_base64url(cold, http):
    host = await cold.start(token="abc/def+ghi==")
    encoded = "bearer-base64url.YWJjL2RlZitnaGk9PQ"
    async with http.ws_connect(f"{host.url}/rpc", protocols=["sessiongate", encoded]) as link:
        assert link.protocol == "sessiongate"
    for wrong in (encoded[:-3], "bearer-base64url.", "bearer-base64url.A", "bearer-base64url._w", "bearer-base64url.é"):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            await http.ws_connect(f"{host.url}/rpc", protocols=["sessiongate", wrong])


async def test_health_needs_no_token(host, http):
    for route in ("healthz", "readyz"):
        async with http.get(f"{host.url}/{route}") as response:
            assert response.status == 200


async def test_a_large_token_fits_and_a_larger_one_is_refused_unquoted(cold, http, caplog):
    token = "secret" * 20_000
    host = await cold.start(token=token)
    async with http.ws_connect(f"{host.url}/rpc", protocols=["sessiongate", f"bearer.{token}"]) as link:
        assert link.protocol == "sessiongate"
    async with http.get(f"{host.url}/metrics", headers={"Authorization": f"Bearer {token}"}) as response:
        assert response.status == 200
    for header, scheme in [("Authorization", "Bearer "), ("Sec-WebSocket-Protocol", "bearer.")]:
        async with http.get(f"{host.url}/rpc", headers={header: scheme + "secret" * 22_000}) as response:
            refusal = await response.text()
        assert response.status == 431 and "over 128 KiB" in refusal
        assert "secret" not in refusal + caplog.text
