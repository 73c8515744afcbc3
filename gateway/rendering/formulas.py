"""Rules for the Markdown parser that find LaTeX.

The rules of mdit-py-plugins take `$HOME/$USER` for a formula, and miss one that follows a line of text directly.
"""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_CLOSING = {"$$": "$$", "\\[": "\\]"}
_MAX_LINES = 200
_INLINE = re.compile(
    r"""
    (?<![$A-Za-z0-9]) \$ (?P<dollar> (?:\\.|[^\\$`])++ ) (?<!") \$
        (?: (?![$A-Za-z0-9_{(]) | (?=(?:st|nd|rd|th|s)\b) )  # What follows is no price or variable, but may be "th".
    | (?<!\$) \$\$ (?P<dollars> (?:\\.|[^\\$`])++ ) \$\$ (?!\$)
    | \\\( (?P<parentheses> (?:\\[^()]|[^\\`])++ ) \\\)
    | \\\[ (?P<brackets> (?:\\[^][]|[^\\`])++ ) \\\]
    """,
    re.DOTALL | re.VERBOSE,
)
_SIGN_OF_MATH = re.compile(r"[\\^_=+<>]")
_TWO_WORDS = re.compile(r"[^\W\d_]{3}\s+[^\W\d_]{3}")


class Formula(NamedTuple):
    source: str  # with its delimiters
    latex: str
    is_display: bool


def formula_at(text: str, start: int, end: int) -> Formula | None:
    """The formula that begins at `start`, unless it looks like prices, shell variables or escaped brackets."""
    if not (found := _INLINE.match(text, start, end)):
        return None
    kind = str(found.lastgroup)
    latex = found[kind]
    if not latex.strip(" \n-–,/") or (_TWO_WORDS.search(latex) and not _SIGN_OF_MATH.search(latex)):
        return None
    is_padded = kind == "dollar" and latex != latex.strip()
    if is_padded and (latex[0] != " " or latex[-1] != " " or "\n" in latex):
        return None
    is_doubtful = kind == "brackets" or (is_padded and not re.fullmatch(" [A-Za-z] ", latex))
    if is_doubtful and not _SIGN_OF_MATH.search(latex):
        return None
    return Formula(found[0], latex.strip(), kind in ("dollars", "brackets"))


def find_formulas(parser: MarkdownIt) -> None:
    """A plugin. It adds tokens of the type `formula`, which have a `Formula` in their `meta`."""
    parser.inline.ruler.before("escape", "formula", _inline)
    parser.block.ruler.after("fence", "formula", _block, {"alt": ["paragraph", "reference", "blockquote", "list"]})


def _inline(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\" or not (formula := formula_at(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("formula", "math", 0).meta["formula"] = formula
    state.pos += len(formula.source)
    return True


def _block(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own. Without this rule, a line of it such as `- b` or `=` would be Markdown."""
    start = state.bMarks[first] + state.tShift[first]
    closing = _CLOSING.get(state.src[start : start + 2])
    if closing is None or state.is_code_block(first):
        return False
    for last in range(first, min(end, first + _MAX_LINES)):
        line = state.src[start + 2 if last == first else state.bMarks[last] : state.eMarks[last]]
        if "`" in line or state.isEmpty(last):
            return False
        if closing in line:
            break
    else:
        return False
    if line.partition(closing)[2].strip():
        return False
    source = state.getLines(first, last + 1, state.blkIndent, False).strip()
    if not (latex := source[2:-2].strip()):
        return False
    if not silent:
        token = state.push("formula", "math", 0)
        token.meta["formula"], token.map = Formula(source, latex, True), [first, last + 1]
        state.line = last + 1
    return True
