import re
from html import escape, unescape
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.rendering.markup import to_html

LINK = 'target="_blank" rel="noopener noreferrer"'
TAGS = "p br hr a img em strong s code pre span ul ol li blockquote h1 h2 h3 h4 h5 h6 table thead tbody tr th td"
ATTRIBUTES = "href src alt title class align start target rel data-language"
TAGS += " details summary math semantics annotation mrow mi mn mo mtext mspace mstyle mfrac msub msup msubsup"
ATTRIBUTES += " display encoding stretchy lspace rspace width"
PIECES = ["<script>", "<img src=x onerror=y>", "[a](", "![a](", ")", "javascript:x", "java&#115;cript:x", "//h/x"]
PIECES += ["http://h/", "data:text/html,x", "data:image/svg+xml;x", '"', ' "t"', "```", "html", "\n", "<", ">", "["]
LATEX = [r"\text{<b>}", r"\text{&#x3c;b&#x3e;}", r"\href{javascript:x}", r"\style{color:red}", r"\class{a}", "{a}"]
LATEX += [r"\unicode{3c}", r"\color{red}", r'\hspace{"><b>}', r"\operatorname{<b>}", "</math>", "^", "_", r"\frac"]
PIECES += ["<think>", "</think>", "$", "$$"]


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


def formulas(text):
    found = re.findall(r'<math display="(\w+)">.*?x-tex">(.*?)</annotation>', to_html(text), re.DOTALL)
    return [(display, unescape(source)) for display, source in found]


@pytest.mark.parametrize(
    ("text", "display", "source"),
    [
        ("so $a_1*b_2*c$.", "inline", "a_1*b_2*c"),
        ("the $n$th costs $5", "inline", "n"),
        ("$5 for $2x<y$", "inline", "2x<y"),
        ("设$x$为", "inline", "x"),
        ("so $ x^2 $ is", "inline", "x^2"),
        (r"so \( \{a\} \) is", "inline", r"\{a\}"),
        ("|a|\n|-|\n|$b$|", "inline", "b"),
        ("so $$a+b$$ is", "block", "a+b"),
        (r"so \[a^2\] is", "block", "a^2"),
        ("So:\n$$\na\n=\nb\n- c\n$$\nnext", "block", "a\n=\nb\n- c"),
        ("1. So:\n   \\[\n   a\n   + b\n   \\]", "block", "a\n+ b"),
        ("> $$\n> a\n> $$", "block", "a"),
    ],
)
def test_a_formula_becomes_mathml_that_keeps_its_source(text, display, source):
    assert formulas(text) == [(display, source)]


@pytest.mark.parametrize(
    ("latex", "mathml"),
    [
        (r"\text{<b>\_}", "<mtext>&lt;b&gt;_</mtext>"),
        (r"\mathbf{AB}", ">\N{MATHEMATICAL BOLD CAPITAL B}</mi>"),
        (r"\begin{aligned}a&=b\end{aligned}", '<mtd columnalign="right"><mi>a</mi></mtd>'),
        (r"\begin{pmatrix}a\end{pmatrix}^T", "<mo>)</mo></mrow><mi>T</mi></msup>"),
        (r"a\hspace{-90em}b", "<mspace></mspace>"),
    ],
)
def test_mathml(latex, mathml):
    assert mathml in to_html(f"${latex}$")


@pytest.mark.parametrize(
    "text",
    [
        *["$5 and $10", "$5-$10", "5$ or 10$", "from $ 5 to $ 10", "$$ or $$$", "US$5, CA$7"],
        *["$HOME and $PATH", "$HOME/$USER", "${A}${B}", "$(pwd)/$(date)", '"$A" "$@"', "echo $$ and kill $$"],
        *[r"$\frac{a}$", r"$\nonsense{<b>}$", r"$\sqrt{a$", "$a^$", r"$\left( a$", "$$a"],
        *["setup.py", "README.md", "example.com", "git@github.com:a/b", "//a.com/b", "www.py", "a <think> tag"],
    ],
)
def test_prices_variables_file_names_and_bad_latex_stay_text(text):
    assert to_html(text) == f"<p>{escape(text)}</p>\n"


def test_code_and_escapes_are_not_formulas():
    assert formulas("`$a$` and $5 or `b$`, \\$c\\$, \\[1\\]\n\n    $$d$$\n\n```\n$$\ne\n$$\n```") == []


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("(https://a.com/_b_/c).", f'(<a href="https://a.com/_b_/c" {LINK}>https://a.com/_b_/c</a>).'),
        ("**http://localhost:80**", f'<strong><a href="http://localhost:80" {LINK}>http://localhost:80</a></strong>'),
        ("www.a.com/b,", f'<a href="https://www.a.com/b" {LINK}>www.a.com/b</a>,'),
        ("`https://a.com`", "<code>https://a.com</code>"),
    ],
)
def test_bare_urls(text, html):
    assert to_html(text) == f"<p>{html}</p>\n"


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("<think>\n*a*\n</think>\n\nb", "*a*", "b"),
        ("\n<thinking>a</thinking>b", "a", "b"),
        ("<think>\na\n\nb", "a\n\nb", ""),
        ("a\n</think>\nb", "a", "b"),
        ("<think>`</think>`\n```\n</think>\n```\n</think>b", "`</think>`\n```\n</think>\n```", "b"),
        ("<think>\n```\na\n</think>b", "```\na", "b"),
    ],
)
def test_reasoning_folds(text, reasoning, answer):
    fold = f'<details class="think"><summary>Reasoning</summary>{to_html(reasoning)}</details>\n'
    assert to_html(text) == fold + to_html(answer)


def test_empty_reasoning_gives_nothing():
    assert (to_html("<think>\n\n</think>\n\nb"), to_html("<think>\n")) == ("<p>b</p>\n", "")
    assert to_html("</think>\n\nb") == "<p>b</p>\n"


@pytest.mark.parametrize("code", ["`{}`", "```\n{}\n```", "~~~\n{}", "    {}", "- ```\n  {}\n  ```"])
def test_tags_in_code_stay_code(code):
    assert "&lt;think&gt;a&lt;/think&gt;" in to_html(code.format("<think>a</think>"))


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


@given(st.lists(st.sampled_from(LATEX), max_size=6).map("".join))
def test_latex_never_becomes_active_markup(latex):
    html = to_html(f"$${latex}$$")
    Checker().feed(html)
    assert not re.search(r"<m[^>]* (href|class)=", html)
