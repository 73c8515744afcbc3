from gateway.auth.limits import Limits
from tests.support import request
from tests.users.people import SECRET, fetch, sign_in, token


async def refused(user, calls):
    batch = [request("session.list", id) for id in range(calls)]
    async with user.remote.http.post(user.url + "/rpc", json=batch) as response:
        return [reply["error"] for reply in await response.json() if "error" in reply]


async def test_a_batch_counts_by_its_calls_for_its_user_alone(cold):
    await cold.start(jwt_secret=SECRET, user_rate=1)
    errors = await refused(await sign_in(cold, token("ann")), 30)
    assert [error["data"]["kind"] for error in errors] == ["overloaded"] * 20
    assert "--user-rate" in errors[0]["message"]
    assert await refused(await sign_in(cold, token("bob")), 10) == []
    assert await refused(cold, 30) == []


async def test_a_connection_too_many_is_refused(cold):
    await cold.start(jwt_secret=SECRET, user_connections=1)
    ann = await sign_in(cold, token("ann"))
    for user in (ann, cold, cold, await sign_in(cold, token("bob"))):
        await user.socket()
    assert await fetch(ann) == (429, "this user is at the limit of 1 connections (--user-connections)\n")


def test_the_rate_refills_and_idle_users_are_forgotten():
    now = 0
    limits = Limits(1, 2, lambda: now)
    with limits.connection("gone") as quota:
        assert sum(not quota.charge() for _ in range(50)) == 20
        now = 1
        assert sum(not quota.charge() for _ in range(50)) == 2
    with limits.connection("staying"):
        now = 100
        with limits.connection("new"):
            assert limits.users.keys() == {"staying", "new"}
