"""The short cuts for long texts give what tokenising all of the text gives."""

from random import Random

import pytest

from projections import tokens as tokens_module
from projections.search.patterns import Words
from projections.search.snippets import snippet
from projections.tokens import flatten, index_text, parse_query, tokens

WORDS = [
    "cat",
    "CAT",
    "dog",
    "x1",
    "café",
    "cafe",
    "e\u0301",
    "\u0301",
    "½",
    "ｃａｔ",
    "历",
    "史",
    "ｶﾞ",
    "Кот",
    "\ufe0f",
]
BETWEEN = ["", "", " ", " ", "?", ", ", "\n", "✓", " │ ", "。", "🚆", "_", "".join(map(chr, range(0x2190, 0x21C0)))]


def texts(count):
    rng = Random(1)
    for _ in range(count):
        yield "".join(rng.choice(WORDS) + rng.choice(BETWEEN) for _ in range(rng.choice([1, 3, 12]))), rng


def test_the_index_gets_the_same_tokens():
    for text, _ in texts(3000):
        assert flatten(index_text([text])).split() == [token.encode() for token, _, _ in tokens(text)]


def test_a_snippet_marks_the_first_place_where_the_tokens_are():
    for text, rng in texts(3000):
        for phrase in parse_query('"{}"'.format(" ".join(rng.choices(WORDS, k=rng.randint(1, 2))))):
            every = list(tokens(text))
            runs = (every[at : at + len(phrase)] for at in range(len(every)))
            first = next((run for run in runs if tuple(token for token, _, _ in run) == phrase), None)
            _, shown, marks = snippet([("reply", text)], Words([phrase]))
            assert bool(marks) == bool(first)
            if first:
                assert shown[slice(*marks[0])].startswith(text[first[0][1] : first[-1][2]])


@pytest.mark.parametrize("query", ["needle", '"the needle"', "café"])
def test_only_the_words_that_are_not_ascii_are_tokenised(monkeypatch, query):
    text, phrases, made = "✓ naïve " + "test passed │ " * 10_000 + "the needle café", parse_query(query), []

    def counted(*where):
        made.extend(found := list(tokens(*where)))
        return iter(found)

    monkeypatch.setattr(tokens_module, "tokens", counted)
    _, shown, ((start, end),) = snippet([("reply", text)], Words(phrases))
    assert shown[start:end] == query.strip('"')
    assert flatten(index_text([text])).split()[-4:] == b"passed the needle cafe".split()
    assert [token for token, _, _ in made] == ["naive", "cafe"] * 2
