import asyncio

from persistence.fairness import FairSemaphore


async def test_owners_take_turns_however_much_one_has_queued():
    semaphore, order = FairSemaphore(1), []

    async def work(scope):
        async with semaphore.slot(scope):
            order.append(scope)
            await asyncio.sleep(0)

    await asyncio.gather(*map(work, "aaaabbc"))
    assert "".join(order) == "abcabaa"


async def test_a_cancelled_waiter_keeps_no_slot():
    semaphore = FairSemaphore(1)

    async def work():
        async with semaphore.slot("a"):
            return "served"

    async with semaphore.slot("a"):
        waiting, granted, last = [asyncio.create_task(work()) for _ in range(3)]
        await asyncio.sleep(0)
        waiting.cancel()
    granted.cancel()
    assert await asyncio.wait_for(last, 30) == "served"
