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
