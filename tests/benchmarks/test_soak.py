"""The soak's checks catch what they are there for, and a short run passes them."""

import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

pytest.importorskip("psutil")

from benchmarks.corpus import WrongAnswer
from benchmarks.servers import PROGRAM
from benchmarks.soak.checks import Checker
from benchmarks.soak.proxy import Proxy
from benchmarks.soak.subscriber import Subscriber
from benchmarks.soak.wire import SECRET, Address, Refused
from benchmarks.soak.writer import Load, Writer
from persistence.names import scope_of_owner
from tests.support import message


class Faulty(Address):
    """A real gateway, behind a `fault` that handles the third chunk of a reply."""

    fault, chunks = None, 0

    async def send(self, owner, method, params):
        async def store(**changes):
            return await Address.send(self, owner, method, params | changes)

        self.chunks += params["events"][0]["type"] == "assistant/chunk"
        answer = await (self.fault(store) if self.fault and self.chunks == 3 else store())
        return answer | {"seq": int(params["opId"].removeprefix("until-"))}  # The writer notices nothing.


@pytest.fixture
async def proxy(cold):
    await cold.start(jwt_secret=SECRET)
    async with aiohttp.ClientSession() as http:
        yield Proxy([Faulty(http, cold.url, "the gateway")])


async def written(proxy):
    writer = Writer(Load(proxy, 0, uploading=True), "ann", 0)
    session = await writer.create()
    for step in writer.stream, writer.append, writer.attach, writer.edit:
        await step(session)
    return session


async def lose(store):
    return {}


async def double(store):
    await store(opId="another")
    return await store()


@pytest.mark.parametrize(("fault", "verdict"), [(lose, "1 lost, from item 4 "), (double, "1 doubled, from item 5 ")])
async def test_a_lost_or_doubled_write_is_caught_at_the_end(proxy, fault, verdict):
    proxy.addresses[0].fault = fault
    writer = Writer(Load(proxy, 0), "ann", 0)
    await writer.stream(session := await writer.create())
    with pytest.raises(WrongAnswer, match=f"the log of session annw0s0 of ann: {verdict}"):
        await Checker(proxy, 0, final=True).everything(session)


async def test_a_write_whose_answer_was_lost_is_repeated_and_passes(proxy):
    async def store_and_refuse(store):
        await store()
        raise Refused("storage")

    proxy.addresses[0].fault = store_and_refuse
    await Checker(proxy, 0, final=True).everything(await written(proxy))
    assert proxy.refusals == {("the gateway", "storage"): 1}


async def test_a_wrong_history_search_list_or_attachment_is_caught(proxy, cold):
    session, checker = await written(proxy), Checker(proxy, 0, final=True)
    await proxy.call(0, "ann", "history.upsert", sessionId=session.id, message=message("m0", "other words"))
    await proxy.call(0, "ann", "session.create", sessionId="stray")
    (link,) = session.attachments
    (cold.data / "blobs" / (scope_of_owner("ann") + link.removeprefix("/blobs/"))).write_bytes(b"other")
    with pytest.raises(WrongAnswer, match="1 lost, 1 never written"):
        await checker.history(session)
    with pytest.raises(WrongAnswer, match=r"lacks \['annw0s0/m0'\]"):
        await checker.search_for_message(session, 0)
    with pytest.raises(WrongAnswer, match=r"adds \['stray'\]"):
        await checker.listed([session])
    with pytest.raises(WrongAnswer, match="5 other bytes"):
        await checker.attachment(session, link)


async def test_an_error_that_is_no_refusal_is_not_retried(proxy):
    with pytest.raises(WrongAnswer, match="failed with not_found"):
        await proxy.call(0, "ann", "history.page", sessionId="missing")
    with pytest.raises(WrongAnswer, match="failed with not_found"):
        await proxy.addresses[0].request("ann", "GET", f"/blobs/{'0' * 64}")


@pytest.mark.parametrize(("seq", "verdict"), [(0, "a repeat"), (2, "a gap")])
async def test_a_subscriber_catches_a_repeat_and_a_gap(proxy, seq, verdict):
    subscriber = Subscriber(session := await written(proxy))
    events = (await proxy.call(0, "ann", "session.events", sessionId=session.id))["events"]
    subscriber.hear(events[0])
    with pytest.raises(WrongAnswer, match=verdict):
        subscriber.hear(events[seq])


@pytest.mark.usefixtures("cluster")  # It skips the test where there is no PostgreSQL.
def test_a_short_run_passes(tmp_path):
    flags = ["--earlier", PROGRAM, "--logs", tmp_path, "--minutes=0.1", "--rate=40", "--writers=2", "--owners=2"]
    command = [sys.executable, "-m", "benchmarks.soak", *flags]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "Each is there once" in run.stdout
    assert "| old replica 1 | no connection |" in run.stdout
