import json
import re

import pytest

import gateway
from tests.examples.processes import EXAMPLES, call, finish, first_line, serve


async def use_tools(data, *names):
    blocks = [{"type": "tool-call", "id": f"c{n}", "name": name, "arguments": "{}"} for n, name in enumerate(names)]
    message = {"role": "assistant", "content": [{"type": "text", "text": "Working."}, *blocks]}
    await call(data, "history.append", sessionId="s", messages=[message])


async def counts(data):
    return (await call(data, "session.peek", sessionId="s"))["projections"]["toolCalls"]


async def test_it_counts_calls_from_before_it_existed_and_across_a_restart(spawn, tmp_path):
    plain = await serve(spawn, tmp_path)
    await call(tmp_path, "session.create", sessionId="s")
    await use_tools(tmp_path, "add", "add")
    await finish(plain)

    for before, after in [({"add": 2}, {"add": 3, "find": 1}), ({"add": 3, "find": 1}, {"add": 4, "find": 2})]:
        own = await spawn(EXAMPLES / "own_projection.py", tmp_path)
        await first_line(own)
        assert await counts(tmp_path) == before
        await use_tools(tmp_path, "find", "add")
        assert await counts(tmp_path) == after
        own.terminate()
        assert (await finish(own))[1] == ""


async def test_importing_the_package_loads_no_server(spawn):
    python = await spawn("-c", "import gateway, json, sys; print(json.dumps(list(sys.modules)))")
    loaded = json.loads(await first_line(python))
    assert [name for name in loaded if name.startswith(("gateway.", "projections", "persistence", "aiohttp"))] == []


def test_the_public_names_are_those_on_the_page():
    page = (EXAMPLES.parent / "docs" / "projections.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(\w+)` \|", page.partition("## What is public")[2], re.MULTILINE)
    assert sorted(listed) == sorted(getattr(gateway, name).__name__ for name in gateway.__all__)
    with pytest.raises(AttributeError, match="Registry"):
        _ = gateway.Registry
