"""The Markdown and HTML exports, as a viewer shows them."""

import json
import random
import re
from html import escape, unescape

import pytest
from markdown_it import MarkdownIt

from gateway.formats import transcript
from gateway.formats.markdown_text import as_typed, reply
from tests.formats.test_transfer import export
from tests.support import event, message, turn

VIEWERS = [MarkdownIt("commonmark", {"maxNesting": 100}), MarkdownIt("gfm-like", {"maxNesting": 100})]
BOTH = pytest.mark.parametrize("format", ["markdown", "html"])
PIECES = ["<b>", "</div>", "<!--", "-->", "<?", "<pre", "<http://h/>", "http://h/", "www.h.com/", "<", ">"]
PIECES += ["# ", "## User", "#", "===", "---", "- ", "1. ", "> ", "|", "|-|-|", "`", "``", "```", "~~~", "$", "*", "_"]
PIECES += ["[a]: /x", "[a]", "[", "]:", "](", ")", "![", "<think>", "</think>", '"', "word", ":", "+", "&lt;", "\\"]
PIECES += ["\n", "\n", "\n", "\n\n", "\n\n", "\r", " ", " ", "    ", "\t", "\xa0"]


def text(words):
    return {"type": "text", "text": words}


def says(*blocks):
    return {"role": "assistant", "content": [text(one) if isinstance(one, str) else one for one in blocks]}


def call(id, **arguments):
    return {"type": "tool-call", "id": id, "name": "Bash", "arguments": json.dumps(arguments)}


def result(id, words, **fields):
    return {"role": "tool", "content": [{"type": "tool-result", "callId": id, "content": [text(words)], **fields}]}


async def viewed(host, format):
    exported = (await export(host, format)).decode()
    return VIEWERS[1].render(exported) if format == "markdown" else exported.partition("<body>")[2]


def visible(html):
    return unescape(re.sub(r"<[^>]*>", "", html.replace("</p>\n<p>", "\n\n")))


def in_order(html, *wanted):
    return re.findall("|".join(map(re.escape, wanted)), visible(html)) == list(wanted)


def scraps(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(1, 16)))


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        ("A List<String>, `Set<T>` and a < b", "A List&lt;String>, `Set<T>` and a < b"),
        ("<div>\n*a*\n</div>\n\n    <code>", "&lt;div>\n*a*\n&lt;/div>\n\n    <code>"),
        ("|<a>|`<b>`|\n|-|-|", "|&lt;a>|`<b>`|\n|-|-|"),
        ("## User\n> # a\n```sh\n# b\n```", "#### User\n> ### a\n```sh\n# b\n```"),
        ("User\n---\n- a\n  b\n  ===", "#### User\n- ### a b"),
        ("[a]: http://h/\n\n[^1]: note", "[a]\\: http://h/\n\n[^1]\\: note"),
        ("![a](https://h/a.png) <https://h/>", "[a](https://h/a.png) <https://h/>"),
        ("$a<b$\n$$\nc\n=\nd\n$$", "$a< b$\n$$\nc =\nd\n$$"),
        ("# a\n~~~~py\nopen", "### a\n~~~~py\nopen\n~~~~"),
        ("[a](`) <b> `", "```\n[a](`) <b> `\n```"),
    ],
)
def test_a_reply_is_edited_only_where_it_must_be(source, edited):
    assert reply(source) == edited


@pytest.mark.parametrize("seed", range(4))
async def test_no_text_becomes_html_or_a_speaker_or_changes_another_message(host, seed):
    chance, messages = random.Random(seed), []
    for _ in range(150):
        thought = {"type": "reasoning", "text": scraps(chance)}
        tool = {**call("c"), "name": scraps(chance), "arguments": scraps(chance)}
        messages += [{"role": "user", "content": scraps(chance)}, says(thought, scraps(chance), scraps(chance), tool)]
        messages += [result("c", scraps(chance)), says(scraps(chance)), says("[a] *witness*")]
    await host.new("s", *messages, title="title")
    exported = (await export(host, "markdown")).decode()
    for viewer in VIEWERS:
        tokens = viewer.parse(exported, found := {})
        kinds = {token.type for block in tokens for token in [block, *(block.children or ())]}
        assert not kinds & {"html_block", "html_inline"}
        assert not found.get("references")
        html = viewer.render(exported)
        assert re.findall("<h[12]>(.*)</h", html) == ["title", *["User", *["Assistant"] * 3] * 150]
        assert html.count("<h2>Assistant</h2>\n<p>[a] <em>witness</em></p>\n") == 150


def test_any_prompt_reads_as_it_was_typed():
    chance = random.Random(0)
    for typed in filter(str.strip, (scraps(chance) for _ in range(1500))):
        lines = [line.rstrip(" ") for line in re.split("\r\n?|\n", typed.rstrip().lstrip("\r\n"))]
        for viewer in VIEWERS:
            shown = visible(viewer.render(as_typed(typed))).rstrip("\n")
            assert [line.rstrip(" ") for line in shown.split("\n")] == lines


@BOTH
async def test_prompts_are_as_typed_and_replies_are_rendered(host, format):
    typed = "2*3*4 and __init__\n# <b> $a$"
    await host.new("s", message("a", typed), says("<think>\nhmm\n</think>\n## User\nA **List<String>**"))
    html = await viewed(host, format)
    assert escape(typed) in html.replace("<br />", "")
    assert "<h4>User</h4>\n<p>A <strong>List&lt;String&gt;</strong></p>" in html
    assert in_order(html, "Reasoning", "hmm") and "think&gt;" not in html


@BOTH
@pytest.mark.contract
async def test_each_result_sits_with_its_call(host, format, monkeypatch):
    monkeypatch.setattr("gateway.sessions.snapshot._PAGE", 2)
    await host.new(
        "s",
        says(call("a", command='echo "one"\nls'), call("b", command="second"), call("c", command="unanswered")),
        result("b", "\x1b[1;31mtwo\x1b[0m \x1b]8;;http://h/\x07linked\x1b]8;;\x1b\\\x1b(B", isError=True),
        result("a", "first output"),
        says(call("c", command="id used again")),
        result("c", "third output"),
        result("lost", "orphan"),
    )
    html = re.sub("<summary>.*?</summary>", "", await viewed(host, format))
    wanted = ['echo "one"\n  ls', "first output", "second", "Error", "two linked\n", "unanswered", "id used again"]
    assert in_order(html, *wanted, "third output", "orphan")
    assert re.findall("<h2[^>]*>(.*)</h2>", html) == ["Assistant", "Assistant", "Tool"]
    assert "\x1b" not in html


@BOTH
@pytest.mark.parametrize(("limit", "value"), [("_MOST_HELD", 2), ("_MOST_HELD_BYTES", 500)])
async def test_a_result_that_is_far_from_its_call_stays_where_it_was(host, format, limit, value, monkeypatch):
    monkeypatch.setattr(transcript, limit, value)
    await host.new("s", says(call("a")), says("x" * 500), says("between"), result("a", "late"))
    assert in_order(await viewed(host, format), "Bash", "between", "Tool result (a)", "late")


@BOTH
async def test_nothing_empty_is_folded_or_fenced(host, format):
    await host.new("s", says({"type": "reasoning", "text": " "}, "<think></think>", call("a")), result("a", "\x1b[0m"))
    html = await viewed(host, format)
    assert not re.search("<details|<pre|<blockquote", html)
    assert in_order(html, "Bash", "no output")


@BOTH
@pytest.mark.contract
async def test_failed_turns_and_compactions_show_where_they_happened(cold, format):
    failed = [*turn(1, message("one"))[:-1], event("turn/end", 1, status="failed", error="no <route>")]
    stopped = [*turn(3, message("three"))[:-1], event("turn/end", 3, status="cancelled")]
    compacted = event("context/replace", messages=[message("gist", "## So far")], reason="compaction")
    cold.seed("s", failed, turn(2, message("q", "two"), message("a", "answer", "assistant")), [compacted], stopped)
    html = (await viewed(await cold.start(), format)).partition("</h1>")[2]
    assert in_order(html, "one", "failed: no <route>", "two", "answer", "compacted", "So far", "three", "was stopped")
    assert "<h4>So far</h4>" in html
