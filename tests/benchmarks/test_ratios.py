"""How runs are taken, and how they become a row of the table."""

import pytest

pytest.importorskip("psutil")

from benchmarks.report import Row
from benchmarks.servers import environment
from benchmarks.turns import interleave


def cells(row):
    return [cell.strip() for cell in str(row).split("|")[2:-1]]


def test_the_sides_take_turns_and_an_absent_one_has_no_samples():
    clock = iter(range(100))

    def side():
        return {"at": next(clock)}

    first, absent, second = interleave(3, side, None, side)
    assert (first["at"], absent["at"], second["at"]) == ([0, 2, 4], [], [1, 3, 5])


def test_a_run_of_several_calls_is_their_median():
    times = iter([1, 10, 9, 90, 2, 20, 4, 40, 3, 30, 8, 80])

    def side():
        return {"ms": next(times)}

    assert interleave(2, side, side, calls=3) == [{"ms": [2, 4]}, {"ms": [20, 40]}]


def test_a_row_has_the_median_and_range_of_each_side_and_of_the_ratios_within_a_run():
    row = Row("Work", [1, 2, 4], other=[160, 100, 40], faster=50)
    assert cells(row) == ["2 ms (1 to 4)", "dsh: 100 ms (40 to 160)", "50x as fast (10 to 160)", "at least 50x", "met"]


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        (Row("One lucky run", [1, 1, 1], other=[5, 6, 100], faster=10), "**missed**"),
        (Row("A time in seconds", [1, 1, 1], "s", other=[3, 3, 1], faster=2), "met"),
        (Row("A rate", [90, 80, 10], "/s", other=[100, 100, 100], faster=0.8), "met"),
        (Row("One unlucky run", [1, 2, 9], other=1, within=2), "met"),
        (Row("Its own target", [1, 5, 6], under=5), "**missed**"),
        (Row("No peer", [1, 2, 3], other=[], faster=2), "not compared"),
    ],
)
def test_the_verdict_goes_by_the_median(row, verdict):
    assert cells(row)[-1] == verdict


def test_a_figure_that_does_not_vary_has_no_range():
    assert cells(Row("Disk", 6, "MB", "text", 2))[:3] == ["6 MB", "text: 2 MB", "3x"]


def test_an_earlier_release_is_not_led_to_this_code(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", "here")
    for home in (None, tmp_path):
        assert environment(home)["PYTHONPATH"] == "here"
        assert "PYTHONPATH" not in environment(home, tmp_path / "sessiongate")
