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
    html = await renderer.render([text + "<b>", "*a*"])
    await renderer.stop()
    assert html == [f'<pre class="plain">{text.replace(">", "&gt;")}&lt;b&gt;</pre>\n', FINE]


async def test_what_is_left_when_a_call_is_out_of_time_stays_plain():
    assert await Renderer().render(["*a*"], seconds=0) == ['<pre class="plain">*a*</pre>\n']


def test_the_server_starts_without_the_libraries():
    code = "import sys, gateway.transport.server; print({'markdown_it', 'pygments'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
