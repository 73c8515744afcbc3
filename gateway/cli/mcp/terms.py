"""The terms of a model's query: its quoted phrases, and whatever else stands between spaces."""

import re

from projections.search.patterns import pattern_for

_TERM = re.compile(r'"[^"]+"|\S+')


def split_terms(query: str) -> list[str]:
    """Quotes ask for whole words. They are dropped from a term that has none, such as "=>"."""
    terms = _TERM.findall(query)
    return [term[1:-1] if is_quoted(term) and has_no_word(term) else term for term in terms]


def has_no_word(term: str) -> bool:
    return pattern_for(term, "words").is_empty


def is_quoted(term: str) -> bool:
    return len(term) > 2 and term[0] == term[-1] == '"'


def bare(term: str) -> str:
    """Without the punctuation of the sentence that it stood in."""
    return term.strip("\"'`,;:.?!") or term
