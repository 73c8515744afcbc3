"""Edits a reply's Markdown as little as it can, so that it keeps to its own place in a file of many messages.

Raw HTML would vanish in a viewer, a large heading would pass for a speaker, the definition of a link or a footnote
would apply to every message, and a fence that is left open would swallow the rest. The edits use patterns, which can
misread odd text, so a parser has the last word.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from gateway.rendering.formulas import formula_at

_MAX_NESTING = 100
_LONGEST_CHECKED = 20_000  # Parsing a paragraph can take far longer than its length suggests.
_NEXT_MESSAGE = "\n\n## next"
_MAY_NEED_INLINE_EDITS = re.compile(r"<[A-Za-z/!?]|\]:|!\[")
_MAY_NEED_EDITS = re.compile(rf"{_MAY_NEED_INLINE_EDITS.pattern}|```|~~~|#(?:\s|$)|[-=][ \t]*$", re.MULTILINE)
_TAG = re.compile(r"<(?=[A-Za-z/!?])")
_FOOTNOTE = re.compile(r"^ *\[\^[^][\s]+\]:", re.MULTILINE)
_INLINE = re.compile(
    r"""
    (?P<kept> \\[^<] | (?P<ticks>`++) .*? (?<!`)(?P=ticks)(?!`) | `++ | <https?://[^\s<>`]*+> )
    | (?P<tag> \\< | <(?=[A-Za-z/!?]) )
    | (?P<definition> \]: )
    | (?P<remote_image> !(?=\[[^][]*+\]\((?:https?:)?//) )
    | (?P<url> (?:://|www\.) [^\s<`]{0,2000}+ ` )  # GitHub takes this backtick as part of the URL.
    | (?P<dollar> \$ )
    """,
    re.DOTALL | re.VERBOSE,
)
_REPLACEMENTS = {"tag": "&lt;", "definition": "]\\:", "remote_image": ""}


def _parser(*, html: bool, tables: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": html, "maxNesting": _MAX_NESTING}).disable("inline")
    return parser.enable("table") if tables else parser


_AS_MEANT = _parser(html=False, tables=True).disable("reference")
_VIEWERS = _parser(html=True, tables=True), _parser(html=True, tables=False)
_INLINE_VIEWER = MarkdownIt("commonmark")


class _Ambiguous(Exception):
    """Viewers disagree on where code begins, or it would take too long to find out."""


def contain(text: str) -> str | None:
    """None if the edits were not enough."""
    if not _MAY_NEED_EDITS.search(text):
        return text
    tokens = _AS_MEANT.parse(text + _NEXT_MESSAGE)
    lines: list[str | None] = [*text.split("\n")]
    if tokens[-1].type == "fence":
        lines.append(tokens[-1].markup)
    try:
        for token, following in pairwise(tokens[:-3] if tokens[-1].type == "heading_close" else tokens):
            if token.type in ("paragraph_open", "heading_open", "tr_open") and token.map:
                start, end = token.map
                source = "\n".join(line or "" for line in lines[start:end])
                if token.type == "heading_open":
                    source = _smaller_heading(source, token, following.content)
                cells = re.split(r"(?<!\\)(\|)", source) if token.type == "tr_open" else [source]
                lines[start:end] = ["".join(map(_edit_inline, cells)), *[None] * (end - start - 1)]
    except _Ambiguous:
        return None
    edited = "\n".join(line for line in lines if line is not None)
    viewers = _VIEWERS if any(token.type == "table_open" for token in tokens) else _VIEWERS[:1]
    return edited if all(_is_contained(edited, viewer) for viewer in viewers) else None


def _smaller_heading(source: str, heading: Token, content: str) -> str:
    hashes = "#" * min(int(heading.tag[1]) + 2, 6)
    if heading.markup.startswith("#"):
        return source.replace(heading.markup, hashes, 1)
    if re.search(r"^\s*(\$\$|\\\[)", content, re.MULTILINE):  # This is a formula with `=` on a line of its own.
        above, _, underline = source.rpartition("\n")
        return f"{above} {underline.lstrip('> ')}"
    lines = [line.strip() for line in content.split("\n")]
    containers = source.partition("\n")[0].rstrip().removesuffix(lines[0])
    return f"{containers}{hashes} {' '.join(lines)}{' #' if content.endswith('#') else ''}"


def _edit_inline(source: str) -> str:
    if not _MAY_NEED_INLINE_EDITS.search(source):
        return source
    if len(source) > _LONGEST_CHECKED:
        raise _Ambiguous
    return "".join(_inline_pieces(source))


def _inline_pieces(source: str) -> Iterator[str]:
    at = 0
    while found := _INLINE.search(source, at):
        yield source[at : found.start()]
        at = found.end()
        if found["url"]:
            raise _Ambiguous
        if found["dollar"] and (formula := formula_at(source, found.start(), len(source))):
            yield _TAG.sub("< ", formula.source).replace("]:", "] :")  # LaTeX ignores spaces, but not `&lt;`.
            at = found.start() + len(formula.source)
        else:
            yield _REPLACEMENTS.get(str(found.lastgroup), found[0])
    yield source[at:]


def _is_contained(text: str, viewer: MarkdownIt) -> bool:
    found: dict[str, object] = {}
    tokens = viewer.parse(text + _NEXT_MESSAGE, found)
    if found.get("references") or tokens[-1].tag != "h2":
        return False
    return not any(
        token.type == "html_block"
        or token.tag in ("h1", "h2")
        or token.level >= _MAX_NESTING - 1
        or (token.type == "inline" and (_FOOTNOTE.search(token.content) or _may_hold_html(token.content)))
        for token in tokens[:-3]
    )


def _may_hold_html(paragraph: str) -> bool:
    if not _TAG.search(paragraph):
        return False
    if len(paragraph) > _LONGEST_CHECKED:
        return True
    return any(token.type == "html_inline" for token in _INLINE_VIEWER.parseInline(paragraph)[0].children or ())
