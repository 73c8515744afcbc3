"""The ways in which a database is reached: URLs as providers print them, TLS, PgBouncer, and a shared pool."""

import asyncio
import os
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import pytest

from benchmarks.cluster import USER, free_port
from persistence.errors import StorageError
from tests.migration.test_migrate import run as migrate
from tests.postgres.cluster import running_cluster
from tests.postgres.test_failures import connected, eventually
from tests.support import message, until
from tests.users.people import SECRET, sign_in, token

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
PRINTED = (
    "sslmode=require&channel_binding=require&connect_timeout=10&keepalives=1&keepalives_idle=30&keepalives_interval=5"
    "&keepalives_count=3&tcp_user_timeout=9000&gssencmode=disable&target_session_attrs=read-write&sslsni=1"
    "&application_name=chat&options=-c%20work_mem%3D7MB%20-c%20search_path%3Dpublic&lock_timeout=9s"
    "&client_encoding=UTF8&supa=base-pooler.x&connection_limit=1"
)


@pytest.fixture(scope="module")
def with_tls():
    """A server whose certificate is self-signed, for 127.0.0.1."""
    with running_cluster() as cluster:
        make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt -subj /CN=test -addext"
        command = [*make.split(), "subjectAltName=IP:127.0.0.1"]
        subprocess.run(command, cwd=cluster.data, user=USER, check=True, capture_output=True)
        (cluster.data / "postgresql.auto.conf").write_text("ssl = on\n", "utf-8")
        cluster.stop()
        cluster.start()
        yield cluster


async def test_a_providers_url_is_accepted_and_what_is_not_enforced_is_said(with_tls, start, cold, caplog):
    url = f"{with_tls.new_database()}?{PRINTED}".replace("postgresql:", "postgres:")
    await (await cold.start()).new("s", message("a"))
    assert (await migrate(cold.data, url)).exit_code == 0
    host = await start(url)
    assert await host.ids("s") == ["a"]
    wanted = {"application_name": "chat", "work_mem": "7MB", "lock_timeout": "9s", "search_path": "sessiongate"}
    assert {name: await host.gateway.store.db.value(f"SHOW {name}") for name in wanted} == wanted
    assert "channel_binding=require is not enforced" in caplog.text


async def test_the_systems_roots_are_used_to_check_the_server(with_tls, start, monkeypatch):
    url = f"{with_tls.new_database()}?sslrootcert=system"
    with pytest.raises(StorageError, match="certificate verify failed"):
        await start(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(with_tls.data / "server.crt"))
    await start(url)
    with pytest.raises(StorageError, match="mismatch"):
        await start(url.replace("127.0.0.1", "localhost"))


async def test_a_demand_that_cannot_be_met_is_refused_by_name(database, start):
    for query, cause in {
        "gssencmode=require": "`gssencmode` cannot be honoured",
        "require_auth=scram-sha-256": "`require_auth` cannot be honoured",
        "sslrootcert=system&sslmode=require": "needs sslmode=verify-full",
        "channel_binding=require": "rejected SSL",
        "ssl=true": "rejected SSL",
        "sslmode=sometimes": "`sslmode`",
        "connect_timeout=soon": "malformed",
        "no_such_thing=1": "no_such_thing",
    }.items():
        with pytest.raises(StorageError, match=cause):
            await start(f"{database}?{query}")


async def test_hosts_may_be_listed_as_parameters(database, start):
    parts = urlsplit(database)
    ports = f"{free_port()},{parts.port}"
    await (await start(f"postgresql://{parts.path}?user=postgres&host=127.0.0.1,127.0.0.1&port={ports}")).new("s")


@pytest.fixture
def pgbouncer(tmp_path, database):
    """Starts PgBouncer with its defaults, but for the given lines and for where it listens."""
    if not PGBOUNCER:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pgbouncer was not found")

    @contextmanager
    def running(*lines):
        port, server = free_port(), urlsplit(database).port
        ours = ["listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =", "auth_type = any", *lines]
        text = "\n".join(["[databases]", f"* = host=127.0.0.1 port={server} user=postgres", "[pgbouncer]", *ours])
        (tmp_path / "pgbouncer.ini").write_text(text, "utf-8")
        as_user = ["--user", USER] if USER else []
        with subprocess.Popen([PGBOUNCER, "--quiet", *as_user, tmp_path / "pgbouncer.ini"]) as process:
            try:
                process.url = database.replace(f":{server}/", f":{port}/")
                yield process
            finally:
                process.kill()

    return running


async def listening(process):
    await until(lambda: psutil.Process(process.pid).net_connections("tcp"))
    return process.url


async def test_replicas_work_through_pgbouncer_though_they_want_more_connections_than_it_has(pgbouncer, start):
    with pgbouncer() as process:
        one, other = [await start(await listening(process)) for _ in range(2)]
        for round in range(2):  # The second round gets the server's connections that the first has used.
            socket = await other.socket()
            await socket.call("session.subscribe", sessionId=await one.new(f"s{round}"), afterSeq=-1)
            for host in (one, other):
                await asyncio.gather(*(host.new(f"{round}{host.url}{n}", message("a", "walrus")) for n in range(30)))
            await one.call("history.append", sessionId=f"s{round}", messages=[message("b")])
            assert (await socket.note())["params"]["events"] == await one.events(f"s{round}")
            assert len(await other.search("walrus", limit=200)) == 60 * (round + 1)
            await one.restart()
        await one.stop()
        await other.stop()


async def test_a_pooler_in_transaction_mode_is_refused(pgbouncer, start):
    with pgbouncer("pool_mode = transaction") as process, pytest.raises(StorageError, match="transaction mode"):
        await start(await listening(process))


async def test_one_users_long_statements_leave_connections_for_another(database, start):
    host = await start(database, jwt_secret=SECRET)
    heavy, light = [await sign_in(host, token(name)) for name in ("heavy", "light")]
    sessions = [await heavy.new(f"s{n}", message("a")) for n in range(40)]
    async with connected(database) as db, db.transaction(), connected(database) as observer:
        await db.execute("SELECT FROM sessions FOR UPDATE")  # Each of the writes now lasts until the block ends.
        calls = asyncio.gather(
            *(heavy.call("history.replace", sessionId=id, messages=[message("b")]) for id in sessions[:20]),
            *(heavy.call("session.delete", sessionId=id, purge=True) for id in sessions[20:]),
        )
        await eventually(lambda: observer.fetchval("SELECT count(*) >= 12 FROM pg_locks WHERE NOT granted"))
        async with asyncio.timeout(20):
            assert await light.ids(await light.new("s", message("mine"))) == ["mine"]
    await calls


async def test_one_users_reads_count_towards_their_share(database, start):
    host = await start(database, jwt_secret=SECRET)
    heavy, light = [await sign_in(host, token(name)) for name in ("heavy", "light")]
    sessions = [await heavy.new(f"s{n}", message("a")) for n in range(11)]
    async with connected(database) as db, db.transaction(), connected(database) as observer:
        await db.execute("LOCK TABLE messages")
        calls = asyncio.gather(
            *(heavy.call("history.replace", sessionId=id, messages=[]) for id in sessions),
            *(read for id in sessions for read in (heavy.page(id), heavy.search("a"))),
        )
        await eventually(lambda: observer.fetchval("SELECT count(*) >= 12 FROM pg_locks WHERE NOT granted"))
        await asyncio.sleep(0.2)
        assert await observer.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted") == 12
        assert await asyncio.wait_for(light.rows(), 20) == {}
    await calls
