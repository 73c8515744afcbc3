"""Puts stored text into a Markdown file, so that a viewer shows all of it and it changes nothing around it."""

import re

_INLINE_MARKUP = r"[\\`*\[\]<>#&~|$]|(?<![^\W_])_|_(?![^\W_])"
# A viewer that makes a link of a bare URL takes its backslashes literally, so a URL that needs any is not left bare.
_MARKUP = re.compile(rf"{_INLINE_MARKUP}|(?::(?=//)|(?<=www)\.)(?=\S{{0,2000}}?(?:{_INLINE_MARKUP}))", re.IGNORECASE)
_BLOCK_MARKER = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=:]))", re.MULTILINE)
_LAYOUT = re.compile(r"^\s(?<!\n)|   |\t|\n\n\n|[^\S \n]$", re.MULTILINE)  # A paragraph would lose these.
_LINE_BREAK = re.compile(r"\r\n?")


def escape(text: str) -> str:
    """The text on one line, such as in a heading."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * (max(map(len, re.findall("```+", text)), default=2) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def as_typed(text: str) -> str:
    """Prose stays a paragraph, which a viewer wraps. Text with a layout of its own becomes a code block."""
    text = _LINE_BREAK.sub("\n", text).strip("\n").rstrip()
    if _LAYOUT.search(text):
        return fenced(text)
    escaped = _BLOCK_MARKER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", text))
    return re.sub(r"(?<=[^\n])\n(?=[^\n])", "  \n", escaped)


def reply(text: str) -> str:
    """Markdown stays Markdown. If it cannot be made harmless, its source is shown."""
    return _contained(text) or fenced(text)


def quoted(title: str, text: str) -> str:
    def quote(body: str) -> str:
        return f"> **{title}**\n>\n> " + _LINE_BREAK.sub("\n", body).replace("\n", "\n> ")

    return _contained(quote(text)) or quote(fenced(text))


def _contained(text: str) -> str | None:
    from gateway.formats.markdown_reply import contain  # It is imported late so that the gateway starts faster.

    return contain(_LINE_BREAK.sub("\n", text).strip("\n"))
