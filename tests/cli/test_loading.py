"""Most of a short command's time goes on importing, so each must load only what it uses."""

import pytest

from tests.cli.running import on_terminal, run
from tests.support import message

# None of these is of use in reading a folder whose cache is up to date.
NEVER = {
    "aiohttp",
    "gateway.rpc.usage_methods",
    "gateway.runners.runner",
    "gateway.sessions.redaction.run",
    "gateway.transport",
    "importlib.metadata",
    "prometheus_client",
    "rich.console",
}
SERVER = {"gateway.core", "gateway.rpc", "gateway.sessions", "projections.index", "sqlite3"}
READS = pytest.mark.parametrize("arguments", [["list"], ["search", "oslo"], ["show", "trip"]], ids=" ".join)


async def imported_by(data, *arguments):
    """The modules of the command and of any process that it starts, and what it printed."""
    done = await run(data, *arguments, PYTHONPROFILEIMPORTTIME="1")
    modules = [line.rpartition("|")[2].strip() for line in done.err.splitlines() if line.startswith("import time:")]
    assert "click" in modules
    return set(modules), done.out


@pytest.fixture
async def trip(host):
    await host.new("trip", message("a", "Plan a trip to Oslo"))
    await host.settle()
    return host


@READS
async def test_a_read_through_a_running_gateway_loads_no_server(trip, arguments):
    modules, printed = await imported_by(trip.data, *arguments)
    assert "Oslo" in printed
    assert not modules & (NEVER | SERVER)


@READS
async def test_a_read_of_an_indexed_folder_loads_no_transport_and_starts_no_worker(trip, arguments):
    await trip.stop()
    modules, printed = await imported_by(trip.data, *arguments)
    assert "Oslo" in printed and modules >= SERVER
    assert not modules & {*NEVER, "projections.sqlite.worker"}


async def test_a_terminal_loads_no_progress_bar_when_there_is_nothing_to_wait_for(trip, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    seen = await on_terminal(trip.data, "search", "oslo")
    assert "rich.console" in seen and "rich.progress" not in seen


async def test_importing_loads_no_server_until_there_is_something_to_store(tmp_path):
    modules, _ = await imported_by(tmp_path, "import", "--help")
    assert not modules & {*NEVER, "gateway.core"}
