import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from persistence.names import id_of, name_of
from tests.support import message

AWKWARD = ["a", "A", "%41", "con", "CON", "com1", "nul.txt", ".", "..", "../x", "a/b", "a\\b", "-a", "a ", "a.", "a\n"]
AWKWARD += ["\0", "\u00e9", "e\u0301", "会" * 200, "会" * 199, "x" * 200]


@pytest.mark.parametrize("id", ["a", "0", "chat_1-b", "console"])
def test_a_plain_id_is_its_own_name(id):
    assert name_of(id) == id


@given(st.text(min_size=1, max_size=200) | st.sampled_from(AWKWARD))
def test_a_name_is_safe_and_leads_back_to_itself(id):
    name = name_of(id)
    assert re.fullmatch(r"[a-z0-9%~][a-z0-9%_-]{0,199}", name)
    assert name not in ("con", "com1")
    assert id_of(name) == (name if name.startswith("~") else id)


async def test_awkward_ids_each_keep_a_log_of_their_own(host):
    for number, id in enumerate(AWKWARD):
        await host.new(id, message(str(number)))
    await host.restart()
    assert set(await host.rows()) == set(AWKWARD)
    assert len({file.name.lower() for file in (host.data / "sessions").iterdir()}) == len(AWKWARD)
    for number, id in enumerate(AWKWARD):
        assert await host.ids(id) == [str(number)]
