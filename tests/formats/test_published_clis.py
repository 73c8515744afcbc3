"""Other people's recordings of Copilot CLI and pi."""

import shutil
from pathlib import Path

import pytest

from tests.formats.reading import check_growth, read

SAMPLES = Path(__file__).parents[3] / "shared" / "samples" / "more"


@pytest.mark.skipif(not SAMPLES.exists(), reason="the published samples are not here")
@pytest.mark.parametrize(
    ("name", "model", "output"),
    [("copilot-cli/tool-call.events.jsonl", "gpt-5-mini", 422), ("pi/tool-call.jsonl", "gpt-5.5", 57)],
)
def test_a_turn_with_a_tool_call(tmp_path, name, model, output):
    reading = read(SAMPLES / name)
    replies = [message["meta"] for message in reading.history if message["role"] == "assistant"]
    assert reading.header.tool == name.partition("/")[0]
    assert [message["role"] for message in reading.history] == ["user", "assistant", "tool", "assistant"]
    assert reading.prompts[0].startswith("Run the shell command")
    assert {reply["model"] for reply in replies} == {model}
    assert sum(reply["usage"]["outputTokens"] for reply in replies) == output
    assert (reading.file.unknown_kinds, reading.file.bad_lines) == ({}, {})
    assert check_growth(Path(shutil.copyfile(SAMPLES / name, tmp_path / "copy.jsonl"))) == 3
