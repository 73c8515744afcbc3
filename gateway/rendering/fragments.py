"""Pieces of safe HTML that need no Markdown parser, and the colours of code."""

import re
from functools import cache
from html import escape

LINK_ATTRIBUTES = 'target="_blank" rel="noopener noreferrer"'


def is_link(url: str) -> bool:
    return url[:8].lower().startswith(("http://", "https://", "mailto:"))


def is_embedded_image(url: str) -> bool:
    return re.match(r"data:image/(gif|png|jpeg|webp);", url, re.IGNORECASE) is not None


def image(url: str, alt: str) -> str:
    """Fetching a remote image would tell its server who reads the text, so a remote image becomes a link."""
    if is_embedded_image(url):
        return f'<img src="{escape(url)}" alt="{escape(alt)}">'
    if is_link(url):
        return f'<a class="remote-image" href="{escape(url)}" {LINK_ATTRIBUTES}>{escape(alt or "image")}</a>'
    return escape(alt or "[image]")


def plain(text: str) -> str:
    return preformatted(escape(text))


def preformatted(escaped: str) -> str:
    return f'<pre class="plain">{escaped}</pre>\n'


def reasoning(html: str) -> str:
    return f'<details class="think"><summary>Reasoning</summary>{html}</details>\n' if html else ""


@cache
def code_colours(style: str, scope: str) -> str:
    """CSS for a Pygments style, with no background. `scope` is a selector for what holds the code."""
    from pygments.formatters.html import HtmlFormatter

    rules = HtmlFormatter(style=style).get_token_style_defs(f"{scope} .highlight")  # type: ignore[no-untyped-call]
    # The style for errors is dropped, because lexers flag harmless text such as `...` in JSON.
    return "".join(f"{rule}\n" for rule in rules if " .err " not in rule)
