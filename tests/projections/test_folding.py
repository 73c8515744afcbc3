"""Both short cuts of folding must reach the states that folding each event would."""

import random

import pytest

from persistence.schema.events import decode_event, encode
from persistence.store import START, Batch, Position
from projections.folds import BUILT_IN
from projections.folds.labels import FIRST_PROMPTS
from projections.sqlite.folding import Folding
from projections.sqlite.jobs import Job
from tests.support import T0, chunk, message, turn


def numbered(events):
    return [decode_event(encode({"seq": seq, "time": T0, **one})) for seq, one in enumerate(events)]


def folded(events):
    states = BUILT_IN.initial()
    for event in events:
        BUILT_IN.apply(states, event)
    return states


def any_message(rng, id):
    call_id = rng.choice("abc")
    call = {"type": "tool-call", "id": call_id, "name": "run", "arguments": "{}"}
    result = {"type": "tool-result", "callId": call_id, "content": []}
    return rng.choice(
        [
            message(id, rng.choice(["", id]), time=T0 - rng.randrange(9)),
            message(id, source={"kind": "context"}),
            message(id, role="assistant", meta={"model": rng.choice([None, *"uvwxyz"])}),
            message(id, role="assistant", content=[call], meta={"model": "z"}),
            message(id, role="tool", content=[result]),
        ]
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_run_of_new_messages_folds_as_its_events_do(seed):
    rng = random.Random(seed)
    start, *said, _ = turn(1, *(any_message(rng, f"m{number}") for number in range(100)))
    events = numbered([start, chunk("a draft", message_id=f"m{rng.randrange(100)}"), *said])
    states, done = folded(events[:2]), 2
    while run := events[done : done + rng.randint(1, 20)]:
        BUILT_IN.apply_new_messages(states, run)
        done += len(run)
        assert encode(BUILT_IN.save(states)) == encode(BUILT_IN.save(folded(events[:done])))


@pytest.mark.parametrize("text_size", [100, 2**30])
@pytest.mark.parametrize(("crc", "title"), [(1, "as written"), (2, "as read")])
def test_the_cache_takes_a_writers_states_only_for_the_very_same_log(text_size, crc, title):
    written, read = (numbered(turn(1, message("a", text))) for text in ("as written", "as read"))
    job = Job("s", 100, Position(100, 2, 1), built_in_states=BUILT_IN.save(folded(written)))
    folding = Folding(job, BUILT_IN.save(BUILT_IN.initial()))
    folding.add(Batch(read, START, text_size), [0] * len(read))
    assert FIRST_PROMPTS.of(folding.states_at(Position(100, 2, crc))) == (("a", title),)
