"""A query as an expression of FTS5. Tokens hold only letters and digits, so no query can write its syntax."""

from itertools import product
from math import prod

from persistence.queries import queries_beside
from projections.search.patterns import Term, Word
from projections.search.query import Query
from projections.sqlite.reader import Reader
from projections.sqlite.words import COLUMNS, LONG_WORD_MARK, owner_mark

SQL = queries_beside(__file__)

# How many words of the vocabulary may stand in for an open word. Each costs a look in every segment of the index.
_FEW, _MANY = 48, 2000
_MOST_OPEN_TERMS = 8
_MOST_TRIGRAMS = 16


async def expression_for(query: Query, reader: Reader, *, thorough: bool) -> str:
    """It finds every entry that has the query's terms. Where a word is open, it may find others too."""
    columns = " ".join(COLUMNS[part] for part in query.parts)
    needed = [any_of([f'"{owner_mark(query.scope, part)}"' for part in query.parts])]
    open_terms = [term for term in query.pattern.terms if _is_open(term)]
    for term in query.pattern.terms:
        if not _is_open(term):
            needed.append(f'{{{columns}}}: "{" ".join(word.text for word in term)}"')
    if open_terms and (await reader.fetch(SQL.last_word))[0][0]:
        for term in open_terms[:_MOST_OPEN_TERMS]:
            choices = [await _choices(word, reader, thorough=thorough) for word in term]
            if found := _in_a_row([some for some in choices if some]):
                needed.append(f'({{{columns}}}: {found} OR "{LONG_WORD_MARK}")')
    return " AND ".join(needed)


def any_of(expressions: list[str]) -> str:
    return f"({' OR '.join(expressions)})"


def _is_open(term: Term) -> bool:
    return any(word.is_open for word in term)


def _in_a_row(choices: list[list[str]]) -> str:
    """One of each list in turn. Only the first and last words of a term can have more than one choice."""
    if not choices:
        return ""
    if len(choices) == 1 or prod(map(len, choices)) <= _FEW:
        return any_of([" + ".join(words) for words in product(*choices)])
    apart = filter(None, map(_in_a_row, (choices[:1], choices[1:-1], choices[-1:])))
    return f"({' AND '.join(apart)})"


async def _choices(word: Word, reader: Reader, *, thorough: bool) -> list[str]:
    """What the word may be in the text. Nothing if it may be too many things to name."""
    itself = f'"{word.text}"'
    if not word.is_open:
        return [itself]
    most = _MANY if thorough and word.open_start else _FEW
    values = {"glob": "*" * word.open_start + word.text + "*" * word.open_end, "count": most + 1}
    if not word.open_start:
        rows = await reader.fetch(SQL.words_with_prefix, prefix=word.text, count=most + 1)
    elif trigrams := [f'"{word.text[at : at + 3]}"' for at in range(len(word.text) - 2)][:_MOST_TRIGRAMS]:
        rows = await reader.fetch(SQL.words_with_trigrams, trigrams=" ".join(trigrams), **values)
    elif thorough:
        rows = await reader.fetch(SQL.words_like, **values)
    else:
        return []
    if len(rows) <= most:
        return [f'"{found}"' for (found,) in rows] or [itself]
    # FTS5 can find a prefix by itself, but it gathers every entry that has one before it gives the newest.
    return [f"{itself}*"] if thorough and not word.open_start else []
