"""Hits that hold only some of a query's terms. Models search as on the web, with more words than one message holds."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

from gateway.cli.mcp.terms import bare
from gateway.remote import Remote

_MOST_TERMS = 10
_HITS_OF_A_TERM = 50


class PartialHit(NamedTuple):
    hit: Any  # of the rarest term
    terms: list[str]  # those that its session or message holds, rarest first


async def partial_hits(gateway: Remote, params: dict[str, Any], terms: list[str], shown: list[Any]) -> list[PartialHit]:
    """Search for each term alone. What has the most and the rarest terms comes first, unless it is already `shown`."""
    place = "sessionId" if params["group"] else "messageId"
    hits: dict[str, list[Any]] = {}
    for term in _telling(terms):
        alone = params | {"query": term, "match": "substring", "limit": _HITS_OF_A_TERM}
        hits[term] = (await gateway.call("session.search", **alone))["items"]
    found: dict[str, PartialHit] = {}
    scores = defaultdict[str, float](float)
    for term in sorted(hits, key=lambda term: len(hits[term])):
        for hit in hits[term]:
            found.setdefault(hit[place], PartialHit(hit, [])).terms.append(term)
            # This is inverse document frequency. A term with one hit adds 3.9, and one that fills its page adds 0.7.
            scores[hit[place]] += math.log(1 + _HITS_OF_A_TERM / len(hits[term]))
    for hit in shown:
        scores.pop(hit[place], None)
    return [found[where] for where in sorted(scores, key=scores.__getitem__, reverse=True)]


def _telling(terms: list[str]) -> list[str]:
    """The longest terms. A word of one or two Latin letters is inside nearly every text."""
    kept = [term for term in dict.fromkeys(map(bare, terms)) if len(term) > 2 or not term.encode().isalnum()]
    return sorted(kept, key=len, reverse=True)[:_MOST_TERMS]
