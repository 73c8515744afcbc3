"""LaTeX to MathML that is safe to show.

The converter's own serialiser escapes nothing, and it passes on `\\href` and `\\style`. So this writes out its tree.
"""

import re
import unicodedata
from contextlib import suppress
from html import escape, unescape
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

_ARGUMENTS = {"mfrac": 2, "mroot": 2, "msub": 2, "msup": 2, "msubsup": 3, "munder": 2, "mover": 2, "munderover": 3}
_TAGS = re.compile(r"mi|mn|mo|mtext|mspace|mrow|msqrt|mstyle|mpadded|mphantom|menclose|mtable|mtr|mtd")
_SETTINGS = re.compile(
    r"accent|accentunder|columnalign|columnlines|displaystyle|fence|form|largeop|linebreak|mathvariant|movablelimits"
    r"|notation|rowlines|scriptlevel|separator|stretchy"
)
_LENGTHS = re.compile(r"width|height|depth|lspace|rspace|voffset|minsize|maxsize|linethickness")
# A long one could move a formula over the text around it.
_SHORT_LENGTH = re.compile(r"(\+?[0-4]|[+-]?0?)(\.\d+)?(em|ex|pt|px)?")
_ENTITY = re.compile(r"&#x[0-9A-Fa-f]{1,6};")
_UNKNOWN_COMMAND = re.compile(r"\\[A-Za-z]+|&$")
# The converter lacks these environments, but has ones that look the same.
_SIMILAR = {"aligned": "align*", "eqnarray": "align*", "gather": "matrix", "gathered": "matrix", "dcases": "cases"}
_LACKING = re.compile(rf"(\\(?:begin|end))\{{({'|'.join(_SIMILAR)})\*?\}}")
_WRAPPER = re.compile(r"\\(?:begin|end)\{(?:equation\*?|displaymath)\}|\\label\{[^{}]*\}")
# Unicode has these letters outside of its mathematical alphabets, under other names.
_OLDER_NAMES = {"DOUBLE-STRUCK": "DOUBLE-STRUCK", "SCRIPT": "SCRIPT", "FRAKTUR": "BLACK-LETTER"}


def to_mathml(latex: str, is_display: bool) -> str | None:
    """None if the LaTeX is wrong, or uses a command that the converter lacks."""
    display = "block" if is_display else "inline"
    try:
        known = _WRAPPER.sub("", _LACKING.sub(lambda found: f"{found[1]}{{{_SIMILAR[found[2]]}}}", latex))
        body = _write(convert_to_element(known, display=display)[0]) if _is_balanced(latex) else None
    except Exception:  # The converter's errors have no common base, and bad input also gives IndexError and others.
        return None
    source = f'<annotation encoding="application/x-tex">{escape(latex)}</annotation>'
    return body and f'<math display="{display}"><semantics>{body}{source}</semantics></math>'


def _is_balanced(latex: str) -> bool:
    unescaped = re.sub(r"\\.", "", latex)
    return unescaped.count("{") == unescaped.count("}")


def _write(element: Element) -> str:
    tag = element.tag if element.tag in _ARGUMENTS or _TAGS.fullmatch(element.tag) else "mrow"
    text = _ENTITY.sub(lambda entity: unescape(entity[0]), element.text or "")
    if len(element) < _ARGUMENTS.get(tag, 0) or (tag == "mi" and _UNKNOWN_COMMAND.match(element.text or "")):
        raise ValueError("an argument is missing, or a command is unknown")
    attributes = "".join(f' {name}="{escape(value)}"' for name, value in element.items() if _is_harmless(name, value))
    children = [_write(child) for child in element]
    if tag == "mtext":  # Browsers do not lay out a formula inside text, which is what `\href` makes.
        tag, text = "mrow" if children else tag, re.sub(r"\\([_%$&#{}])", r"\1", text)
    if variant := element.get("mathvariant"):
        text = "".join(_styled(character, variant.upper().replace("BOLD-", "BOLD ")) for character in text)
    elif tag == "mi" and len(text) > 1:  # As an identifier, `\sin x` would read "sinx".
        tag, attributes = "mo", ' lspace="0.1em" rspace="0.1em"'
    if tag in _ARGUMENTS and (extra := len(children) - _ARGUMENTS[tag]):  # A matrix's brackets come as arguments.
        children[: extra + 1] = [f"<mrow>{''.join(children[: extra + 1])}</mrow>"]
    return f"<{tag}{attributes}>{escape(text)}{''.join(children)}</{tag}>"


def _is_harmless(name: str, value: str) -> bool:
    return bool(_SETTINGS.fullmatch(name) or (_LENGTHS.fullmatch(name) and _SHORT_LENGTH.fullmatch(value)))


def _styled(character: str, style: str) -> str:
    """Chromium ignores `mathvariant`, so a bold or script letter has to be the Unicode character for it."""
    letter = re.sub(r"^(LATIN|GREEK) | LETTER", "", unicodedata.name(character, ""))
    for name in (f"MATHEMATICAL {style} {letter}", f"{_OLDER_NAMES.get(style)} {letter}"):
        with suppress(KeyError):
            return unicodedata.lookup(name)
    return character
