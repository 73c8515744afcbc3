"""What one owner's calls cost among 100 owners, and among 10,000."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import corpus
from benchmarks.corpus import COMMON, WrongAnswer, check
from benchmarks.pages import messages_of
from benchmarks.postgres.server import Replica
from benchmarks.postgres.stores import MESSAGES, Owners, filled_database
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import timed
from benchmarks.turns import Figures, interleave

_CALLS = 100
_MIDDLING = corpus.WORDS[len(corpus.WORDS) * 3 // 4]  # About one session in fifty has it, whoever owns them.


def _calls(replica: Replica, owners: Owners, choose_owner: Callable[[], int], rng: random.Random) -> Figures:
    def call(method: str, **params: Any) -> tuple[float, Any]:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        ms, reply = timed(replica.post, f"/rpc?owner={owners.name(owner)}", request)
        if "error" in reply:
            raise WrongAnswer(f"{method}: {reply['error']}")
        return ms, reply["result"]

    def listed(expected: list[int], **filters: str) -> float:
        ms, page = call("session.list", limit=50, **filters)
        check("list", [item["sessionId"] for item in page["items"]], list(map(corpus.session_id, expected[:50])))
        return ms

    def searched(word: str, **params: str) -> float:
        ms, page = call("session.search", query=word, **params)
        piece = word if params.get("match") == "substring" else f" {word} "
        expected = [message["id"] for message in messages if piece in f" {corpus.text_of(message)} "]
        check(f"hits for {word}", [item["messageId"] for item in page["items"]], expected[:20])
        return ms

    numbers = list(owners.sessions_of(owner := choose_owner()))
    messages = [message for number in numbers for message in reversed(corpus.transcript(number, MESSAGES))]
    cwd, opened = owners.cwd(number := rng.choice(numbers)), corpus.session_id(number)
    open_ms, session = call("session.open", sessionId=opened)
    check("history", messages_of(session["history"]), corpus.transcript(number, MESSAGES))
    return {
        "first list page": listed(numbers),
        "list by `cwd`": listed([number for number in numbers if owners.cwd(number) == cwd], cwd=cwd),
        "open": open_ms,
        "search, rare word": searched(corpus.rare_word(rng.choice(numbers))),
        "search, a word that others have often": searched(_MIDDLING),
        "search, common word": searched(COMMON),
        "search, rare substring": searched(corpus.rare_word(numbers[0])[2:], match="substring"),
    }


def many_owners(run: Run) -> None:
    if not run.database:
        return
    few, many, rng = Owners(run.scaled(100)), Owners(run.scaled(10_000)), random.Random(0)
    small_url, large_url = filled_database(run.database, few), filled_database(run.database, many)
    with Replica(small_url) as small, Replica(large_url) as large:
        # The same owner's rows stay in PostgreSQL's buffers. A random owner's mostly come from the system's file cache.
        for who, choose in ("One owner", lambda owners: 0), ("Any owner", lambda owners: rng.randrange(owners.count)):
            sides = [partial(_calls, *side, partial(choose, side[1]), rng) for side in ((large, many), (small, few))]
            among_many, among_few = interleave(run.runs, *sides, calls=run.scaled(_CALLS))
            for work, times in among_many.items():
                name = f"{who} of {many.count:,}, in {many.sessions:,} sessions: {work}"
                run.add(Row(name, times, "ms", f"{few.sessions:,} sessions", among_few[work], within=2))
