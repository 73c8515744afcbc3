"""A home folder that four real agents wrote, from the files to what the gateway answers."""

import json
from pathlib import Path

import pytest

from tests.formats.importing import import_paths

HOME = Path(__file__).parents[3] / "shared" / "samples" / "homes"


@pytest.mark.contract
@pytest.mark.skipif(not HOME.is_dir(), reason="needs transcripts written by other tools")
async def test_each_session_shows_what_the_person_saw(host):
    places = [HOME / each for each in (".claude/projects", ".codex/sessions", ".gemini/tmp", ".local/share/opencode")]
    outcomes = [each async for each in import_paths(host.remote, places)]
    assert [each for each in outcomes if each.cause or each.bad_lines or each.unknown_kinds] == []
    assert "imported" not in [each.status async for each in import_paths(host.remote, places)]
    rows, linked = await host.rows(), set()
    for expected in json.loads((HOME / "expected.json").read_bytes()):
        row, history = rows[expected["id"]], [item["message"] for item in await host.history(expected["id"])]
        prompts = [each["content"] for each in history if each["role"] == "user" and "source" not in each]
        tags = ["".join(block.get("text", "") for block in content).split("[")[-1] for content in prompts]
        assert [tag.partition("]")[0] for tag in tags] == expected["prompts"]
        assert (row["tool"], row["relation"]) == (expected["tool"], expected.get("relation"))
        assert (row["title"], row["messageCount"]) == (expected.get("title", row["title"]), len(history))
        usages = [usage for each in history if (usage := each.get("meta", {}).get("usage"))]
        has_replies = len(history) > 1  # One session was cut off before its first.
        assert {(usage["inputTokens"], usage["outputTokens"]) for usage in usages} == (
            {(1500, 50)} if has_replies else set()
        )
        assert bool(row["model"]) == has_replies
        linked |= {block.get("meta", {}).get("subagentSessionId") for each in history for block in each["content"]}
    assert linked - {None} == {id for id, row in rows.items() if row["relation"] == "subagent"}
