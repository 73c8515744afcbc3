"""One long LangGraph thread in the gateway, beside the same in LangGraph's SQLite saver."""

import random
import sqlite3
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import corpus
from benchmarks.corpus import check
from benchmarks.databases import query, scratch_database
from benchmarks.disk import store_size
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import TOKEN, Gateway, timed

_ROUNDS = 61
_THREAD: Any = {"configurable": {"thread_id": "t"}}
_SQLITE = "SQLite saver"


def langgraph(run: Run) -> None:
    if not all(map(find_spec, ["langgraph", "sessiongate_client"])):
        print("langgraph is skipped: it needs the client with its `langgraph` extra", file=sys.stderr)
        return
    for database in dict.fromkeys([None, run.database]):
        with TemporaryDirectory(dir=run.work) as folder, scratch_database(database) as flags:
            _compare(run, Path(folder), flags)


def _compare(run: Run, folder: Path, flags: list[str]) -> None:
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
    from langgraph.checkpoint.sqlite import SqliteSaver

    from sessiongate_client import Client
    from sessiongate_client.langgraph import GatewaySaver

    data, file, where = folder / "data", folder / "saver.sqlite", ", on PostgreSQL" if flags else ""
    turns = run.scaled(1000, least=4)

    def savers(gateway: Gateway, stack: ExitStack) -> list[Any]:
        """New ones, with new connections."""
        connection = stack.enter_context(closing(sqlite3.connect(file, check_same_thread=False)))
        return [GatewaySaver(Client(f"http://127.0.0.1:{gateway.port}", TOKEN)), SqliteSaver(connection)]

    def size() -> int:
        if flags:
            query(flags[1], "VACUUM FULL")
        return store_size(data, flags)

    with Gateway(data, *flags) as gateway:
        gateway.call("session.create", sessionId="t")
    empty, grown = size(), []
    for first, last in (0, turns // 2), (turns // 2, turns):
        with Gateway(data, *flags) as gateway, ExitStack() as stack:
            graphs = list(map(_graph, savers(gateway, stack)))
            times = _take_turns([partial(_converse, graph) for graph in graphs], range(first, last))
            gateway.call("session.compact", sessionId="t")
            gateway.drain()
        ours, theirs = (milliseconds[-_ROUNDS:] for milliseconds in times)
        run.add(_row(f"A LangGraph turn at {last:,} turns{where}", ours, _SQLITE, theirs))
        grown.append((size() - empty) / 1e6)
        run.add(Row(f"Disk for {last:,} turns{where}", grown[-1], "MB", _SQLITE, file.stat().st_size / 1e6))
    run.add(Row(f"Disk for twice the turns{where}", grown[1], "MB", "half", grown[0], within=2.2))

    with Gateway(data, *flags) as gateway, ExitStack() as stack:
        serde, fresh = JsonPlusSerializer(), [savers(gateway, stack) for _ in range(_ROUNDS)]
        state, expected = (saver.get(_THREAD) for saver in savers(gateway, stack))
        check("the messages", state["channel_values"]["messages"], expected["channel_values"]["messages"])
        packed = serde.dumps_typed(state)
        del state, expected
        sides: list[Callable[[int], object]] = [
            lambda number: fresh[number][0].get_tuple(_THREAD),
            lambda number: fresh[number][1].get_tuple(_THREAD),
            lambda _: serde.loads_typed(packed),
        ]
        ours, theirs, decoding = _take_turns(sides, range(_ROUNDS))
    title = f"Load the latest checkpoint at {turns:,} turns{where}"
    run.add(_row(title, ours, "decoding it", decoding, within=3))
    run.add(_row(title, ours, _SQLITE, theirs))


def _graph(saver: Any) -> Any:
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph

    def reply(state: MessagesState) -> dict[str, Any]:
        count = len(state["messages"])
        said = corpus.message(random.Random(-count), "assistant")
        message = AIMessage(
            corpus.text_of(said),
            id=said["id"],
            response_metadata={"model_name": "a-model", "finish_reason": "stop"},
            usage_metadata={"input_tokens": 60 * count, "output_tokens": 100, "total_tokens": 60 * count + 100},
        )
        return {"messages": [message]}

    return StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(checkpointer=saver)


def _converse(graph: Any, number: int) -> None:
    said = corpus.message(random.Random(2 * number))
    graph.invoke({"messages": [{"role": "user", "content": corpus.text_of(said), "id": said["id"]}]}, _THREAD)


def _take_turns(sides: list[Callable[[int], object]], numbers: range) -> list[list[float]]:
    """Each side's milliseconds. They alternate, so that a busy machine slows them alike."""
    rounds = [[timed(side, number)[0] for side in sides] for number in numbers]
    return [list(times) for times in zip(*rounds, strict=True)]


def _row(title: str, ours: list[float], against: str, theirs: list[float], within: float | None = None) -> Row:
    def with_range(name: str, times: list[float]) -> str:
        return f"{name} ({min(times):.0f} to {max(times):.0f} ms)"

    return Row(with_range(title, ours), median(ours), "ms", with_range(against, theirs), median(theirs), within=within)
