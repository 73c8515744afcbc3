from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.rendering.markup import to_html

LINK = 'target="_blank" rel="noopener noreferrer"'
TAGS = "p br hr a img em strong s code pre span ul ol li blockquote h1 h2 h3 h4 h5 h6 table thead tbody tr th td"
ATTRIBUTES = "href src alt title class align start target rel data-language"
PIECES = ["<script>", "<img src=x onerror=y>", "[a](", "![a](", ")", "javascript:x", "java&#115;cript:x", "//h/x"]
PIECES += ["http://h/", "data:text/html,x", "data:image/svg+xml;x", '"', ' "t"', "```", "html", "\n", "<", ">", "["]


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("~~a~~\r\n<b>", "<p><s>a</s><br />\n&lt;b&gt;</p>"),
        ("|a|\n|-:|\n|b|", '<td align="right">b</td>'),
        ("```py\npass\n```", '<pre class="highlight" data-language="py"><code><span class="k">pass</span>\n</code>'),
        ('```"><x\n<y>', 'data-language="&quot;&gt;&lt;x"><code>&lt;y&gt;'),
        ("    <y>", '<pre class="highlight" data-language=""><code>&lt;y&gt;'),
        ("![a](https://h/i.png)", f'<p><a class="remote-image" href="https://h/i.png" {LINK}>a</a></p>'),
        ("[![a](https://h/i.png)](https://h/)", f'<p><a href="https://h/" {LINK}>a</a></p>'),
        ("![a](data:image/png;base64,AA)", '<img src="data:image/png;base64,AA" alt="a">'),
        ("[a](src/a.py)", '<a title="src/a.py">a</a>'),
    ],
)
def test_markdown(text, html):
    assert html in to_html(text)


class Checker(HTMLParser):
    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        assert tag in TAGS.split()
        assert attrs.keys() <= set(ATTRIBUTES.split())
        assert attrs.get("href", "http://").startswith("http://")
        assert "src" not in attrs


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_text_never_becomes_active_markup(text):
    Checker().feed(to_html(text))
