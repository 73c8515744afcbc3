"""What compose.yaml describes, as local processes: deploy/nginx.conf in front of two replicas."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import psutil
import pytest

from gateway.remote import Remote
from tests.support import TOKEN, Socket, message, request, serving, stream, until
from tests.users.people import SECRET, check_large_tokens

ROOT = Path(__file__).parents[2]
NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


def configure(folder, port, replicas):
    """The shipped file with only its addresses changed, inside the least that nginx needs around it."""
    site = (ROOT / "deploy/nginx.conf").read_text("utf-8")
    addresses = {f"replica-{n}:8765": one.ready["url"].removeprefix("http://") for n, one in enumerate(replicas, 1)}
    for shipped, local in (addresses | {"listen 8080": f"listen 127.0.0.1:{port}"}).items():
        assert site.count(shipped) == 1
        site = site.replace(shipped, local)
    spools = "".join(f"{kind}_temp_path spool;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    main = "daemon off; master_process off; pid pid; error_log stderr; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {spools}\n{site}}}", "utf-8")


@pytest.fixture
async def proxy(tmp_path, database):
    if not NGINX:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx was not found")
    with ExitStack() as stack:
        flags = ["--database", database, "--token", TOKEN, "--jwt-secret", SECRET]
        replicas = [stack.enter_context(serving(tmp_path / "unused", *flags)) for _ in range(2)]
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        configure(tmp_path, port, replicas)
        nginx = stack.enter_context(subprocess.Popen([NGINX, "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]))
        stack.callback(nginx.terminate)
        await until(lambda: nginx.poll() is not None or psutil.Process(nginx.pid).net_connections("tcp"))
        assert nginx.poll() is None
        url = f"http://127.0.0.1:{port}"
        async with Remote(url, TOKEN) as remote:
            yield url, remote, replicas


async def test_a_browser_is_served_through_the_proxy_and_outlives_a_replica(proxy):
    url, remote, replicas = proxy
    async with aiohttp.ClientSession() as browser:
        for path, status in {"/": 200, "/readyz": 200, "/export": 401, "/metrics": 404}.items():
            async with browser.get(url + path) as response:
                assert response.status == status, path
        await check_large_tokens(url)
        await remote.call("session.create", sessionId="s")
        options = {"origin": url, "protocols": ["sessiongate", f"bearer.{TOKEN}"]}
        # Round robin puts one on each replica.
        sockets = [Socket(await browser.ws_connect(f"{url}/rpc", **options)) for _ in replicas]
        for one in sockets:
            await one.call("session.subscribe", sessionId="s", afterSeq=-1)
        await remote.call("history.append", sessionId="s", messages=[message("first")])
        stored = (await remote.call("session.events", sessionId="s"))["events"]
        assert [(await one.note())["params"]["events"] for one in sockets] == [stored, stored]

        replicas[0].kill()
        replicas[0].wait()
        for n in range(4):
            await remote.call("history.append", sessionId="s", messages=[message(f"m{n}")])
        resumed = Socket(await browser.ws_connect(f"{url}/rpc", **options))
        await resumed.call("session.subscribe", sessionId="s", afterSeq=stored[-1]["seq"])
        later = (await remote.call("session.events", sessionId="s", afterSeq=stored[-1]["seq"]))["events"]
        sent = []
        while len(sent) < 12:
            sent += (await resumed.note())["params"]["events"]
        assert sent == later


async def test_the_largest_call_a_larger_upload_an_export_and_an_import_pass_through(proxy):
    url, remote, _ = proxy
    body = json.dumps(request("session.create", 1, sessionId="s")).encode().ljust(64 * 2**20)

    async def pieces():
        for at in range(0, len(body), 2**20):
            yield body[at : at + 2**20]

    async with remote.http.post(f"{url}/rpc", data=pieces(), headers={"Content-Length": str(len(body))}) as response:
        assert (await response.json())["result"]["session"]["sessionId"] == "s"
    async with remote.http.post(f"{url}/blobs", data=stream([body, b"more"])) as response:
        assert (await response.json())["size"] == len(body) + 4
    said = message("long", "a lighthouse " * 100_000)
    await remote.call("history.append", sessionId="s", messages=[said])
    async with remote.http.get(f"{url}/export", params={"sessionId": "s", "format": "events"}) as response:
        assert response.status == 200
        exported = await response.read()
    await remote.call("session.delete", sessionId="s", purge=True)
    async with remote.http.post(f"{url}/import", data=aiohttp.BytesPayload(exported)) as response:
        assert response.status == 200, await response.text()
    assert (await remote.call("history.page", sessionId="s"))["items"][0]["message"]["content"] == said["content"]
