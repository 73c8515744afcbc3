"""The time zone that says where a caller's days begin."""

import re
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from persistence.errors import InvalidParams

_OFFSET = re.compile("[+-][0-9]{2}:(00|15|30|45)")


def zone_named(name: str) -> tzinfo | None:
    try:
        return datetime.strptime(name, "%z").tzinfo if _OFFSET.fullmatch(name) else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        cause = f"{name!r} is no time zone; give a name such as Europe/Paris, or an offset such as +05:30"
        raise InvalidParams(f"{cause} - at `$.timeZone`") from None
