import random

import pytest
import zstandard

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import JsonLines

compress = zstandard.ZstdCompressor(write_checksum=True).compress


@pytest.fixture
def lines(tmp_path):
    def make(content):
        (tmp_path / "log").write_bytes(content)
        return JsonLines(tmp_path / "log")

    return make


@pytest.mark.parametrize("pack", [bytes, compress])
def test_bom_crlf_and_blank_lines_only_move_line_numbers(lines, pack):
    content = '\ufeff{"a": "x\u2028y"}\r\n\r\n  \n{"a": 2}'.encode()
    assert list(lines(pack(content))) == [(1, {"a": "x\u2028y"}), (4, {"a": 2})]


def test_lone_surrogates_are_replaced_and_their_lookalikes_kept(lines):
    content = rb'{"a": "\ud83d \uD83D\uDE00 \\ud83d \ude00 \ud83d\ud83d\ude00"}'
    assert list(lines(content)) == [(1, {"a": "\ufffd 😀 \\ud83d \ufffd \ufffd😀"})]


def test_a_cut_last_line_is_noted(lines):
    source = lines('{"a": 1}\n{"a": "é'.encode()[:-1])
    assert list(source) == [(1, {"a": 1})]
    assert source.cut_line == 2


def test_a_last_frame_torn_at_any_byte_keeps_the_frames_before_it(lines):
    first, last = compress(b'{"a": 1}\n'), compress(b'{"a": 2}\n')
    for size in range(len(last)):
        assert list(lines(first + last[:size])) in ([(1, {"a": 1})], [(1, {"a": 1}), (2, {"a": 2})])


def test_lines_longer_than_a_read_and_across_frames(lines):
    long = random.Random(1).randbytes(400_000).hex()
    content = f'{{"a": "{long}"}}\n{{"a": "{"b" * 3_000_000}"}}\n'.encode()
    frames = compress(content[:500]) + compress(b"") + compress(content[500:])
    assert [value["a"] for _, value in lines(frames)] == [long, "b" * 3_000_000]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": 1}\n{"a": \n{}\n', "JSON"),
        (b'{"a": 1}\n{"a": "\xe9"}\n', "UTF-8"),
        (b'{"a": 1}\n[]\n', "not a JSON object"),
        (compress(b'{"a": 1}\n') + compress(b'{"a": 2}\n')[:-4] + b"oops", "damaged"),
    ],
)
def test_damage_names_its_line_after_what_precedes_it(lines, content, cause):
    rows = iter(lines(content))
    assert next(rows) == (1, {"a": 1})
    with pytest.raises(SourceError, match=cause) as caught:
        next(rows)
    assert caught.value.line == 2
