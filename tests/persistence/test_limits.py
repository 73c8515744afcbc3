import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from persistence.errors import InvalidParams
from persistence.schema import limits

TEXT = st.text('a\\",:{[', max_size=6)
VALUES = st.recursive(TEXT | st.integers(), st.lists)


def test_a_long_key_is_not_copied_for_each_of_its_items():
    request = {"params": {"k" * 9 * 2**20: [*range(4000), 2**64]}}
    text = json.dumps(request).encode()
    tracemalloc.start()
    try:
        with pytest.raises(InvalidParams, match=r"64 bits - at `\$\.kkk"):
            limits.check_values(request, text)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def weight(value):
    if isinstance(value, list):
        return 4 + max(len(value) - 1, 0) + sum(map(weight, value))
    return int(isinstance(value, str))


@given(VALUES, st.integers(1, 9))
def test_what_is_inside_strings_weighs_nothing_wherever_the_slices_end(value, step):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "_BYTES_A_STEP", step)
        assert sum(limits.weigh_in_steps(json.dumps(value).encode())) == weight(value)


def test_the_largest_request_of_short_messages_is_within_the_limits():
    messages = [{"id": f"m{n}", "role": "user", "content": [{"type": "text", "text": "w" * 70}]} for n in range(5000)]
    text = json.dumps(messages, separators=(",", ":")).encode()
    scale = limits.MAX_REQUEST_BYTES / len(text)
    assert sum(limits.weigh_in_steps(text)) * scale < limits.MAX_WEIGHT
    assert len(messages) * scale < limits.MAX_ITEMS
