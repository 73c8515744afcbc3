"""`show --at` opens a session at a hit."""

import json

from tests.cli.running import invoke
from tests.support import event, message


def marked(shown):
    return [line[2:] for line in shown.stdout.splitlines() if line.startswith("> ")]


async def test_the_messages_around_a_hit_are_shown(host):
    await host.new("s", *(message(f"m{n}") for n in range(9)))

    async def around(*args):
        shown = json.loads((await invoke(host, "show", "s", "--json", "--at", *args)).stdout)
        return "".join(item["message"]["id"][1] for item in shown["items"])

    assert await around("m4") == "23456"
    assert await around("m0") == "012"
    assert await around("m4", "-n", "1") == "4"
    assert await around("m4", "--all") == await around("m4", "-n", "5000") == "012345678"
    shown = await invoke(host, "show", "s", "--at", "m4")
    assert marked(shown) == ["m4"] and shown.stdout.count("<- hit") == 1
    assert "earlier and later messages" in shown.stderr
    assert "no message 'm9'" in (await invoke(host, "show", "s", "--at", "m9", status=1)).stderr
    assert "needs --at" in (await invoke(host, "show", "s", "--mark", "m", status=2)).stderr


async def test_the_line_of_a_hit_is_marked_in_any_part(host):
    written = json.dumps({"edits": [{"new": 'first\nsay("é")\nlast'}]})
    blocks = [
        {"type": "reasoning", "text": "hmm\nTry the Café first"},
        {"type": "tool-call", "id": "c", "name": "edit", "arguments": written},
        {"type": "tool-call", "id": "d", "name": "run", "arguments": "{cut sho"},
        {"type": "tool-result", "callId": "c", "content": [{"type": "text", "text": "ok\nonRetryAfter \x1b[2J\nok"}]},
    ]
    await host.new("s", {"id": "m", "role": "assistant", "content": blocks})
    for query, line in (
        ("cafe try", "Try the Café first"),
        ('say("é', 'say("é")'),
        ("cut", "[call run] {cut sho"),
        ("retryafter", "onRetryAfter \ufffd[2J"),
    ):
        assert marked(await invoke(host, "show", "s", "--at", "m", "--mark", query)) == [line]


async def test_a_summary_is_shown_from_the_context(host):
    await host.new("s", message("old"), message("kept"))
    compaction = event("context/replace", messages=[message("summary", "So far: a trip"), message("kept")])
    await host.call("session.append", sessionId="s", events=[compaction])
    shown = await invoke(host, "show", "s", "--at", "summary")
    assert marked(shown) == ["So far: a trip"] and "  kept" in shown.stdout
    assert "only in the model's context" in shown.stderr
