"""One long LangGraph thread in the gateway, beside the same in LangGraph's SQLite saver."""

import random
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import corpus
from benchmarks.corpus import check
from benchmarks.databases import query, scratch_database
from benchmarks.disk import store_size
from benchmarks.postgres.server import wait_for_search_index
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import TOKEN, Gateway, timed
from benchmarks.turns import Figures, interleave, one_run

_CALLS = 61
_THREAD: Any = {"configurable": {"thread_id": "t"}}
_SQLITE = "SQLite saver"


def langgraph(run: Run) -> None:
    if not all(map(find_spec, ["langgraph", "sessiongate_client"])):
        print("langgraph is skipped: it needs the client with its `langgraph` extra", file=sys.stderr)
        return
    turns = run.scaled(1000, least=4)
    half = turns // 2
    for database in dict.fromkeys([None, run.database]):
        (got,) = interleave(run.runs, partial(_in_new_stores, run, database, turns))
        where = ", on PostgreSQL" if database else ""
        for at in half, turns:
            title = f"A LangGraph turn at {at:,} turns{where}"
            run.add(Row(title, got[f"turn {at}"], "ms", _SQLITE, got[f"their turn {at}"]))
            run.add(Row(f"Disk for {at:,} turns{where}", got[f"disk {at}"], "MB", _SQLITE, got[f"their disk {at}"]))
        title = f"Disk for twice the turns{where}"
        run.add(Row(title, got[f"disk {turns}"], "MB", "half", got[f"disk {half}"], within=2.2))
        title = f"Load the latest checkpoint at {turns:,} turns{where}"
        run.add(Row(title, got["load"], "ms", "decoding it", got["decoding"], within=3))
        run.add(Row(title, got["load"], "ms", _SQLITE, got["their load"]))


def _in_new_stores(run: Run, database: str | None, turns: int) -> Figures:
    with TemporaryDirectory(dir=run.work) as folder, scratch_database(database) as flags:
        return _compare(Path(folder), flags, turns)


def _compare(folder: Path, flags: list[str], turns: int) -> Figures:
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
    from langgraph.checkpoint.sqlite import SqliteSaver

    from sessiongate_client import Client
    from sessiongate_client.langgraph import GatewaySaver

    data, file = folder / "data", folder / "saver.sqlite"

    def savers(gateway: Gateway, stack: ExitStack) -> list[Any]:
        """New ones, with new connections."""
        connection = stack.enter_context(closing(sqlite3.connect(file, check_same_thread=False)))
        return [GatewaySaver(Client(f"http://127.0.0.1:{gateway.port}", TOKEN)), SqliteSaver(connection)]

    def size() -> int:
        if flags:
            wait_for_search_index(flags[1])
            query(flags[1], "VACUUM FULL")
        return store_size(data, flags)

    with Gateway(data, *flags) as gateway:
        gateway.call("session.create", sessionId="t")
    empty, figures = size(), dict[str, float]()
    for first, last in (0, turns // 2), (turns // 2, turns):
        with Gateway(data, *flags) as gateway, ExitStack() as stack:
            graphs, first_timed = list(map(_graph, savers(gateway, stack))), max(first, last - _CALLS)
            for number, graph in product(range(first, first_timed), graphs):
                _converse(graph, number)
            sides = (partial(_turn, gateway, graph, count(first_timed)) for graph in graphs)
            ours, theirs = one_run(*sides, calls=last - first_timed)
            gateway.call("session.compact", sessionId="t")
            gateway.drain()
        figures |= {f"turn {last}": ours["ms"], f"their turn {last}": theirs["ms"]}
        figures |= {f"disk {last}": (size() - empty) / 1e6, f"their disk {last}": file.stat().st_size / 1e6}

    with Gateway(data, *flags) as gateway, ExitStack() as stack:
        serde = JsonPlusSerializer()
        our_savers, their_savers = map(iter, zip(*(savers(gateway, stack) for _ in range(_CALLS)), strict=True))
        state, expected = (saver.get(_THREAD) for saver in savers(gateway, stack))
        check("the messages", state["channel_values"]["messages"], expected["channel_values"]["messages"])
        packed = serde.dumps_typed(state)
        del state, expected
        ours, theirs, decoding = one_run(
            lambda: {"load": timed(next(our_savers).get_tuple, _THREAD)[0]},
            lambda: {"their load": timed(next(their_savers).get_tuple, _THREAD)[0]},
            lambda: {"decoding": timed(serde.loads_typed, packed)[0]},
            calls=_CALLS,
        )
    return {**figures, **ours, **theirs, **decoding}


def _graph(saver: Any) -> Any:
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph

    def reply(state: MessagesState) -> dict[str, Any]:
        length = len(state["messages"])
        said = corpus.message(random.Random(-length), "assistant")
        message = AIMessage(
            corpus.text_of(said),
            id=said["id"],
            response_metadata={"model_name": "a-model", "finish_reason": "stop"},
            usage_metadata={"input_tokens": 60 * length, "output_tokens": 100, "total_tokens": 60 * length + 100},
        )
        return {"messages": [message]}

    return StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(checkpointer=saver)


def _converse(graph: Any, number: int) -> None:
    said = corpus.message(random.Random(2 * number))
    graph.invoke({"messages": [{"role": "user", "content": corpus.text_of(said), "id": said["id"]}]}, _THREAD)


def _turn(gateway: Gateway, graph: Any, numbers: Iterator[int]) -> Figures:
    gateway.drain()  # The other saver is not to be timed while the gateway indexes.
    return {"ms": timed(_converse, graph, next(numbers))[0]}
