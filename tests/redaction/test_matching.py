import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.sessions.redaction import drafts
from gateway.sessions.redaction.content import Content
from gateway.sessions.redaction.redactor import Redactor
from gateway.sessions.redaction.target import MARK, Target
from persistence.errors import InvalidParams
from persistence.schema.events import Chunk, Event

TEXTS = ['pa/ss "wörd"\n🔑', "C:\\keys\\\\new\\", "/100%+25", "-----BEGIN\r\nkey\t"]
TARGET = Target("abab")
PIECES = st.lists(st.sampled_from(["", "a", "b", "ab", "ba", "abababa", "x" * 70]), max_size=40)


@pytest.mark.parametrize("text", TEXTS)
def test_json_stays_json_however_deep_and_however_escaped(text):
    target = Target(text)
    for dumps in (json.dumps, lambda value: json.dumps(value, ensure_ascii=False).replace("/", "\\/")):
        inner = dumps(f"<{text}>")
        assert json.loads(target.replace(inner)[0]) == f"<{MARK}>"
        assert json.loads(json.loads(target.replace(dumps(inner))[0])) == f"<{MARK}>"
        assert target.is_in(json.dumps(dumps(inner)))
    assert target.replace(f"{quote(text, '')}&{quote_plus(text)}&{text}") == (f"{MARK}&{MARK}&{MARK}", 3)
    assert not target.is_in(text[:-1] + "?")


@given(PIECES, PIECES)
def test_interleaved_chunks_join_to_what_their_whole_texts_become(first, second):
    chunks = [
        Chunk(id, "text", piece)
        for pair in zip(first, second, strict=False)
        for id, piece in zip("12", pair, strict=True)
    ]
    events = [Event(type=Chunk.TYPE, seq=seq, time=0, turn=1, data=data) for seq, data in enumerate(chunks)]
    found = drafts.Drafts(TARGET)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drafts, "_GATHERED_CHARACTERS", 0)
        for event in events:
            found.add(event)
    found.finish()
    redacted = [Redactor(TARGET).event(event, found.cuts.get(event.seq)).data for event in events]
    for start in (0, 1):
        whole = "".join(chunk.text for chunk in chunks[start::2])
        assert "".join(chunk.text for chunk in redacted[start::2]) == whole.replace("abab", MARK)


@given(PIECES)
def test_an_attachment_in_pieces_becomes_what_it_would_whole(texts):
    pieces, content = (
        [text.encode().replace(b"xx", b"\xe9\xc3", 1) for text in texts] + [b"\xc3"],
        Content(TARGET, b"a"),
    )
    redacted = b"".join(map(content.redact, pieces)) + content.redact(b"", last=True)
    assert redacted == b"".join(pieces).replace(b"abab", MARK.encode())


def test_only_a_long_text_is_taken_out_of_base64_itself():
    url = "data:image/png;base64,AAAAabababababababab"
    assert Redactor(TARGET).url(url) == url
    assert Redactor(Target("ab" * 8)).url(url) == f"data:image/png;base64,AAAA{MARK}"


def test_a_search_that_would_take_hours_is_given_up(monkeypatch):
    monkeypatch.setattr("gateway.sessions.redaction.target._LEAST_SECONDS", 0.01)
    monkeypatch.setattr("gateway.sessions.redaction.target._CHARACTERS_A_SECOND", 10**9)
    with pytest.raises(InvalidParams, match="repeats itself"):
        Target("a" * 500 + "b").is_in("a" * 1_000_000)
