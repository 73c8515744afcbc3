"""Small real graphs for the tests of the LangGraph saver. Run as a program, it takes one step of an approval."""

import json
import sys

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from sessiongate_client import Client
from sessiongate_client.langgraph import GatewaySaver

USAGE = {"input_tokens": 10, "output_tokens": 4, "total_tokens": 14, "input_token_details": {"cache_read": 6}}


class Model(BaseChatModel):
    """Books a train if the prompt starts with "book", and otherwise repeats the last message."""

    @property
    def _llm_type(self):
        return "stand-in"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        last = messages[-1]
        reply = AIMessage(f"re: {last.text[:40]}", usage_metadata=USAGE, response_metadata={"model_name": "stand-in"})
        if isinstance(last, HumanMessage) and last.text.startswith("book"):
            reply.tool_calls = [{"name": "book", "args": {"to": "Oslo"}, "id": f"call-{last.id}", "type": "tool_call"}]
        return ChatResult(generations=[ChatGeneration(message=reply)])


def book(to: str) -> str:
    """Book a train."""
    return f"{to}: {interrupt(f'Book a train to {to}?')}"


def agent(saver, **options):
    return create_agent(Model(), [book], checkpointer=saver, **options)


def echo(state):
    return {"messages": [AIMessage(f"re: {state['messages'][-1].text}")]}


def chain(saver, *nodes, state=MessagesState):
    graph = StateGraph(state)
    graph.add_sequence([(f"node{n}", node) for n, node in enumerate(nodes or [echo])])
    return graph.add_edge(START, "node0").compile(checkpointer=saver)


def on(thread_id="t"):
    return {"configurable": {"thread_id": thread_id}}


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def texts_of(state):
    return [message.text for message in state["messages"]]


if __name__ == "__main__":
    graph = agent(GatewaySaver(Client()))
    state = graph.invoke(Command(resume=sys.argv[1]) if sys.argv[1:] else say("book it"), on())
    print(json.dumps([texts_of(state), [asked.value for asked in state.get("__interrupt__", [])]]))
