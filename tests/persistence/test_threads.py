import asyncio
import threading

import pytest

from persistence.threads import Threads


async def test_every_call_gets_its_own_answer_and_a_cancelled_one_still_runs():
    threads, gate, ran = Threads(3, "test"), threading.Event(), []
    held = threads.run(lambda: ran.append(gate.wait()))
    assert await asyncio.gather(*(threads.run(pow, n, 2) for n in range(2000))) == [n * n for n in range(2000)]
    with pytest.raises(ZeroDivisionError):
        await threads.run(divmod, 1, 0)
    held.cancel()
    gate.set()
    threads.close()
    assert ran == [True]


async def test_a_first_step_that_is_stuck_holds_up_no_other_call_of_its_group():
    threads, go_on = Threads(4, "test"), threading.Event()

    def begin(number):
        if number == 3:
            go_on.wait()
        return lambda: number

    calls = [threads.run_in_two_steps(begin, number) for number in range(7)]
    try:
        stuck = calls.pop(3)
        assert await asyncio.wait_for(asyncio.gather(*calls), 20) == [0, 1, 2, 4, 5, 6]
    finally:
        go_on.set()
    assert await stuck == 3
    threads.close()
