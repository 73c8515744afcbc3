"""Takes a value of the expected kind out of JSON, which may hold anything in its place."""

from gateway.formats.json_lines import Json, time_of


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def milliseconds(value: object) -> int | None:
    return value if type(value) is int and 0 < value < 2**53 else None


def iso_time(value: object) -> int | None:
    """A time in ISO 8601, in milliseconds."""
    return time_of({"timestamp": value})
