"""Puts stored text into a Markdown file, so that a viewer shows all of it and it changes nothing around it."""

import re

_MARKUP = re.compile(r"[\\`*\[\]<>#&~|$]|(?<![^\W_])_|_(?![^\W_])")
_URL_START = re.compile(r":(?=//)|(?<=www)\.", re.IGNORECASE)
_URL = re.compile(r"(?:://|www\.)[^ \n]*", re.IGNORECASE)
_BLOCK_MARKER = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=:]))", re.MULTILINE)
_LAYOUT = re.compile(r"^\s(?<!\n)|   |\t|\n\n\n|[^\S \n]$", re.MULTILINE)  # A paragraph would lose these.
_LINE_BREAK = re.compile(r"\r\n?")


def escape(text: str) -> str:
    """The text on one line, such as in a heading."""
    return _escape_inline(" ".join(text.split()))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * (max(map(len, re.findall("```+", text)), default=2) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def as_typed(text: str) -> str:
    """Prose stays a paragraph, which a viewer wraps. Text with a layout of its own becomes a code block."""
    text = _LINE_BREAK.sub("\n", text).strip("\n").rstrip()
    if _LAYOUT.search(text):
        return fenced(text)
    escaped = _BLOCK_MARKER.sub(r"\g<0>\\", _escape_inline(text))
    return re.sub(r"(?<=[^\n])\n(?=[^\n])", "  \n", escaped)


def reply(text: str) -> str:
    """Markdown stays Markdown. If it cannot be made harmless, its source is shown."""
    return _contained(text) or fenced(text)


def quoted(title: str, text: str) -> str:
    def quote(body: str) -> str:
        return f"> **{title}**\n>\n> " + _LINE_BREAK.sub("\n", body).replace("\n", "\n> ")

    return _contained(quote(text)) or quote(fenced(text))


def _escape_inline(text: str) -> str:
    """A viewer that makes a link of a bare URL shows its backslashes, so a URL that needs any stays text."""
    escaped = _MARKUP.sub(r"\\\g<0>", text)
    return _URL.sub(lambda url: _URL_START.sub(r"\\\g<0>", url[0]) if "\\" in url[0] else url[0], escaped)


def _contained(text: str) -> str | None:
    from gateway.formats.markdown_reply import contain  # It is imported late so that the gateway starts faster.

    return contain(_LINE_BREAK.sub("\n", text).strip("\n"))
