import asyncio
import subprocess
import sys

import pytest

from gateway.rendering.renderer import MAX_CHARACTERS, Renderer
from persistence.errors import InvalidParams

FINE = "<p><em>a</em></p>\n"


async def test_texts_come_back_in_order(host):
    result = await host.call("markdown.render", texts=["*a*", "", "é\u2028東"])
    assert result == {"html": [FINE, "", "<p>é\u2028東</p>\n"]}
    with pytest.raises(InvalidParams, match="1000"):
        await host.call("markdown.render", texts=[""] * 1001)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("a" * MAX_CHARACTERS, 30),
        ("> " * 200 + "deep", 30),
        ("[a]: http://h/" + "x" * 10_000 + "\n\n" + "[a] " * 1000, 30),
        ("![" * 240_000, 0.5),
    ],
    ids=["long", "deep", "swelling", "slow"],
)
async def test_a_hard_text_stays_whole_and_plain_and_spoils_no_other(text, seconds):
    renderer = Renderer(seconds)
    html = await renderer.render([text + "<b>", "*a*"], "")
    await renderer.stop()
    assert html == [f'<pre class="plain">{text.replace(">", "&gt;")}&lt;b&gt;</pre>\n', FINE]


async def test_what_is_left_when_a_call_is_out_of_time_stays_plain():
    assert await Renderer().render(["*a*"], "", seconds=0) == ['<pre class="plain">*a*</pre>\n']


async def test_one_call_cannot_swell_without_end(monkeypatch):
    monkeypatch.setattr("gateway.rendering.renderer._MAX_HTML_FOR_A_CALL", len(FINE) + 1)
    renderer = Renderer()
    assert await renderer.render(["*a*"] * 3, "") == [FINE, FINE, '<pre class="plain">*a*</pre>\n']
    await renderer.stop()


async def finishing_order(renderer, calls):
    """The calls are made in the order given. Returns each one's name and HTML, in the order in which they end."""
    ended = []

    async def render(name, text, scope):
        ended.append((name, *await renderer.render([text], scope)))

    await asyncio.gather(*(render(*call) for call in calls))
    await renderer.stop()
    return ended


@pytest.mark.parametrize("hard", ["![" * 240_000, "![" * 3000], ids=["long", "short but slow"])
async def test_a_short_text_does_not_wait_for_hard_ones_even_of_the_same_owner(hard):
    renderer = Renderer(0.5 if len(hard) > 10_000 else 30)
    await renderer.render(["start"], "")
    ended = await finishing_order(renderer, [("hard", hard, "")] * 2 + [("short", "*a*", "")])
    assert ended[0] == ("short", FINE)
    assert ended[1][1].startswith("<pre" if len(hard) > 10_000 else "<p>![")


@pytest.mark.parametrize("text", ["*a*", "*a*".ljust(20_000)], ids=["short", "long"])
async def test_owners_take_turns(text):
    ended = await finishing_order(Renderer(), [("ann", text, "ann")] * 8 + [("bob", text, "bob")])
    assert ended[1] == ("bob", FINE)


def test_the_server_starts_without_the_libraries():
    code = "import sys, gateway.transport.server; print({'markdown_it', 'pygments'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
