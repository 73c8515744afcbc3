"""What opencode and Gemini CLI really wrote, and what a person saw in them."""

import json
import re
from pathlib import Path

import pytest

from tests.formats.reading import read, read_all

SAMPLES = Path(__file__).parents[3] / "shared" / "samples"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the shared samples")


@pytest.mark.parametrize(
    ("tool", "pattern"), [("opencode", ".local/share/opencode/*.db"), ("gemini-cli", ".gemini/tmp/*/chats/*.jsonl")]
)
def test_the_recorded_home(tool, pattern):
    home = SAMPLES / "homes"
    expected = {each["id"]: each for each in json.loads((home / "expected.json").read_text()) if each["tool"] == tool}
    readings = {each.header.session_id: each for path in home.glob(pattern) for each in read_all(path)}
    assert readings.keys() == expected.keys()
    for id, reading in readings.items():
        assert [re.search(r"\[(\w+)\]", prompt)[1] for prompt in reading.prompts] == expected[id]["prompts"]
        assert (reading.header.tool, reading.header.relation) == (tool, expected[id].get("relation"))
        assert reading.title == expected[id].get("title", reading.title)
        assert not reading.file.bad_lines and not reading.file.unknown_kinds
        for reply in (message for message in reading.history if message["role"] == "assistant"):
            assert (reply["meta"]["usage"]["inputTokens"], reply["meta"]["usage"]["outputTokens"]) == (1500, 50)
            assert "SUMMARY" not in json.dumps(reply)


def test_a_published_chat_of_an_older_gemini_cli():
    reading = read(SAMPLES / "more" / "gemini-cli" / "tool-call.jsonl")
    assert [message["role"] for message in reading.history] == ["user", "user", "assistant", "tool", "assistant"]
    assert (len(reading.prompts), reading.history[-1]["content"][0]["text"]) == (1, "done")
