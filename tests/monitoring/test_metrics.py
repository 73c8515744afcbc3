import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import Host, message, request
from tests.users.people import SECRET, token


async def scrape(host):
    async with host.remote.http.get(f"{host.url}/metrics") as response:
        assert (response.status, response.content_type) == (200, "text/plain")
        families = text_string_to_metric_families(await response.text())
    return {
        (sample.name.removeprefix("sessiongate_"), *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.mark.contract
async def test_calls_syncs_and_actors_are_counted(host):
    await host.new("private-id", message("one"))
    await (await host.socket()).call("history.append", sessionId="private-id", messages=[message("two")])
    batch = [request(f"made.up{n}", n) for n in range(3)] + [request("history.page", 4, sessionId="absent")]
    async with host.remote.http.post(f"{host.url}/rpc", json=batch) as response:
        await response.read()
    await host.settle()
    seen = await scrape(host)
    assert {key[1:]: value for key, value in seen.items() if key[0] == "calls_total"} == {
        ("session.create", "ok"): 1,
        ("history.append", "ok"): 2,
        ("history.page", "not_found"): 1,
        ("unknown", "method_not_found"): 3,
    }
    assert seen["call_seconds_count", "history.append"] == seen["call_seconds_bucket", "+Inf", "history.append"] == 2
    assert seen["call_seconds_sum", "history.append"] > 0
    assert (seen["sync_seconds_count",], seen["live_actors",], seen["index_lag_sessions",]) == (3, 1, 0)
    assert seen["sync_seconds_sum",] > 0
    assert "private-id" not in str(seen)


async def test_probes_and_index_lag(cold):
    cold.seed("a")
    cold.seed("b")
    host = await cold.start(catch_up=False)
    await host.rows()
    seen = await scrape(host)
    assert (seen["probes_total",], seen["index_lag_sessions",]) == (2, 2)


async def test_each_gateway_counts_for_itself(host, tmp_path):
    other = await Host(tmp_path / "other").start()
    try:
        await host.new("a")
        assert [(await scrape(one))["sync_seconds_count",] for one in (host, other)] == [1, 0]
    finally:
        await other.stop()


async def test_a_users_token_is_refused(cold):
    host = await cold.start(jwt_secret=SECRET)
    async with host.remote.http.get(f"{host.url}/metrics", headers={"Authorization": f"Bearer {token()}"}) as response:
        assert response.status == 403
        assert "shared token" in await response.text()
    assert (await scrape(host))["live_actors",] == 0
