"""No route forgets a guard, the token is never logged, and no id leads out of the data folder."""

import asyncio
import hmac
from urllib.parse import urlsplit

import aiohttp
import msgspec
from aiohttp import web

from gateway.rpc.table import METHODS
from tests.support import TOKEN, message, request, serving

OPEN = {"/", "/static/{name}", "/client/{name}", "/healthz", "/readyz"}


async def test_every_route_is_guarded(cold, monkeypatch, tally):
    apps, runner = [], web.AppRunner
    monkeypatch.setattr(web, "AppRunner", lambda app, **options: apps.append(app) or runner(app, **options))
    host = await cold.start()
    routes = [(route.method, route.resource.canonical) for route in apps[0].router.routes()]
    assert {("GET", "/rpc"), ("POST", "/import")} < set(routes)
    token = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession() as http:
        for method, path in routes:
            cases = [(token | {"Host": "other.example"}, 403), (token | {"Origin": "http://other.example"}, 403)]
            if path not in OPEN:
                cases += [({}, 401), ({"Authorization": f"Bearer {TOKEN}x"}, 401), ({"Authorization": "Bearer"}, 401)]
            for headers, status in cases:
                async with http.request(method, host.url + path.format(name="x"), headers=headers) as response:
                    assert response.status == status, (method, path, headers)
    tally("routes checked for guards", len(routes))


async def test_the_constant_time_comparison_decides(host, monkeypatch):
    monkeypatch.setattr(hmac, "compare_digest", lambda given, token: False)
    for headers in ({}, {"Sec-WebSocket-Protocol": f"bearer.{TOKEN}"}):
        async with host.remote.http.get(f"{host.url}/rpc", headers=headers) as response:
            assert response.status == 401


async def test_the_token_is_never_logged(tmp_path):
    with (tmp_path / "log").open("wb") as log, serving(tmp_path / "data", stderr=log) as process:
        token, url = process.ready["token"], urlsplit(process.ready["url"])
        start = "GET /rpc HTTP/1.1\r\nHost: localhost\r\n"
        upgrade = f"{start}Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        upgrade += f"Sec-WebSocket-Key: {'A' * 22}==\r\n"
        for text in (
            f"{start}Authorization : Bearer {token}",
            f"{start}Authorization: Bearer {token}\x00",
            f"{start}Authorization: Bearer {token}{'x' * 9000}",
            f"GET /?token={token} x HTTP/1.1",
            f"{upgrade}Sec-WebSocket-Protocol: bearer.{token}",
            f"{upgrade}Sec-WebSocket-Protocol: other,,bearer.{token}, \u00e9",
            f"POST{start[3:]}Authorization: Bearer {token}\r\nTransfer-Encoding: chunked\r\n\r\n{token}",
        ):
            reader, writer = await asyncio.open_connection(url.hostname, url.port)
            writer.write(f"{text}\r\n\r\n".encode())
            assert (await asyncio.wait_for(reader.readline(), 10)).startswith(b"HTTP/")
            writer.close()
    logged = (tmp_path / "log").read_text()
    assert "malformed HTTP" in logged
    assert token not in logged


async def test_no_id_leads_out_of_the_data_folder(cold, tmp_path, tally):
    cold.data = tmp_path / "a" / "b" / "data"
    host = await cold.start()
    decoy = tmp_path / "a" / "b" / "out.jsonl.zstd"
    content = b"".join(host.seed("decoy", [{"type": "user/message", "data": {"message": message("private")}}]))
    host.path("decoy").rename(decoy)
    ids = ["..", "../../out", "../../out.jsonl.zstd", "..\\..\\out", "%2e%2e%2f%2e%2e%2fout", str(decoy)[-200:]]
    for id in ids:
        for exists in (False, True):
            for name, method in sorted(METHODS.items(), reverse=True):
                if exists:
                    await send(host, "session.create", sessionId=id)
                fields = [field.encode_name for field in msgspec.structs.fields(method.params)]
                named = {field: id for field in fields if field.endswith("Id")}
                assert not named or "private" not in await send(host, name, **named)
        await send(host, "session.create", sessionId=id)
        for format in ("events", "json"):
            async with host.remote.http.get(f"{host.url}/export", params={"sessionId": id, "format": format}) as got:
                exported = await got.read()
            assert got.status == 200
            assert "/" not in got.headers["Content-Disposition"]
            await send(host, "session.delete", sessionId=id)
            async with host.remote.http.post(f"{host.url}/import?again=true", data=exported) as put:
                assert put.status == 200
            await send(host, "session.create", sessionId=id)
    await host.stop()
    outside = {path for path in tmp_path.rglob("*") if path.is_file() and host.data not in path.parents}
    assert (outside, decoy.read_bytes()) == ({decoy}, content)
    tally("path-like ids tried on every method", len(ids))


async def send(host, method, **params):
    async with host.remote.http.post(f"{host.url}/rpc", json=request(method, 1, **params)) as response:
        return await response.text()
