"""What the `meta` filter compares: a digest of each key with its value. That works for a value of any size."""

from hashlib import blake2b
from itertools import islice

import msgspec
from msgspec import UNSET

from persistence.schema.events import Event, SessionUpdate, encode
from persistence.schema.shapes import Object
from projections.registry import Unit

# Each digest stays in memory, and is a facet that has to be moved whenever a prompt moves its session in the list.
_MOST_KEYS = 200
_LONGEST_NORMALISED = 16 * 1024  # bytes. Normalising megabytes would hold up the event loop for a second.

Digests = tuple[int, ...]


def digests_of(meta: Object) -> Digests:
    return tuple(map(_digest, islice(meta.items(), _MOST_KEYS)))


def _number(text: str) -> int | float:
    number = float(text)
    return int(number) if number.is_integer() else number


_with_whole_numbers = msgspec.json.Decoder(float_hook=_number).decode


def _digest(entry: tuple[str, object]) -> int:
    """Equal JSON values have one digest: 1.0 is 1, and the order of keys does not count. But true is not 1."""
    text = encode(entry)
    if len(text) <= _LONGEST_NORMALISED:
        text = msgspec.json.encode(_with_whole_numbers(text), order="sorted")
    return int.from_bytes(blake2b(text, digest_size=7).digest())


def _fold(state: Digests, event: Event) -> Digests:
    return state if event.data.meta is UNSET else digests_of(event.data.meta)


META_DIGESTS: Unit[Digests] = Unit("metaDigests", 1, (), _fold, Digests, {SessionUpdate.TYPE}, None)
