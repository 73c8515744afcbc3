import asyncio
import sys

import pytest

from gateway.remote import Remote
from tests.postgres.cluster import running_cluster
from tests.support import Host, message, serving

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")


async def status(remote, url):
    async with remote.http.get(url) as response:
        return response.status


async def until_readyz(remote, url, wanted):
    async with asyncio.timeout(30):
        while await status(remote, f"{url}/readyz") != wanted:
            await asyncio.sleep(0.02)


async def test_readyz_follows_the_database(tmp_path):
    with running_cluster() as cluster:
        host = await Host(tmp_path, cluster.new_database()).start()
        try:
            await host.new("a", message("one"))
            assert await status(host.remote, f"{host.url}/readyz") == 200
            await asyncio.to_thread(cluster.stop)
            try:
                down = [await status(host.remote, f"{host.url}/{path}") for path in ("readyz", "healthz", "metrics")]
            finally:
                await asyncio.to_thread(cluster.start)
            assert down == [503, 200, 200]
            await until_readyz(host.remote, host.url, 200)
            assert await host.ids("a") == ["one"]
        finally:
            await host.stop()


@needs_signals
async def test_calls_are_served_while_draining_and_a_second_signal_ends_it(cold):
    with serving(cold.data, "--drain-seconds", "600") as process:
        url = process.ready["url"]
        async with Remote(url, process.ready["token"]) as remote:
            assert await status(remote, f"{url}/readyz") == 200
            process.terminate()
            await until_readyz(remote, url, 503)
        async with Remote(url, process.ready["token"]) as remote:
            await remote.call("session.create", sessionId="a")
            await remote.call("history.append", sessionId="a", messages=[message("late")])
        process.terminate()
        assert process.wait(30) == 0
    assert await (await cold.start()).ids("a") == ["late"]


@needs_signals
def test_draining_ends_by_itself(tmp_path):
    with serving(tmp_path, "--drain-seconds", "0.2") as process:
        process.terminate()
        assert process.wait(30) == 0
