import time
from datetime import UTC, datetime

import pytest

from gateway.dates import parse_date, parse_duration
from tests.support import set_clock


def utc(text):
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)


@pytest.fixture
def in_new_york(monkeypatch):
    """It is 21:30 on 9 March there, the day after the clocks went forward, and already 10 March in UTC."""
    if not hasattr(time, "tzset"):
        pytest.skip("the time zone cannot be set here")
    set_clock(monkeypatch, lambda: utc("2026-03-10 01:30"))
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026-03-01", "2026-03-01 05:00"),
        ("2026-07-01", "2026-07-01 04:00"),
        ("2026-03-01 14:30", "2026-03-01 19:30"),
        ("2026-03-01T14:30:15.250+02:00", "2026-03-01 12:30:15.250"),
        ("2026-03-01T14:30Z", "2026-03-01 14:30"),
        ("today", "2026-03-09 04:00"),
        (" Yesterday", "2026-03-08 05:00"),
        ("12h", "2026-03-09 13:30"),
        ("7d", "2026-03-03 01:30"),
        ("2w", "2026-02-24 01:30"),
    ],
)
def test_a_date_is_read_in_local_time(in_new_york, typed, meant):
    assert parse_date(typed) == utc(meant)


@pytest.mark.parametrize(
    "typed", ["", "soon", "3m", "-7d", "03/01/2026", "1772032320000", "2026-02-30", "2026-03-01+02:00", "0001-01-01"]
)
def test_what_is_no_date_is_refused_by_name(typed):
    with pytest.raises(ValueError, match="is not a date") as refusal:
        parse_date(typed)
    assert repr(typed) in str(refusal.value)


def test_a_duration_is_never_a_date():
    assert parse_duration("1.5h") == 90 * 60_000
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration("2026-03-01")
