"""Dates and durations as people type them. Each becomes milliseconds, or a ValueError that says what is accepted."""

import re
from datetime import date, datetime, time, timedelta

from persistence.schema.shapes import now_ms

_SECONDS = {"s": 1, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}  # "m" could be minutes or months.
_DURATION = re.compile(rf"([0-9]{{1,5}}(?:\.[0-9]+)?)([{''.join(_SECONDS)}])")
_DAYS_AGO = {"today": 0, "yesterday": 1}
# By itself, `fromisoformat` would read a long number as a date, and the offset in 2026-03-01+02:00 as a time of day.
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([t ].+)?")


def parse_duration(text: str) -> int:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a duration such as 90d: give up to 5 digits, then s, h, d, w or y")
    return round(float(found[1]) * _SECONDS[found[2]] * 1000)


def parse_date(text: str) -> int:
    """A Unix time. A day stands for its start, a duration for that long ago, and a time with no offset is local."""
    typed = text.strip().lower()
    if _DURATION.fullmatch(typed):
        return now_ms() - parse_duration(typed)
    if typed in _DAYS_AGO:
        day = date.fromtimestamp(now_ms() / 1000) - timedelta(days=_DAYS_AGO[typed])
        return _milliseconds(datetime.combine(day, time.min))
    if not _ISO.fullmatch(typed):
        raise ValueError(
            f"{text!r} is not a date: give one such as 2026-03-01, '2026-03-01 14:30', 2026-03-01T14:30+02:00, "
            "today or yesterday, or a time ago such as 12h, 7d, 2w or 1y"
        )
    try:
        return _milliseconds(datetime.fromisoformat(typed.upper()))
    except (ValueError, OverflowError, OSError) as error:  # A platform's calendar may not reach that far.
        raise ValueError(f"{text!r} is not a date: {error}") from None


def _milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def check_span(after: int | None, before: int | None, dashes: str = "") -> None:
    """Raises ValueError if no time lies between the two. `dashes` goes before their names in the message."""
    if after is not None and before is not None and after >= before:
        raise ValueError(
            f"{dashes}after must be earlier than {dashes}before. A day means its start, and 7d means 7 days ago."
        )
