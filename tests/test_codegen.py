"""The generated files are up to date, and a change to the method table reaches them with no other edit."""

import importlib
import inspect
import shutil
from typing import Literal

import msgspec
import pytest

from codegen.files import ROOT, generated_files, stale_files
from gateway.access import CHAT
from gateway.rpc.discover import document
from gateway.rpc.table import METHODS, Call, Guarded, method
from persistence.schema.shapes import Shape


class Tally(Shape):
    from_: int = msgspec.field(name="from")
    counts: dict[str, int]


class MarkParams(Guarded):
    labels: list[Literal["good", "bad"]]
    note: str | msgspec.UnsetType | None = msgspec.UNSET
    from_: int = msgspec.field(name="from", default=0)


@pytest.fixture
def changed_files(monkeypatch):
    """What would be generated if the gateway had one more method, and `session.list` one more filter."""
    monkeypatch.setitem(METHODS, "session.markRead", None)

    @method("session.markRead", needs=CHAT)
    async def mark(call: Call, params: MarkParams) -> Tally:
        """Mark it "read"."""

    listing = METHODS["session.list"]
    params = msgspec.defstruct("MoreFilters", [("min_turns", int | None, None)], bases=(listing.params,))
    monkeypatch.setitem(METHODS, "session.list", type(listing)(**vars(listing) | {"params": params}))
    document.cache_clear()
    yield generated_files()
    document.cache_clear()


def test_the_generated_files_are_up_to_date():
    assert list(stale_files()) == [], "run: make generate"


def test_a_new_method_makes_every_generated_file_stale(changed_files):
    assert stale_files() == changed_files


async def test_a_new_method_and_filter_reach_the_python_client(changed_files, tmp_path, monkeypatch):
    package = shutil.copytree(ROOT / "clients/python/sessiongate_client", tmp_path / "next_client")
    for name in ("_methods.py", "types.py"):
        (package / name).write_text(changed_files[f"clients/python/sessiongate_client/{name}"], "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    sent = []

    async def post(body):
        sent.append(msgspec.json.decode(body)["params"])
        return {"items": [], "nextCursor": None}

    client = importlib.import_module("next_client").Client("http://127.0.0.1:1", "unused")
    monkeypatch.setattr(client._link, "post", post)
    await client.session_mark_read("s", ["good"], note=None, from_=3)
    assert [one async for one in client.sessions(min_turns=2)] == []

    assert sent[0].pop("opId")
    assert sent[0] == {"sessionId": "s", "labels": ["good"], "note": None, "from": 3}
    assert sent[1]["minTurns"] == 2
    result = inspect.signature(client.session_mark_read).return_annotation
    assert result.__annotations__ == {"from": int, "counts": dict[str, int]}


def test_a_new_method_and_filter_reach_the_javascript_client(changed_files):
    declared = changed_files["clients/js/src/types.d.ts"]
    for expected in ('"session.markRead": [', 'labels: ("bad" | "good")[];', "minTurns?: number | null;"):
        assert expected in declared
    assert '"session.markRead"' in changed_files["clients/js/src/methods.js"].partition("TAKE_OP_ID")[2]
