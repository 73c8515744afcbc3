"""How large one event may be. The writer and `/import` both keep to this, so that every export can be imported."""

from collections.abc import Iterable, Iterator

from persistence.errors import InvalidParams

# This is a request of 64 MiB with room for what the gateway adds to it, or the longest draft with room for escapes.
MAX_EVENT_BYTES = 96 * 2**20
ALWAYS_FITS = 4 * 2**20  # No JSON of this length has too many values.

# Decoding `{},{},...` takes many times the memory of its text. These are rough costs, in bytes, of what each mark adds.
_COSTS = {b"{": 200, b"[": 200, b",": 32, b'"': 25}
_MAX_COST = 512 * 2**20
_SLICE_BYTES = 256 * 1024


def check_size(text: bytes, what: str) -> None:
    """Refuse JSON that is too large to decode. It works in slices, so in a thread it lets the event loop run."""
    if len(text) > MAX_EVENT_BYTES:
        raise InvalidParams(f"{what} is longer than {MAX_EVENT_BYTES >> 20} MiB, which is the most that an event holds")
    if len(text) > ALWAYS_FITS:
        total = 0
        for _, outline in outlined(text[at : at + _SLICE_BYTES] for at in range(0, len(text), _SLICE_BYTES)):
            total += sum(outline.count(mark) * cost for mark, cost in _COSTS.items())
            if total > _MAX_COST:
                raise InvalidParams(f"{what} has more JSON values than an event holds")


def outlined(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each piece of a JSON text, with a copy in which the inside of every string is zeros."""
    in_string = escaped = False
    for piece in filter(None, pieces):
        plain = (b"_" + piece[1:] if escaped else piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        parts = plain.split(b'"')
        strings = slice(0 if in_string else 1, None, 2)
        parts[strings] = map(bytes, map(len, parts[strings]))
        in_string, escaped = in_string ^ (len(parts) % 2 == 0), plain.endswith(b"\\")
        yield piece, b'"'.join(parts)
