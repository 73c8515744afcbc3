import pytest

from tests.cli.running import run, run_json
from tests.usage.test_totals import reply, utc


async def test_the_table_says_what_is_unknown_and_days_are_local(host):
    evening, time = utc("2026-01-10 18:45"), utc("2026-01-12 12:00")
    await host.new("s", reply("a", 100_000, 2000, time=evening), reply("b", model="\x1b[2Jmine", time=evening))
    await host.new("t", reply("c", model="\x1b[2Jmine", time=time), title="Soup")
    await host.stop()

    done = await run(host.data, "usage", "--by", "session")
    assert done.out.splitlines() == [
        "REPLIES    INPUT  CACHE READ  CACHE WRITE  OUTPUT             COST  SESSION",
        "      2  100,100           0            0   2,010  $0.33 + unknown  s  (untitled)",
        "      1      100           0            0      10          unknown  t  Soup",
        "      3  100,200           0            0   2,020  $0.33 + unknown  Total",
    ]
    assert "2 of the replies is unknown" in done.err and "\ufffd[2Jmine" in done.err

    pytest.importorskip("pty")  # Windows does not take its zone from TZ.
    report = await run_json(host.data, "usage", "--before", "2026-01-12", TZ="IST-5:30")
    assert [(item["key"], item["replies"], item["cost"]) for item in report["items"]] == [("2026-01-11", 2, None)]
