"""Graphs on the gateway's saver behave as they do on LangGraph's own."""

import asyncio
import gc
import json
import operator
import subprocess
import sys
import weakref
from typing import Annotated, TypedDict
from uuid import UUID

import pytest

pytest.importorskip("langchain")
conformance = pytest.importorskip("langgraph.checkpoint.conformance")

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage  # noqa: E402
from langgraph.channels.delta import DeltaChannel  # noqa: E402
from langgraph.channels.transcript import TranscriptChannel  # noqa: E402
from langgraph.checkpoint.memory import InMemorySaver  # noqa: E402
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer  # noqa: E402
from langgraph.func import entrypoint, task  # noqa: E402
from langgraph.graph import START, MessagesState, StateGraph, add_messages  # noqa: E402
from langgraph.types import Command, Send, interrupt  # noqa: E402

from sessiongate_client import Client, Conflict, Unreachable  # noqa: E402
from sessiongate_client.langgraph import GatewaySaver  # noqa: E402
from tests.client import gateways  # noqa: E402
from tests.client.gateways import relayed, texts  # noqa: E402
from tests.client.graphs import agent, chain, echo, on, say, texts_of  # noqa: E402
from tests.support import TOKEN  # noqa: E402
from tests.users.people import SECRET, token  # noqa: E402

client, process = gateways.client, gateways.process


def add_all(messages, updates):
    for update in updates:
        messages = add_messages(messages, update)
    return messages


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(add_all, snapshot_frequency=5)]


class TranscriptState(TypedDict):
    messages: Annotated[list, TranscriptChannel(list)]


@pytest.mark.contract
async def test_every_capability_conforms(client):
    @conformance.checkpointer_test(name="GatewaySaver")
    async def saver():
        yield GatewaySaver(client)

    results = (await conformance.validate(saver)).results
    assert {name: result.failures for name, result in results.items() if not result.passed} == {}
    assert {"put", "list", "delete_for_runs", "copy_thread", "prune"} < set(results)


async def test_an_interrupt_survives_restarts_of_a_plain_script_and_of_the_gateway(process):
    async def run(*answer):
        command = [sys.executable, "-W", "error::ResourceWarning", "-m", "tests.client.graphs", *answer]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    assert await run() == [["book it", "re: book it"], ["Book a train to Oslo?"]]
    await process.restart()
    assert await run("yes") == [["book it", "re: book it", "Oslo: yes", "re: Oslo: yes"], []]


async def test_one_saver_serves_any_loop_or_none_beside_the_clients_own_use(process):
    async with Client() as client:
        await client.session_create("s")
        graph = chain(GatewaySaver(client))
        graph.invoke(say("sync, inside a loop"), on("s"))
        await graph.ainvoke(say("async"), on("s"))
        await asyncio.to_thread(asyncio.run, graph.ainvoke(say("another loop"), on("s")))
        assert (await texts(client))[::2] == ["sync, inside a loop", "async", "another loop"]


@pytest.mark.contract
async def test_each_user_has_threads_of_their_own(cold):
    await cold.start(jwt_secret=SECRET)
    async with Client(cold.url, TOKEN) as shared:
        ann, bob = Client(cold.url, lambda: token("ann")), Client(cold.url, token("bob"))
        for client, text in (ann, "Ann"), (bob, "Bob"), (shared.as_owner("ann"), "for Ann"):
            state = await chain(GatewaySaver(client)).ainvoke(say(text), on("s"))
        assert texts_of(state) == ["Ann", "re: Ann", "for Ann", "re: for Ann"]
        assert await texts(shared.as_owner("bob")) == ["Bob", "re: Bob"]
        assert [found async for found in GatewaySaver(shared).alist(None)] == []


async def test_a_saver_closes_its_connections_once_its_client_is_gone(process):
    saver = GatewaySaver(Client())
    assert await saver.aget_tuple(on()) is None
    link = saver._operations._client._link
    del saver
    gc.collect()
    await GatewaySaver(Client()).aget_tuple(on())  # This runs behind the closing.
    assert link.closed


async def test_a_saver_keeps_nothing_of_the_copies_that_strict_graphs_make(client):
    saver = GatewaySaver(client, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    await chain(copy := saver.with_allowlist([DeltaState])).ainvoke(say("hello"), on())
    serde = weakref.ref(copy.serde)
    del copy
    await saver.aget_tuple(on())
    gc.collect()
    assert serde() is None


def test_a_missing_client_or_gateway_is_named(tmp_path, monkeypatch):
    with pytest.raises(TypeError, match="Client, not a str"):
        GatewaySaver("http://127.0.0.1:8765")
    monkeypatch.delenv("SESSIONGATE_URL", raising=False)
    monkeypatch.setenv("SESSIONGATE_DATA", str(tmp_path))
    with pytest.raises(Unreachable, match="no gateway is running"):
        chain(GatewaySaver(Client(retry_for=0))).invoke(say("hello"), on())


async def travel(make_graph, durability, after_step):
    """Edits, removes and forks. Returns all that LangGraph then tells of the thread."""
    graph = make_graph()

    async def step(work):
        await work
        await after_step(texts_of((await make_graph().aget_state(on("s"))).values))

    for text in "one", "two", "three", "four":
        await step(graph.ainvoke(say(text), on("s"), durability=durability))
    early = [state async for state in graph.aget_state_history(on("s")) if len(state.values["messages"]) == 2][-1]
    messages = (await graph.aget_state(on("s"))).values["messages"]
    await step(graph.aupdate_state(on("s"), {"messages": [HumanMessage("TWO", id=messages[2].id)]}))
    await step(graph.aupdate_state(on("s"), {"messages": [RemoveMessage(messages[1].id)]}))
    await step(make_graph().ainvoke(say("five"), on("s"), durability=durability))
    await step(graph.ainvoke(say("fork"), early.config, durability=durability))
    await step(graph.ainvoke(say("on"), on("s"), durability=durability))
    return [
        (texts_of(state.values), state.next, state.metadata["step"], len(state.tasks))
        async for state in make_graph().aget_state_history(on("s"))
    ]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("state", [MessagesState, DeltaState, TranscriptState])
async def test_time_travel_matches_langgraphs_saver_and_the_history_follows(client, state, durability):
    async def check_history(expected):
        assert await texts(client) == expected

    memory = InMemorySaver()
    expected = await travel(lambda: chain(memory, state=state), durability, lambda _: asyncio.sleep(0))
    assert await travel(lambda: chain(GatewaySaver(client), state=state), durability, check_history) == expected
    assert expected[0][0] == ["one", "re: one", "fork", "re: fork", "on", "re: on"]


async def test_pruning_keeps_what_a_delta_channel_needs(client):
    graph = chain(saver := GatewaySaver(client), state=DeltaState)
    for text in "abcd":
        state = await graph.ainvoke(say(text), on())
    await saver.aprune(["t"])
    assert [found.values async for found in graph.aget_state_history(on())] == [state]


async def test_an_interrupt_in_a_subgraph_is_resumed_by_another_saver(client):
    def graph():
        return chain(GatewaySaver(client), echo, chain(None, lambda _: say("book it"), agent(None)))

    await graph().ainvoke(say("hello"), on("s"))
    [waiting] = (await graph().aget_state(on("s"), subgraphs=True)).tasks
    assert texts_of(waiting.state.values) == ["hello", "re: hello", "book it"]
    assert await texts(client) == ["hello", "re: hello"]
    state = await graph().ainvoke(Command(resume="yes"), on("s"))
    assert texts_of(state)[2:] == ["book it", "re: book it", "Oslo: yes", "re: Oslo: yes"]
    assert len(await texts(client)) == 6


async def test_parallel_tasks_that_finished_are_not_run_again(client):
    class State(TypedDict):
        done: Annotated[list, operator.add]

    ran = []

    def work(number):
        ran.append(number)
        return {"done": [interrupt("?") if number == 3 else number]}

    def graph():
        builder = StateGraph(State).add_node(work)
        builder.add_conditional_edges(START, lambda _: [Send("work", number) for number in range(12)])
        return builder.compile(checkpointer=GatewaySaver(client))

    await graph().ainvoke({"done": []}, on())
    assert await graph().ainvoke(Command(resume=3), on()) == {"done": list(range(12))}
    assert sorted(ran) == sorted([3, *range(12)])


async def test_the_functional_api_resumes(client):
    @task
    async def double(number):
        return 2 * number

    @entrypoint(checkpointer=GatewaySaver(client))
    async def total(number, previous=None):
        return (previous or 0) + await double(number) + interrupt("more?")

    for expected in 7, 14:
        await total.ainvoke(3, on("s"))
        assert await total.ainvoke(Command(resume=1), on("s")) == expected
    assert not (await client.session_peek("s"))["session"]["blank"]


async def test_any_thread_id_is_a_thread_of_its_own(client):
    graph = chain(saver := GatewaySaver(client))
    ids = [7, UUID(int=1), "x" * 5000, "x" * 5001, "../a b/東京\x00", "half \ud83d", "half \ud83e"]
    for number, thread_id in enumerate(ids):
        await graph.ainvoke(say(str(number)), on(thread_id))
    assert [texts_of((await graph.aget_state(on(id))).values)[:-1] for id in ids] == [[str(n)] for n in range(7)]
    assert len([found async for found in saver.alist(None, filter={"source": "input"})]) == len(ids)
    assert (await client.session_peek("7"))["session"]["title"] == "0"


@pytest.mark.contract
async def test_two_savers_on_one_thread_each_keep_all_their_checkpoints(client):
    async def converse(name):
        graph, saved = chain(GatewaySaver(client)), []
        for number in range(4):
            async for event in graph.astream(say(f"{name}{number}"), on("s"), stream_mode="checkpoints"):
                saved.append((event["config"], texts_of(event["values"])))
        return saved

    saved = [pair for pairs in await asyncio.gather(converse("a"), converse("b")) for pair in pairs]
    graph = chain(GatewaySaver(client))
    assert [texts_of((await graph.aget_state(config)).values) for config, _ in saved] == [said for _, said in saved]
    assert await texts(client) == max(saved, key=lambda pair: pair[0]["configurable"]["checkpoint_id"])[1]


async def test_a_thread_can_be_copied_from_another_saver_newest_first(client):
    memory, saver = InMemorySaver(), GatewaySaver(client)
    for text in "ab":
        chain(memory).invoke(say(text), on("s"))
    for found in (originals := list(memory.list(on("s")))):
        await saver.aput(found.parent_config or on("s"), found.checkpoint, found.metadata, {})
    assert [found.checkpoint async for found in saver.alist(on("s"))] == [found.checkpoint for found in originals]
    await chain(saver).ainvoke(say("c"), on("s"))
    assert await texts(client) == ["a", "re: a", "b", "re: b", "c", "re: c"]


async def test_a_deleted_thread_starts_afresh_even_for_a_saver_that_knew_it(client):
    graph = chain(GatewaySaver(client))
    await graph.ainvoke(say("old"), on("s"))
    await GatewaySaver(client).adelete_thread("s")
    assert texts_of(await graph.ainvoke(say("new"), on("s"))) == await texts(client) == ["new", "re: new"]


@pytest.mark.parametrize("state", [MessagesState, DeltaState])
async def test_deleting_the_last_run_takes_back_its_messages(client, state):
    graph = chain(saver := GatewaySaver(client), state=state)
    for run in "ab":
        await graph.ainvoke(say(run), on("s") | {"metadata": {"run_id": run}})
    await saver.adelete_for_runs(["b"])
    assert texts_of((await graph.aget_state(on("s"))).values) == await texts(client) == ["a", "re: a"]
    await saver.adelete_for_runs(["a"])
    assert (await saver.aget_tuple(on("s")), await texts(client)) == (None, [])


async def test_a_checkpoint_whose_answer_was_lost_is_stored_once(client):
    lost = set()

    async def lose_first_answer(call, forward):
        reply, op_id = await forward(), call["params"].get("opId")
        if op_id and op_id not in lost:
            return lost.add(op_id)
        return reply

    async with relayed(client, lose_first_answer) as unreliable:
        await chain(saver := GatewaySaver(unreliable)).ainvoke(say("hello"), on("s"))
        assert [found.metadata["step"] async for found in saver.alist(on("s"))] == [1, 0, -1]
    assert await texts(client) == ["hello", "re: hello"]


async def test_a_copy_does_not_overwrite_a_thread(client):
    await chain(saver := GatewaySaver(client)).ainvoke({"messages": [AIMessage("hello")]}, on())
    with pytest.raises(Conflict, match="in use"):
        await saver.acopy_thread("t", "s")
