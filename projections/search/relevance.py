"""How well an entry matches. Only that entry counts, so both indexes agree, and later writes reorder nothing."""

from collections.abc import Sequence

from projections.search.parts import Part, Passage
from projections.search.patterns import Pattern

# What people and models said to each other tells more of a session than what passed through its tools.
WEIGHTS: dict[Part, float] = {
    "title": 4,
    "prompt": 2,
    "reply": 2,
    "summary": 1.5,
    "tool-call": 1.25,
    "reasoning": 1,
    "tool-result": 1,
    "context": 0.5,
}
# These are the usual constants of BM25, and the length of an ordinary passage in characters.
_K1, _B, _USUAL_LENGTH = 1.2, 0.75, 600
_PHRASE_BONUS = 4
_SCALE = 10**6  # Scores are whole numbers, so that a cursor holds one exactly.


def score(passages: Sequence[Passage], pattern: Pattern) -> int:
    """The sum of each term's BM25 score in its best passage, without word rarity. It is 0 if a term is missing."""
    best: list[float] = []
    for part, text in passages:
        damping = _K1 * (1 - _B + _B * len(text) / _USUAL_LENGTH)
        scores = [WEIGHTS[part] * count / (count + damping) for count in pattern.counts(text)]
        best = list(map(max, best, scores)) if best else scores
    if not (best and all(best)):
        return 0
    is_phrase = pattern.as_phrase and any(pattern.as_phrase.counts(text)[0] for _, text in passages)
    return 1 + int(sum(best) * (_PHRASE_BONUS if is_phrase else 1) * _SCALE)
