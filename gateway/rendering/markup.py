"""Markdown to HTML. Some texts take very long to parse, so the gateway runs this in the process of `renderer`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from typing import Any

from linkify_it import LinkifyIt
from markdown_it import MarkdownIt
from markdown_it.common.utils import unescapeAll
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from gateway.rendering.formulas import find_formulas
from gateway.rendering.fragments import LINK_ATTRIBUTES, image, is_embedded_image, is_link, plain, reasoning
from gateway.rendering.mathml import to_mathml
from gateway.rendering.thinking import split_reasoning

_MAX_HIGHLIGHTED_CHARACTERS = 50_000
_MAX_NESTING = 100
_FORMATTER = HtmlFormatter(nowrap=True)


class _Html(RendererHTML):
    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        language = re.split(r"[\s,:{]", unescapeAll(token.info).strip())[0][:40]
        code = _highlighted(token.content, language)
        return f'<pre class="highlight" data-language="{escape(language)}"><code>{code}</code></pre>\n'

    code_block = fence

    def formula(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        source, latex, is_display = tokens[idx].meta["formula"]
        return to_mathml(latex, is_display) or (plain(source) if tokens[idx].block else escape(source))

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        url, alt = str(token.attrs["src"]), self.renderInlineAsText(token.children, options, env)
        # A remote image would become a link, and links cannot nest, so inside a link only its alt text is shown.
        return escape(alt or "image") if env.get("in_link") and not is_embedded_image(url) else image(url, alt)

    def link_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        env["in_link"] = True
        url, title = str(tokens[idx].attrs["href"]), tokens[idx].attrs.get("title")
        if not is_link(url):  # A target such as a path in an agent's workspace cannot be opened from the page.
            return f'<a title="{escape(url[:500])}">'
        titled = f' title="{escape(str(title))}"' if title else ""
        return f'<a href="{escape(url)}"{titled} {LINK_ATTRIBUTES}>'

    def link_close(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        env["in_link"] = False
        return "</a>"

    def th_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        # The page's Content-Security-Policy forbids the style attribute that the library would write.
        side = str(tokens[idx].attrs.get("style", "")).removeprefix("text-align:")
        return f'<{tokens[idx].tag} align="{side}">' if side else f"<{tokens[idx].tag}>"

    td_open = th_open


def _bare_links() -> LinkifyIt:
    """Only what is surely an address: `setup.py` and `README.md` end in the domains of countries."""
    links = LinkifyIt(options={"fuzzy_link": False, "fuzzy_email": False}).add("//", None).add("ftp:", None)
    rest = re.compile(f"^(?=[^./]+\\.){links.re['src_host_port_strict']}{links.re['src_path']}", re.IGNORECASE)
    return links.add(
        "www.", {"validate": rest, "normalize": lambda _, link: setattr(link, "url", f"https://{link.url}")}
    )


_OPTIONS = {"html": False, "breaks": True, "linkify": True, "maxNesting": _MAX_NESTING}
_PARSER = MarkdownIt("commonmark", _OPTIONS, renderer_cls=_Html).use(find_formulas)
_PARSER.enable(["table", "strikethrough", "linkify"])
_PARSER.linkify = _bare_links()


def to_html(text: str) -> str | None:
    """None if the text nests so deeply that the parser would leave some of it out."""
    pieces = []
    for part in split_reasoning(text):
        if (html := _markdown(part.text)) is None:
            return None
        pieces.append(reasoning(html) if part.is_reasoning else html)
    return "".join(pieces)


def _markdown(text: str) -> str | None:
    tokens = _PARSER.parse(text)
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        return None
    return str(_PARSER.renderer.render(tokens, _PARSER.options, {}))


def _highlighted(code: str, language: str) -> str:
    lexer = len(code) <= _MAX_HIGHLIGHTED_CHARACTERS and _lexer(language)
    return highlight(code, lexer, _FORMATTER) if lexer else escape(code)


@lru_cache(maxsize=256)
def _lexer(language: str) -> Lexer | None:
    """For a name that it does not know, Pygments looks through every installed package."""
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None
