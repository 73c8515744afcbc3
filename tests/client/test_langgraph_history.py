"""A thread is an ordinary session: what the gateway shows of it, and what a graph sees of the gateway's changes."""

import base64
import json

import pytest

pytest.importorskip("langchain")

from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.graph import MessagesState
from langgraph.types import Command

from sessiongate_client import NotFound, TurnOpen
from sessiongate_client.langgraph import GatewaySaver
from sessiongate_client.langgraph._pages import read_history
from tests.client import gateways
from tests.client.gateways import said, texts
from tests.client.graphs import Model, agent, chain, echo, on, say, texts_of

client = gateways.client

PNG = base64.b64encode(b"\x89PNG" + bytes(range(256)) * 20).decode()
SECRET = "sk-4f9a2c71e0b3"
THINKING = AIMessage(
    [{"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}, {"type": "text", "text": "A fjord"}],
    response_metadata={"model_provider": "anthropic", "model_name": "thinker"},
)


class WithNotes(MessagesState):
    notes: object


async def messages_of(client):
    return [item["message"] async for item in client.history("s")]


def two_calls_and_their_results():
    calls = [{"type": "tool-call", "id": id, "name": "look", "arguments": "{}"} for id in "ab"]
    results = [{"type": "tool-result", "callId": id, "content": [{"type": "text", "text": id}]} for id in "ab"]
    return [{"role": "assistant", "content": calls}, {"role": "tool", "content": results}]


@pytest.mark.contract
async def test_an_agents_conversation_is_titled_searchable_and_counted(client):
    graph = agent(GatewaySaver(client))
    await graph.ainvoke(say("book the night train"), on("s"))
    await graph.ainvoke(Command(resume="yes"), on("s"))
    prompt, call, result, reply = await messages_of(client)
    call_id = f"call-{prompt['id']}"
    assert call["content"][1] == {"type": "tool-call", "id": call_id, "name": "book", "arguments": '{"to": "Oslo"}'}
    assert result["content"] == [
        {"type": "tool-result", "callId": call_id, "content": [{"type": "text", "text": "Oslo: yes"}]}
    ]
    assert reply["meta"]["usage"] == {"inputTokens": 10, "outputTokens": 4, "cacheReadTokens": 6}
    [row] = [session async for session in client.sessions(tag="langgraph")]
    assert (row["title"], row["model"], row["running"]) == ("book the night train", "stand-in", False)
    assert len((await client.session_search("night train", session_id="s"))["items"]) == 2
    assert (await client.call("gateway.usage"))["total"]["inputTokens"] == 20


async def test_reasoning_and_attachments_become_blocks_and_are_not_stored_twice(client):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}", "detail": "low"}}
    pdf = {"type": "file", "base64": PNG, "mime_type": "application/pdf", "filename": "map.pdf"}
    sent = [SystemMessage("Be brief"), HumanMessage([{"type": "text", "text": "What is it?"}, image, pdf]), THINKING]
    state = await chain(GatewaySaver(client)).ainvoke({"messages": sent}, on("s"))
    system, prompt, thought, _ = await messages_of(client)
    assert system["role"] == "system"
    assert prompt["content"][1:] == [
        {"type": "image", "url": f"data:image/png;base64,{PNG}"},
        {"type": "file", "url": f"data:application/pdf;base64,{PNG}", "mediaType": pdf["mime_type"], "name": "map.pdf"},
    ]
    assert thought["content"] == [{"type": "reasoning", "text": "Hmm."}, {"type": "text", "text": "A fjord"}]
    assert PNG not in json.dumps(prompt["meta"]) and "fjord" not in json.dumps(thought["meta"])
    assert (await chain(GatewaySaver(client)).aget_state(on("s"))).values == state


async def test_a_summary_keeps_the_title_and_leaves_the_old_messages_in_a_branch(client):
    summarising = SummarizationMiddleware(Model(), trigger=("messages", 5), keep=("messages", 2))
    graph = agent(GatewaySaver(client), middleware=[summarising])
    for text in "first", "second", "third":
        state = await graph.ainvoke(say(text), on("s"))
    assert await texts(client) == texts_of(state) and len(state["messages"]) == 4
    assert (await messages_of(client))[0]["source"] == {"kind": "compaction"}
    assert (await client.session_peek("s"))["session"]["title"] == "first"
    assert (await client.history_branches("s"))["items"][0]["preview"] == "first"
    assert (await client.call("gateway.usage"))["total"]["inputTokens"] == 30


async def test_the_graph_goes_on_from_edits_in_the_gateway_and_old_checkpoints_stay(client):
    graph = chain(GatewaySaver(client))
    await graph.ainvoke({"messages": [HumanMessage("typo"), THINKING]}, on("s"))
    prompt, thought, reply = await messages_of(client)
    await client.history_upsert("s", prompt | said("mended"))
    thought["content"][1]["text"] = "A lake"
    await client.history_upsert("s", thought)
    await client.history_retract("s", [reply["id"]])
    state = await graph.ainvoke(say("next"), on("s"))
    assert texts_of(state) == ["mended", "A lake", "next", "re: next"]
    assert state["messages"][1].content[0] == THINKING.content[0]
    assert [item["version"] async for item in client.history("s")] == [2, 2, 1, 1]
    earlier = [texts_of(found.values) async for found in graph.aget_state_history(on("s"))]
    assert ["typo", "A fjord", "re: A fjord"] in earlier


async def test_a_graph_takes_over_a_session_and_answers_inside_its_open_turn(client):
    await client.history_append("s", [said("look"), *two_calls_and_their_results()])
    link = await client.upload(base64.b64decode(PNG))
    await client.session_prompt("s", [{"type": "text", "text": "and this?"}, {"type": "image", "url": link}])
    before = await messages_of(client)
    async with client.turn("s"):
        state = await chain(GatewaySaver(client)).ainvoke({"messages": []}, on("s"))
    assert texts_of(state) == ["look", "", "a", "b", "and this?", "re: and this?"]
    assert state["messages"][4].content[1] == {"type": "image", "base64": PNG, "mime_type": "image/png"}
    assert (await messages_of(client))[:-1] == before
    assert (await client.session_peek("s"))["turn"] == 2


async def test_results_that_shared_a_message_can_be_removed_and_an_upload_stays_a_link(client):
    image = {"type": "image", "url": await client.upload(base64.b64decode(PNG))}
    await client.history_append("s", [{"role": "user", "content": [image]}, *two_calls_and_their_results()])
    graph = chain(GatewaySaver(client))
    _, *doomed = (await graph.aget_state(on("s"))).values["messages"]
    await graph.aupdate_state(on("s"), {"messages": [RemoveMessage(message.id) for message in doomed]}, "node0")
    assert [message["content"] for message in await messages_of(client)] == [[image]]


@pytest.mark.parametrize("durability", ["sync", "exit"])
async def test_a_prompt_that_is_sent_during_a_run_is_kept_for_the_next(client, durability):
    async def interrupted_by_user(state):
        await client.session_prompt("s", "and another thing")
        return {"messages": [AIMessage("step")]}

    saver = GatewaySaver(client)
    await chain(saver).ainvoke(say("one"), on("s"))
    await chain(saver, interrupted_by_user, echo).ainvoke(say("two"), on("s"), durability=durability)
    assert await texts(client) == ["one", "re: one", "two", "step", "re: step", "and another thing"]

    def forget_prompt(state):
        return {"messages": [RemoveMessage(state["messages"][-2].id)]}

    await chain(saver, echo, forget_prompt).ainvoke({"messages": []}, on("s"), durability=durability)
    assert (await texts(client))[4:] == ["re: step", "re: and another thing"]


async def test_a_retry_is_answered_without_the_old_reply(client):
    graph = chain(GatewaySaver(client), lambda state: {"messages": [AIMessage(f"saw {texts_of(state)}")]})
    await graph.ainvoke(say("hello"), on("s"))
    await client.session_retry("s")
    async with client.turn("s"):
        state = await graph.ainvoke({"messages": []}, on("s"))
    assert texts_of(state) == await texts(client) == ["hello", "saw ['hello']"]
    assert len((await client.history_branches("s"))["items"]) == 1


async def test_an_approved_tool_runs_although_its_turn_was_stopped_meanwhile(client):
    graph = agent(GatewaySaver(client))
    await client.session_prompt("s", "book it")
    await graph.ainvoke({"messages": []}, on("s"))
    await client.session_stop("s")
    state = await graph.ainvoke(Command(resume="yes"), on("s"))
    assert texts_of(state) == ["book it", "re: book it", "Oslo: yes", "re: Oslo: yes"]
    assert len(await texts(client)) == 4


async def test_a_graph_that_takes_over_a_stopped_agents_session_has_a_result_for_each_call(client):
    async with client.turn("s", "look") as turn:
        await turn.message(two_calls_and_their_results()[0]["content"])
        await client.session_stop("s")
    state = await chain(GatewaySaver(client)).ainvoke(say("go on"), on("s"))
    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "tool", "human", "ai"]


@pytest.mark.parametrize("made_again", [False, True])
async def test_a_run_does_not_bring_back_a_session_that_was_purged(client, made_again):
    async def purge(state):
        await client.session_delete("s", purge=True)
        if made_again:
            await client.session_create("s")
        return echo(state)

    await chain(saver := GatewaySaver(client)).ainvoke(say("private"), on("s"))
    with pytest.raises(NotFound):
        await chain(saver, purge).ainvoke(say("more"), on("s"), durability="sync")
    assert texts_of(await chain(saver).ainvoke(say("new"), on("s"))) == await texts(client) == ["new", "re: new"]


async def test_deleting_a_run_keeps_what_others_added_after_it(client):
    graph = chain(saver := GatewaySaver(client))
    for run in "ab":
        await graph.ainvoke(say(run), on("s") | {"metadata": {"run_id": run}})
    await client.history_append("s", [said("a note")])
    await saver.adelete_for_runs(["b"])
    assert await texts(client) == ["a", "re: a", "a note"]


async def test_a_thread_is_not_copied_without_its_open_turn(client):
    await client.session_prompt("s", "hello")
    async with client.turn("s"):
        await chain(saver := GatewaySaver(client)).ainvoke({"messages": []}, on("s"))
        with pytest.raises(TurnOpen):
            await saver.acopy_thread("s", "copy")
    await saver.acopy_thread("s", "copy")
    assert texts_of((await chain(saver).aget_state(on("copy"))).values) == ["hello", "re: hello"]


@pytest.mark.parametrize("theirs", ["0.3", ["fields"], {"fields": "all"}, {"texts": 1}])
async def test_another_writers_use_of_our_key_in_meta_is_ignored(client, theirs):
    await client.history_append("s", [said("hello") | {"meta": {"langchain": theirs}}])
    assert texts_of(await chain(GatewaySaver(client)).ainvoke({"messages": []}, on("s"))) == ["hello", "re: hello"]


@pytest.mark.parametrize("likely_count", [0, 351, 700, 999, 1000, 1001, 5000])
async def test_a_long_history_is_read_whole_and_in_order_whatever_its_likely_length(client, likely_count):
    async def text_of(message):
        return message["content"][0]["text"]

    expected = [str(number) for number in range(1000)]
    seq = (await client.history_append("s", list(map(said, expected))))["seq"]
    assert list((await read_history(client, "s", seq, likely_count, text_of)).values()) == expected


async def test_a_fork_at_a_message_is_a_thread_that_goes_on_from_there(client):
    graph = chain(GatewaySaver(client), state=WithNotes)
    for text in "ab":
        await graph.ainvoke(say(text) | {"notes": text * 5000}, on("s"))
    first_reply = [item async for item in client.history("s")][1]
    await client.session_fork("s", at_seq=first_reply["seq"], new_session_id="fork")
    state = await graph.ainvoke(say("c"), on("fork"))
    assert (texts_of(state), state["notes"]) == (["a", "re: a", "c", "re: c"], "a" * 5000)


@pytest.mark.contract
async def test_a_redacted_secret_leaves_every_checkpoint_and_is_not_written_again(client, host):
    graph = chain(saver := GatewaySaver(client), chain(None), state=WithNotes)
    await graph.ainvoke(say(f"use {SECRET}") | {"notes": {"keys": {SECRET}, "log": f"{SECRET}\n" * 500}}, on("s"))
    await client.session_redact("s", SECRET)
    state = await graph.ainvoke(say("go on"), on("s"))
    assert (texts_of(state)[0], state["notes"]["keys"]) == ("use [redacted]", {"[redacted]"})
    assert SECRET not in repr([found async for found in saver.alist(on("s"))])
    assert SECRET not in json.dumps(await host.events("s"))


@pytest.mark.contract
async def test_a_thread_is_the_same_after_compaction_and_after_export_and_import(client, host):
    def add_note(state):
        return {"notes": [*state.get("notes", []), "note " * 100]}

    graph = chain(saver := GatewaySaver(client), chain(None, echo), add_note, state=WithNotes)
    for number in range(6):
        await graph.ainvoke(say(f"{number} " * 200), on("s"))
    expected = [found async for found in saver.alist(on("s"))]
    await client.session_compact("s")
    assert [found async for found in GatewaySaver(client).alist(on("s"))] == expected
    async with host.remote.http.get(f"{host.url}/export?sessionId=s&format=events") as response:
        exported = await response.read()
    await client.session_delete("s", purge=True)
    async with host.remote.http.post(f"{host.url}/import?again=true", data=exported) as response:
        assert response.status == 200
    assert [found async for found in saver.alist(on("s"))] == expected
    assert len((await graph.ainvoke(say("more"), on("s")))["notes"]) == 7
