import random
import tracemalloc

import pytest

from persistence.errors import Damaged, Unsupported
from persistence.files.reader import LogReader
from persistence.frames import PIECE_BYTES
from tests.support import T0, event, frame, message, turn

HEADER = {"type": "session", "version": 1, "id": "s", "createdAt": T0}


def notes(first, *texts):
    note = {"type": "x-note", "time": T0, "ignorable": True}
    return frame({**note, "seq": seq, "data": {"text": text}} for seq, text in enumerate(texts, first))


def noise(size, seed=0):
    return random.Random(seed).randbytes(size // 2).hex()


def flipped(data, at, mask):
    return data[:at] + bytes([data[at] ^ mask]) + data[at + 1 :]


START = frame([HEADER]) + notes(0, "first", "second")
LAST = notes(2, "third", noise(40))


@pytest.fixture
def read(tmp_path):
    """The events that a log of these bytes gives, and the error that ends them."""

    def read(data):
        (tmp_path / "log").write_bytes(data)
        events = []
        with LogReader(tmp_path / "log") as log:
            try:
                for batch in log.batches():
                    events += batch.events
            except (Damaged, Unsupported) as error:
                return events, error
        return events, None

    return read


def test_a_tail_cut_at_any_byte_is_passed_over(read):
    before = read(START)
    assert len(before[0]) == 2
    for cut in range(len(LAST)):
        assert read(START + LAST[:cut]) == before, cut


@pytest.mark.parametrize("excess", [-2, 0, 4096])
def test_a_tail_that_runs_out_in_zeros_from_any_byte_is_passed_over(read, excess):
    before = read(START)
    for cut in range(len(LAST.rstrip(b"\0")) + min(excess, 0)):
        assert read(START + LAST[:cut].ljust(len(LAST) + excess, b"\0")) == before, cut


@pytest.mark.parametrize("mask", [1, 2, 4, 8, 16, 32, 64, 128, 255])
def test_a_flipped_byte_anywhere_is_damage_or_changes_nothing(read, mask):
    whole, _ = read(START + LAST)
    for at in range(len(START + LAST)):
        events, error = read(flipped(START + LAST, at, mask))
        if error is None:  # The format has a few unused bits.
            assert events == whole, at
        else:
            assert isinstance(error, Damaged), at
            assert events == whole[: 2 if at >= len(START) else 0], at


def test_a_flipped_length_in_a_frame_of_many_blocks_is_damage(read):
    last = notes(2, noise(PIECE_BYTES + 5000))
    at, final = 9, False
    while not final:
        header = int.from_bytes(last[at : at + 3], "little")
        for bit in range(24):
            assert isinstance(read(START + flipped(last, at + bit // 8, 1 << bit % 8))[1], Damaged), (at, bit)
        at, final = at + 3 + (header >> 3), header & 1
    assert at + 4 == len(last)


def test_damage_to_a_frame_whose_checksum_ends_in_zero_is_not_a_torn_tail(read):
    last = next(made for seed in range(9999) if (made := notes(2, noise(40, seed))).endswith(b"\0"))
    for at in range(10, len(last) - 1):
        events, error = read(START + flipped(last, at, 1))
        assert isinstance(error, Damaged) or len(events) == 3, at


@pytest.mark.parametrize("bad", [LAST[:30], LAST[:30] + bytes(50), bytes(50)], ids=["cut", "zeroed", "zeros"])
def test_a_bad_frame_before_a_good_one_is_damage(read, bad):
    events, error = read(START + bad + notes(4, "later"))
    assert (len(events), type(error)) == (2, Damaged)


@pytest.mark.parametrize(
    ("record", "kind", "cause"),
    [
        ({**event("turn/start", 1), "seq": 9}, Damaged, "gap in seq"),
        (event("history/replace", messages=None), Damaged, "schema"),
        (event("turn/start"), Damaged, "needs a `turn`"),
        (event("future/thing"), Unsupported, "newer release"),
    ],
)
def test_nothing_of_a_commit_with_a_bad_event_is_given(read, record, kind, cause):
    good = {**event("session/update"), "seq": 2, "time": T0}
    events, error = read(START + frame([good, {"seq": 3, "time": T0, **record}]))
    assert (len(events), type(error)) == (2, kind)
    assert cause in str(error)


def test_a_newer_version_is_not_damage(read):
    assert isinstance(read(frame([{**HEADER, "version": 3, "novel": 1}]))[1], Unsupported)


def test_lines_longer_than_a_slice_come_back_whole(read):
    texts = ["a\u2028b\n", "é" * PIECE_BYTES, "short", noise(3 * PIECE_BYTES)]
    events, error = read(START + notes(2, *texts))
    assert ([one.data["text"] for one in events[2:]], error) == (texts, None)


def test_nothing_of_a_large_frame_is_given_unless_all_of_it_is_sound(read):
    large = notes(2, *(noise(2000, seed) for seed in range(500)))
    for cut in (len(large) // 2, len(large) - 1):
        assert read(START + large[:cut]) == read(START)
        assert read(START + large[:cut].ljust(len(large), b"\0")) == read(START)
        events, error = read(START + flipped(large, cut, 1))
        assert (len(events), type(error)) == (2, Damaged)


def test_memory_does_not_follow_the_size_of_a_frame(tmp_path):
    (tmp_path / "log").write_bytes(START + notes(2, *["word " * 2000] * 3000))
    tracemalloc.start()
    try:
        with LogReader(tmp_path / "log") as log:
            count = sum(len(batch.events) for batch in log.batches())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 3002
    assert peak < 16 * PIECE_BYTES


async def test_the_next_write_moves_a_torn_tail_aside(cold):
    *kept, last = cold.seed("s", turn(1, message("a")), turn(2, message("b")))
    cold.path("s").write_bytes(torn := b"".join(kept) + last[:-9])
    host = await cold.start()
    assert await host.ids("s") == ["a"]
    assert host.path("s").read_bytes() == torn
    await host.call("history.append", sessionId="s", messages=[message("c")])
    assert [file.read_bytes() for file in (host.data / "aside").iterdir()] == [last[:-9]]
    await host.restart()
    assert await host.ids("s") == ["a", "c"]


async def test_a_damaged_log_is_shown_as_far_as_it_goes_and_left_untouched(cold):
    *kept, last = cold.seed("s", turn(1, message("a")), turn(2, message("b")))
    cold.path("s").write_bytes(damaged := b"".join(kept) + flipped(last, len(last) - 3, 1))
    host = await cold.start()
    assert (await host.page("s"))["status"] == "damaged"
    assert await host.ids("s") == ["a"]
    await host.call("session.open", sessionId="s")
    with pytest.raises(Damaged):
        await host.call("session.prompt", sessionId="s", content="hello")
    assert (await host.rows(hideBlank=True))["s"]["damaged"]
    assert host.path("s").read_bytes() == damaged
