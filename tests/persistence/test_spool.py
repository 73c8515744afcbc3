import json
import random

import pytest

from persistence import spool
from persistence.errors import Overloaded
from persistence.spool import SpooledList, Spools, pieces, whole

MIB = 2**20


@pytest.mark.parametrize("disk_works", [True, False])
def test_spools_give_back_their_bytes_and_their_room(tmp_path, disk_works):
    spools, data = Spools(tmp_path if disk_works else tmp_path / "missing"), random.Random(0).randbytes(3 * MIB + 5)
    held = [spools.hold("", data) for _ in range(15)]
    for one in held:
        one.write(b"end")
    assert all(b"".join(pieces(one)) == whole(one) == data + b"end" for one in held)
    assert (spools.in_memory <= 32 * MIB) == disk_works
    del held, one
    assert (spools.in_memory, spools.by_owner, list(tmp_path.iterdir())) == (0, {}, [])


def test_only_an_owner_with_too_much_waiting_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_OWNER_BYTES", MIB)
    spools = Spools(tmp_path)
    first, second, small, others = (
        spools.hold(who, bytes(n * MIB)) for who, n in zip("aaab", [9, 9, 1, 9], strict=True)
    )
    with pytest.raises(Overloaded):
        second.check_room()
    small.check_room()
    others.check_room()
    del first
    second.check_room()


async def test_a_list_is_filled_in_any_order(tmp_path):
    spools, rng = Spools(tmp_path), random.Random(0)
    items = [9 * MIB * "a", None, *(rng.choice([None, n, "b" * 70_000]) for n in range(200)), 9 * MIB * "c"]
    spooled = SpooledList(spools, "", len(items))
    for index in rng.sample(range(len(items)), len(items)):
        if items[index] is not None:
            spooled.put_json(index, spools.hold("", json.dumps(items[index]).encode()))
    text = whole(await spooled.between(b'{"v":', b"}"))
    assert json.loads(text) == {"v": [item for item in items if item is not None]}
