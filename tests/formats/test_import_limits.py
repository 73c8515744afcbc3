"""A small upload must not make the gateway unpack, decode or store something huge."""

import asyncio
import json
import random
import tracemalloc

import pytest
import zstandard

from gateway.formats.errors import SourceError
from gateway.formats.sessiongate import merge
from gateway.formats.sessiongate.parts import outlined
from gateway.importer.exports import upload_export
from persistence.schema.sizes import check_size
from tests.support import T0, message, until
from tests.users.people import SECRET, sign_in, token

MIB = 2**20
HEADER = b'{"type":"session","version":1,"id":"s","createdAt":1,"logId":"log"}\n'
OPENING = b'{"type":"x-note","seq":0,"time":1,"ignorable":true,"data":{"value":'


def packed(*pieces):
    packer = zstandard.ZstdCompressor(level=1, write_checksum=True).compressobj()
    return b"".join([*map(packer.compress, pieces), packer.flush()])


def stored(*pieces):
    return packed(HEADER) + packed(*pieces)


def compressed(*pieces):
    return packed(HEADER, *pieces)


def plain(*pieces):
    return b"".join([HEADER, *pieces])


def document(*items, id="s", meta=None, **layout):
    session = {"sessionId": id, "createdAt": T0, "updatedAt": T0, "meta": meta or {}}
    fields = {"format": "sessiongate", "version": 1, "session": session, "titleIsSet": False, "messages": items}
    return json.dumps(fields, **layout).encode()


@pytest.fixture
def upload(host, tmp_path):
    async def upload(data, user=host):
        (path := tmp_path / f"export-{random.random()}").write_bytes(data)
        return await upload_export(user.remote, path, again=False)

    return upload


async def peak_of_refusal(uploading, cause):
    tracemalloc.start()
    try:
        with pytest.raises(SourceError, match=cause):
            await uploading
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", [stored, compressed])
@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        ([OPENING, b'"', *[b"a" * MIB] * 500, b'"}}\n'], "longer than 96 MiB"),
        ([OPENING, b"[", *[b"{}," * MIB] * 10, b"{}]}}\n"], "more JSON values"),
        ([b"\n" * MIB] * 100, "blank"),
    ],
    ids=["long", "dense", "blank"],
)
async def test_a_small_file_that_unpacks_to_too_much_is_refused_in_bounded_memory(host, upload, form, pieces, cause):
    assert await peak_of_refusal(upload(form(*pieces)), cause) < 120 * MIB
    assert not await host.rows()


async def test_a_dense_message_or_summary_is_refused(upload):
    dense = b"[" + b"{}," * 4 * MIB + b"{}]"
    item = {"message": message("a", meta={"k": "DENSE"}), "version": 1}
    for data in (document(item), document(meta={"k": "DENSE"})):
        with pytest.raises(SourceError, match="more JSON values"):
            await upload(data.replace(b'"DENSE"', dense))


def test_brackets_inside_strings_cost_nothing():
    check_size(json.dumps({"text": '\\"{},[' * MIB * 2}).encode(), "it")


def test_strings_are_found_wherever_the_pieces_end():
    text = json.dumps(["\\", '"[', {'\\"}': "\\\\"}]).encode()
    for size in range(1, 8):
        pieces = [text[at : at + size] for at in range(0, len(text), size)]
        outline = b"".join(outline for _, outline in outlined(pieces))
        assert (len(outline), outline.replace(b"\0", b"")) == (len(text), b'["", "", {"": ""}]')


@pytest.mark.parametrize("layout", [{}, {"indent": 2, "sort_keys": True}])
async def test_a_reformatted_document_is_read_a_message_at_a_time(host, upload, layout):
    items = [{"message": message(f"m{n}", '"]}' + "." * 100_000), "version": 1} for n in range(200)]
    data = document(*items, meta={"messages": [{}]}, **layout)
    assert await peak_of_refusal(upload(data.replace(b'"m199"', b'"m0"')), "message 200") < len(data) / 2
    assert await upload(data) == ("s", 200, True)
    assert (await host.page("s", limit=1))["items"][0]["message"] == items[-1]["message"]


@pytest.mark.parametrize("line", [3, 8, 19, 25])
async def test_bad_syntax_names_its_line_before_among_and_after_the_messages(upload, line):
    lines = document({"message": message("a"), "version": 1}, indent=1, sort_keys=True).splitlines()
    with pytest.raises(SourceError, match="malformed") as caught:
        await upload(b"\n".join([*lines[: line - 1], b"oops", *lines[line - 1 :]]))
    assert caught.value.line == line


@pytest.mark.parametrize("form", [plain, stored, compressed, "message", "summary"])
async def test_an_integer_is_kept_exactly_or_refused(host, upload, form):
    def holding(number):
        if form == "message":
            return document({"message": message("a", meta={"value": number}), "version": 1})
        return document(meta={"value": number}) if form == "summary" else form(OPENING, b"%d}}\n" % number)

    for number in (2**64 + 1, -(2**63) - 1):
        with pytest.raises(SourceError, match="64 bits"):
            await upload(holding(number))
    await upload(holding(2**64 - 1))
    assert f'"value": {2**64 - 1}' in json.dumps(await host.events("s"))


@pytest.mark.contract
async def test_earlier_versions_are_bounded_by_the_size_of_the_file(host, upload):
    for versions in ([1_000_000], [10, 1_000_000]):
        items = [{"message": message(f"m{n}"), "version": version} for n, version in enumerate(versions)]
        with pytest.raises(SourceError, match="version 1000000"):
            await upload(document(*items))
    await upload(document({"message": message("a"), "version": 3000}))
    assert [item["version"] for item in await host.history("s")] == [3000]


async def test_one_owners_imports_run_one_at_a_time_and_hold_up_nobody_else(host, upload, monkeypatch):
    await host.restart(jwt_secret=SECRET)
    ann, bob = [await sign_in(host, token(name)) for name in ("ann", "bob")]
    started, go_on, new_in_document = [], asyncio.Event(), merge._new_in_document

    async def held(path, *rest):
        started.append(data := path.read_bytes())
        if b'"long' in data:
            await go_on.wait()
        async for event in new_in_document(path, *rest):
            yield event

    monkeypatch.setattr(merge, "_new_in_document", held)
    long = asyncio.gather(*(upload(document(id=f"long{n}"), ann) for n in range(8)))
    await until(lambda: len(host.gateway.actors) == 8)
    try:
        assert await upload(document(id="short"), bob) == ("short", 0, True)
        await bob.call("session.delete", sessionId="short")
        assert len(started) == 2
    finally:
        go_on.set()
    assert len(await long) == 8
