"""How large one event may be. The writer and `/import` both keep to this, so that every export can be imported."""

from itertools import accumulate

from persistence.errors import InvalidParams
from persistence.schema.limits import MAX_WEIGHT, weigh_in_steps

# This is a request of 64 MiB with room for what the gateway adds to it, or the longest draft with room for escapes.
MAX_EVENT_BYTES = 96 * 2**20
ALWAYS_FITS = 4 * 2**20  # No JSON of this length has too many values.


def check_size(text: bytes, what: str) -> None:
    """Refuse JSON that is too large to decode. It works in slices, so in a thread it lets the event loop run."""
    if len(text) > MAX_EVENT_BYTES:
        raise InvalidParams(f"{what} is longer than {MAX_EVENT_BYTES >> 20} MiB, which is the most that an event holds")
    if len(text) > ALWAYS_FITS and any(weight > MAX_WEIGHT for weight in accumulate(weigh_in_steps(text))):
        raise InvalidParams(f"{what} has more JSON values than an event holds")
