"""Ways to spoil what was valid: bytes, and JSON values."""

from hypothesis import strategies as st

from persistence.frames import MAGIC


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


NUMBERS = [0, -1, 0.5, 1e308, 2**31, 2**63 - 1, 2**63, 1 - 2**63, -(2**63) - 1, 10**30]
TEXTS = ["", "\0", "\ud800", "../é😀", "x" * 600, "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59"]
ODD = [None, True, *NUMBERS, *TEXTS, [], [None], [{}], {}, {"type": []}, nested(300)]


def variants(value, odd=ODD):
    """The value with one place changed, for every place: replaced by each odd value, left out, or doubled."""
    yield from odd
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            yield from (value | {key: changed} for changed in variants(inner, odd))
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield value[:at] + value[at + 1 :]
            yield value[: at + 1] + value[at:]
            yield from ([*value[:at], changed, *value[at + 1 :]] for changed in variants(inner, odd))


_MARKS = [MAGIC, bytes(9), b"\xff", b"\n", b'"', b"\\ud800", b"1e999", b"9" * 5000, b"[" * 20_000, b'{"a":' * 900]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 9999),
        st.sampled_from([0, 1, 1, 4, 40, 10**6]),
        st.binary(max_size=4) | st.sampled_from(_MARKS),
    ),
    min_size=1,
    max_size=3,
)


def edited(data, edits):
    for place, cut, put in edits:
        at = place * 7919 % (len(data) + 1)  # Hypothesis favours small numbers; this spreads them over the data.
        data = data[:at] + put + data[at + cut :]
    return data
