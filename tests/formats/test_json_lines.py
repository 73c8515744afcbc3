import random

import pytest
import zstandard

from gateway.formats.errors import CannotResume, SourceError
from gateway.formats.source_file import SourceFile

compress = zstandard.ZstdCompressor(write_checksum=True).compress


@pytest.fixture
def file(tmp_path):
    return SourceFile(tmp_path / "log")


@pytest.fixture
def lines(file):
    def make(content, start=None):
        file.path.write_bytes(content)
        return file.lines(start)

    return make


@pytest.mark.parametrize("pack", [bytes, compress])
def test_bom_crlf_and_blank_lines_only_move_line_numbers(lines, pack):
    content = '\ufeff{"a": "x\u2028y"}\r\n\r\n  \n{"a": 2}'.encode()
    assert list(lines(pack(content))) == [(1, {"a": "x\u2028y"}), (4, {"a": 2})]


def test_lone_surrogates_are_replaced_and_their_lookalikes_kept(lines):
    content = rb'{"a": "\ud83d \uD83D\uDE00 \\ud83d \ude00 \ud83d\ud83d\ude00"}'
    assert list(lines(content)) == [(1, {"a": "\ufffd 😀 \\ud83d \ufffd \ufffd😀"})]


def test_a_cut_last_line_is_noted(file, lines):
    assert list(lines('{"a": 1}\n{"a": "é'.encode()[:-1])) == [(1, {"a": 1})]
    assert (file.cut_line, file.bad_lines) == (2, {})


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
    ("bad", "cause"), [(b'{"a": ', "JSON"), (b'{"a": "\xe9"}', "UTF-8"), (b"[]", "not a JSON object")]
)
def test_a_bad_line_costs_only_itself_and_keeps_its_row(file, lines, bad, cause):
    rows = lines(b'{"a": 1}\n\n%b\n{"a": 3}\n' % bad)
    assert [(line, rows.row) for line, _ in rows] == [(1, 1), (4, 3)]
    assert (list(file.bad_lines), cause in file.bad_lines[3]) == ([3], True)


def test_damaged_compression_names_its_line_after_what_precedes_it(lines):
    rows = lines(compress(b'{"a": 1}\n') + compress(b'{"a": 2}\n')[:-4] + b"oops")
    assert next(rows) == (1, {"a": 1})
    with pytest.raises(SourceError, match="damaged") as caught:
        next(rows)
    assert caught.value.line == 2


def test_reading_goes_on_from_a_place_only_if_its_line_is_still_there(lines):
    rows = lines(content := b'\xef\xbb\xbf{"a": 1}\r\n\r\n{"a": 2}')
    _, place = [rows.place for _ in rows]
    assert list(lines(content + b'\r\n{"a": 3}\r\n', place)) == [(3, {"a": 2}), (4, {"a": 3})]
    assert list(lines(compress(content[:5]) + compress(content[5:]), place)) == [(3, {"a": 2})]
    for other in (content.replace(b"2", b"5"), b"\n" + content, content[:5], compress(content[:5])):
        with pytest.raises(CannotResume):
            list(lines(other, place))


def test_bookmarks_are_few_until_the_end_of_the_file_is_near(lines):
    rows = lines((b'{"a": 1}'.ljust(1023) + b"\n") * 100)
    assert [line for line, _ in rows if rows.is_bookmark_due()] == [1, 33, 65, *range(85, 101)]
