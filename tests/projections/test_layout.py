import json
from random import Random

import pytest

from persistence.errors import SessionError
from projections.packing import key_of, pack, unpack
from projections.search.patterns import Words
from projections.search.snippets import snippet
from projections.sqlite.layout import is_corruption
from tests.support import event, message

UUID = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d"


async def test_ids_that_are_or_resemble_uuids_stay_as_written(host):
    ids = [UUID, UUID.upper(), UUID.replace("-", ""), UUID + "0", "12"]
    await host.new("s", *(message(id, "walrus") for id in ids))
    await host.call("history.upsert", sessionId="s", message=message(UUID, "orca"))
    await host.restart()
    assert await host.ids("s") == ids
    assert [item["version"] for item in await host.history("s")] == [2, 1, 1, 1, 1]
    assert (await host.search("orca"), await host.search("walrus")) == ([UUID], ids[:0:-1])
    assert len((await host.call("history.window", sessionId="s", messageId=UUID))["items"]) == len(ids)
    with pytest.raises(SessionError, match=UUID):
        await host.call("history.append", sessionId="s", messages=[message(UUID)])
    await host.call(
        "session.append", sessionId="s", events=[event("context/replace", messages=[message(UUID, "seal")])]
    )
    assert (await host.call("history.context", sessionId="s"))["messages"] == [message(UUID, "seal")]


def test_damage_to_a_body_or_its_key_never_gives_other_text():
    text = b'{"id":"%b","role":"user","content":[{"type":"text","text":"%b"}]}' % (UUID.encode(), b"ab c" * 40)
    key = key_of(UUID)
    body = pack(text, key)
    assert unpack(body, key) == text
    spoilt = [(body, bytes(16)), (body, UUID), *((body[:at], key) for at in range(len(body)))]
    spoilt += [(body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :], key) for at in range(len(body))]
    for row in spoilt:
        try:
            found = unpack(*row)
        except Exception as error:
            assert is_corruption(error)
        else:
            assert found == text


def test_snippets_of_ascii_text_agree_with_those_of_any_other():
    rng, words = Random(1), ["a", "ab", "Ab", "b1", "hay", "hay", "straw" * 9]
    for _ in range(300):
        text = "".join(rng.choice(words) + rng.choice(" _-\n.") for _ in range(rng.randrange(80))) + " " * 300
        pattern = Words([(word,) for word in rng.sample(["a", "ab", "b1", "é", "none"], 2)], prefix=rng.random() < 0.5)
        assert snippet([("reply", text + ".")], pattern) == snippet([("reply", text + "—")], pattern)


def test_a_message_that_postgresql_has_stored_stays_readable():
    stored = bytes.fromhex("d43cdeed2075cd00005048656c6c6f706d227d7d0400156b08140b52b59ac0c00608")
    id, source = "12e0c8b2-bad6-40fb-9948-8dec4f65d4d9", {"kind": "model", "provider": "p", "model": "m"}
    assert json.loads(unpack(stored, key_of(id))) == message(id, "Hello", role="assistant", source=source)
