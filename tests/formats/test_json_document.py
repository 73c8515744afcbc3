import json

import ijson
import pytest

from gateway.formats import source_file
from gateway.formats.errors import SourceError
from gateway.formats.json_document import JsonDocument
from gateway.formats.source_file import SourceFile


@pytest.fixture(params=[("yajl2_c", 1), ("yajl2_c", 100_000), ("python", 7)], ids=str)
def document(request, tmp_path, monkeypatch):
    backend, read_bytes = request.param
    monkeypatch.setattr(ijson, "basic_parse_coro", ijson.get_backend(backend).basic_parse_coro)
    monkeypatch.setattr(source_file, "_READ_BYTES", read_bytes)

    def make(content):
        (tmp_path / "chat.json").write_bytes(content)
        return JsonDocument(SourceFile(tmp_path / "chat.json"))

    return make


def items(document):
    assert document.find_list()
    return list(document)


@pytest.mark.parametrize(
    "value",
    [
        b"[0.1, 1.0, 1e2, -0.0, 5e-324, 1e-999, 0.30000000000000004]",
        b"[9223372036854775808, 18446744073709551615, 18446744073709551616, -9223372036854775809]",
        rb'["\ud83d", "\ude00", "\ud83d\u0041", "\uD83D\uDE00", "\\ud83d", "\u0000", {"\ud83d": null}]',
        b'"\\u0031' + b"7" * 5000 + b'"',
        '"\ufeff é 😀"'.encode(),
    ],
    ids=["floats", "large integers", "escapes", "digits in a string", "UTF-8"],
)
def test_a_value_is_the_same_as_in_a_line_of_json(document, value, tmp_path):
    item = b'{"value": ' + value + b"}"
    (tmp_path / "line").write_bytes(item)
    assert repr(items(document(b"\xef\xbb\xbf[" + item + b"]"))) == repr(list(SourceFile(tmp_path / "line").lines()))


@pytest.mark.parametrize(
    "bad", [b"9" * 5000, b"1e400", b"1e99999999999999999999", b"NaN", b'"\xed\xa0\x80"', b"[,]"], ids=lambda x: x[:9]
)
def test_a_bad_value_names_its_line_after_what_precedes_it(document, bad):
    read = document(b"[\n1,\n" + bad + b"\n]")
    assert read.find_list()
    rows = iter(read)
    assert next(rows) == (2, 1)
    with pytest.raises(SourceError, match="JSON") as caught:
        next(rows)
    assert (caught.value.line, "\n" in str(caught.value)) == (3, False)


def test_an_item_has_the_line_that_it_starts_on(document):
    read = document(json.dumps({"title": "t", "messages": [{"a": 1}, {"b": 2}], "more": [1]}, indent=1).encode())
    assert (items(read), read.fields) == ([(4, {"a": 1}), (7, {"b": 2})], {"title": "t", "more": [1]})


@pytest.mark.parametrize("indent", [2, "\t"])
@pytest.mark.parametrize("damage", [('"b"', "oops"), ('"b"', '"b" 1'), ('"b"', '"b", "c": {'), ('"b"', "1e400")])
def test_a_bad_item_that_begins_a_line_costs_only_itself(document, indent, damage):
    first, bad, last = [{"is": [{"x": 0}], "at": name} for name in "abc"]
    whole = json.dumps({"messages": [first, bad, last, bad], "title": "t"}, indent=indent)
    read = document(whole.replace(*damage, 1).encode())
    assert (items(read), read.fields) == ([(3, first), (19, last), (27, bad)], {"title": "t"})
    assert len(read._file.bad_lines) == 1


@pytest.mark.parametrize("more", [b"[2]", b"oops\n", b"7\n"])
def test_nothing_may_follow_the_list(document, more):
    with pytest.raises(SourceError, match="more follows") as caught:
        items(document(b"[1]\n" + more))
    assert caught.value.line == 2


@pytest.mark.parametrize(
    "content", [b"", b"words", b'{"a": [1]}\n{"messages": []}', b"{ // note\n}", b'{"messages": 1}']
)
def test_other_files_hold_no_list(document, content):
    assert not document(content).find_list()
