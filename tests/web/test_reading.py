"""How prompts, replies and an agent's work read, in a real browser."""

import base64
import random
import re
from collections import Counter
from functools import cache

import pytest
from playwright.async_api import expect

from tests.support import event, message
from tests.web.support import call, fold, press, result, row, shows, with_blocks

DOT = (
    "data:image/svg+xml;base64,"
    + base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>').decode()
)


async def test_stored_text_never_becomes_markup_or_a_request(host, page, visit):
    markup = f'<img src="{host.url}/seen.png"><b>bold</b>'
    blocks = [
        {"type": "reasoning", "text": markup},
        {"type": "text", "text": f"{markup}\n\n![chart]({host.url}/seen.png)\n\n```python\nimport os\n```"},
        {"type": "image", "url": f"{host.url}/seen.png"},
        {"type": "image", "url": DOT},
        {"type": "tool-call", "id": "c", "name": markup, "arguments": markup},
    ]
    await host.new("a", message("q", f"{markup}\nsecond line"), {"id": "r", "role": "assistant", "content": blocks})
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await visit(host, "session=a")
    assert await row(page, "q").locator(".prose").inner_text() == f"{markup}\nsecond line"
    await expect(page.locator(".fold summary")).to_have_count(2)
    for summary in await page.locator(".fold summary").all():
        await summary.click()
    await expect(page.locator(".fold-body")).to_contain_text([markup, markup])
    await expect(page.locator(".transcript b")).to_have_count(0)
    await page.locator(".transcript").evaluate("box => box.scrollTo(0, 0)")
    await expect(page.locator(".transcript img")).to_have_attribute("src", DOT)
    await expect(page.locator("a.remote-image")).to_have_count(2)
    await press(page, "Copy code")
    assert (await page.evaluate("navigator.clipboard.readText()")).strip() == "import os"
    assert not [url for url in asked if "seen.png" in url]


async def test_a_prompt_is_as_typed_and_a_reply_is_rendered(host, page, visit):
    typed = "2*3*4 in __init__\n  # indented `code`"
    reply = "<think>Let me see</think>It is $x^2$, see https://example.org/a."
    blank = [{"type": "reasoning", "text": " "}, {"type": "text", "text": ""}]
    await host.new(
        "a",
        message("long", "line\n" * 99 + "last"),
        with_blocks("blank", "assistant", *blank),
        message("empty", "", "system"),
        message("typed", typed),
        message("reply", reply, "assistant", source={"kind": "agent", "agent": "opencode"}),
    )
    await visit(host, "session=a")
    assert await row(page, "typed").locator(".message-body").inner_text() == typed
    await expect(row(page, "reply").locator("math msup")).to_be_visible()
    await expect(row(page, "reply").get_by_role("link")).to_have_attribute("href", "https://example.org/a")
    await expect(page.get_by_text("Let me see")).to_be_hidden()
    await expect(row(page, "reply").locator(".byline")).to_have_text("opencode")
    await expect(page.locator(".message:visible")).to_have_count(3)
    await expect(page.locator(".fold")).to_have_count(0)
    await expect(row(page, "long")).not_to_contain_text("last")
    await press(page, "Show all 100 lines")
    await expect(row(page, "long")).to_contain_text("last")


@pytest.mark.contract
async def test_each_result_sits_with_its_call_as_it_arrives(host, page, visit):
    await host.new("child", message("m", "The helper's task"))
    await host.new("a")
    await host.call("session.prompt", sessionId="a", content="Go")
    calls = [
        call("one", "shell", {"command": ["bash", "-lc", 'grep "a b" *.py'], "timeout": 5}),
        call("two", "Bash", {"command": "make test"}),
        call("three", "Task", {"prompt": "Help"}, meta={"subagentSessionId": "child"}),
    ]
    calling = event("assistant/message", 1, message=with_blocks("calling", "assistant", *calls))
    await host.call("session.append", sessionId="a", events=[calling])
    await visit(host, "session=a")
    await expect(page.locator(".call-state")).to_have_text(["Running"] * 3)
    grep, make = fold(page, '$ grep "a b" *.py'), fold(page, "$ make test")
    await make.click()

    coloured = "\x1b]0;title\x07\x1b[1;31mFAILED\x1b[0m one\x1b[K\n\x1b[38;5;32mplain\x1b[m" + "\nmore" * 60
    results = [result("three", ""), result("two", coloured, isError=True), result("one", "```console\nfound\n```")]
    await host.call("session.append", sessionId="a", events=[event("tool/result", 1, message=one) for one in results])
    await expect(make.locator(".call-output")).to_contain_text("FAILED one\nplain\nmore")
    await expect(make.locator(".call-output span")).to_have_text(["FAILED"])
    await expect(make.locator(".call-output span")).to_have_class("ansi-red ansi-bold")
    await expect(make.get_by_role("button")).to_have_text("Show all 62 lines")
    await expect(page.locator(".call-state:visible")).to_have_text(["Failed"])
    await grep.click()
    await expect(grep.locator("pre")).to_have_text(['grep "a b" *.py', "5", "found"])
    await expect(page.locator(".message:visible")).to_have_count(2)
    await page.get_by_role("link", name="Open subagent").click()
    await shows(page, "The helper's task")


async def test_an_edit_is_a_diff_however_its_tool_spells_it(host, page, visit):
    old, new = "keep\nold\nend\n", "keep\nnew\nend\n"
    patch = "*** Begin Patch\n*** Update File: f.py\n keep\n-old\n+new\n*** End Patch"
    spellings = [
        {"file_path": "f.py", "old_string": old, "new_string": new},
        {"filePath": "f.py", "oldString": old, "newString": new},
        {"command": "str_replace", "path": "f.py", "old_str": old, "new_str": new},
        {"path": "f.py", "edits": [{"oldText": old, "newText": new}]},
        {"path": "f.py", "diff": f"------- SEARCH\n{old}=======\n{new}+++++++ REPLACE"},
        {"command": ["apply_patch", patch]},
        {"cmd": f"apply_patch <<'EOF'\n{patch}\nEOF\n"},
        {"patchText": patch},
        patch,
    ]
    calls = [call(str(at), "edit", arguments) for at, arguments in enumerate(spellings)]
    lines = [f"{n}\n" for n in range(30)]
    change = {
        "type": "diff",
        "path": "g.py",
        "oldText": "".join(lines),
        "newText": "".join(lines[:5] + lines[6:25] + ["x\n"] + lines[25:]),
    }
    reported = {"type": "tool-result", "callId": "r", "content": [{"type": "data", "value": change}]}
    calling = with_blocks("calling", "assistant", *calls, call("r", "change", {"title": "g.py"}))
    await host.new("a", message("q"), calling, with_blocks("reported", "tool", reported))
    await visit(host, "session=a")
    await expect(page.locator(".call summary")).to_have_text(["editf.py+1 −1"] * len(calls) + ["changeg.py"])
    await expect(page.locator(".diff .removed")).to_have_text(["-old"] * len(calls) + ["-5"])
    await expect(page.locator(".diff .added")).to_have_text(["+new"] * len(calls) + ["+x"])
    shown = await fold(page, "g.py").locator(".diff").text_content()
    assert shown.split("\n")[:-1] == [
        "*** Update File: g.py",
        "@@",
        " 2",
        " 3",
        " 4",
        "-5",
        " 6",
        " 7",
        " 8",
        "@@",
        " 22",
        " 23",
        " 24",
        "+x",
        " 25",
        " 26",
        " 27",
        "@@",
    ]


async def test_a_diff_shows_the_fewest_changes_that_lead_from_one_text_to_the_other(host, page, visit):
    @cache
    def common(old, new):
        if not (old and new):
            return 0
        return 1 + common(old[1:], new[1:]) if old[0] == new[0] else max(common(old[1:], new), common(old, new[1:]))

    rng = random.Random(17)
    pairs = [["".join(rng.choices("abc", k=rng.randrange(9))) for _ in range(2)] for _ in range(300)]
    await visit(host)
    patches = await page.evaluate(
        """async (pairs) => {
            const { diff } = await import("/static/session/message/diff.js");
            return pairs.map((pair) => diff(...pair.map((letters) => [...letters].join("\\n"))));
        }""",
        pairs,
    )
    for (old, new), patch in zip(pairs, patches, strict=True):
        lines = patch.splitlines()
        signs = Counter(line[0] for line in lines)
        assert (signs["-"], signs["+"]) == (len(old) - common(old, new), len(new) - common(old, new))
        for text, other_sign in (old, "+"), (new, "-"):
            assert re.fullmatch(
                "".join(".+" if line == "@@" else line[1] for line in lines if line[0] != other_sign), text
            )


async def test_odd_blocks_leave_the_session_readable(host, page, visit):
    odd = {"type": "data", "value": {"type": "diff", "path": {"toString": 1}, "newText": ""}}
    calls = [call("deep", "t", '{"a":' + "[" * 20_000 + "]" * 20_000 + "}"), call("half", "t", '{"command": "l'), odd]
    await host.new("a", message("q", time=2**60), with_blocks("odd", "assistant", *calls), message("last"))
    await visit(host, "session=a")
    await expect(row(page, "odd").locator(".fold")).to_have_count(3)
    await expect(row(page, "last")).to_be_visible()
    await expect(row(page, "q").locator(".byline")).to_be_empty()
