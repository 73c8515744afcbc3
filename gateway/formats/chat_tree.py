"""A conversation of a chat service. Each edited prompt and each regenerated reply makes it branch."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from gateway.formats.json_lines import Json
from gateway.formats.steps import Header, Message, Step, Title, TurnEnd, Withdraw


class Node(msgspec.Struct):
    id: str
    parent: str | None
    time: int
    messages: list[Json]  # There are none if the node shows nothing.


class Chat(msgspec.Struct):
    header: Header
    title: str | None
    modified_at: int | None
    nodes: list[Node]
    current: str | None  # The last node of the branch that the person was on. If it is unknown, the newest counts.
    left_out: list[str] = []
    unknown_kinds: list[str] = []


def steps_of(chat: Chat, line: int) -> Iterator[Step]:
    """Every branch in the order of its creation, but the current one last. The others are withdrawn as they end."""
    nodes = {node.id: node for node in sorted(chat.nodes, key=lambda node: node.time)}
    parents = _parents(nodes)
    current, at = set[str](), chat.current if chat.current in nodes else _newest_leaf(nodes, parents)
    while at is not None:
        current.add(at)
        at = parents[at]
    children: dict[str | None, list[str]] = defaultdict(list)
    for id in sorted(nodes, key=current.__contains__):
        children[parents[id]].append(id)

    history: list[str] = []
    is_cut_short = False
    # A long conversation is deeper than Python's stack. Each entry has the length of the history that it follows.
    waiting = [(id, 0) for id in reversed(children[None])]
    while waiting:
        id, length = waiting.pop()
        if len(history) > length:
            yield Withdraw(line, tuple(history[length:]))
            del history[length:]
        for message in nodes[id].messages:
            if message["role"] == "user" and "source" not in message:
                yield TurnEnd(line, "interrupted" if is_cut_short else "completed")
            # Only the current branch needs results for its open calls, because the others are withdrawn.
            is_cut_short = id in current and _ends_early(message)
            history.append(message["id"])
            yield Message(line, message)
        # The current node may have children, if the person went back to it.
        waiting += [(child, len(history)) for child in reversed(children[id])]
    if abandoned := history[sum(len(nodes[id].messages) for id in current) :]:
        yield Withdraw(line, tuple(abandoned))
    elif is_cut_short:
        yield TurnEnd(line, "interrupted")
    yield Title(line, chat.title or "")


def _ends_early(message: Json) -> bool:
    return "interrupted" in message or any(block["type"] == "tool-call" for block in message["content"])


def _parents(nodes: dict[str, Node]) -> dict[str, str | None]:
    """A node whose parent is lost follows the one made before it, so that the history above it is not hidden."""
    parents: dict[str, str | None] = {}
    for id, node in nodes.items():
        is_lost = node.parent is not None and node.parent not in nodes
        parents[id] = next(reversed(parents), None) if is_lost else node.parent
    rooted: set[str] = set()
    for id in nodes:
        climbed = set[str]()
        at: str | None = id
        while at is not None and at not in rooted:
            climbed.add(at)
            if parents[at] in climbed:  # A loop is cut open.
                parents[at] = None
            at = parents[at]
        rooted |= climbed
    return parents


def _newest_leaf(nodes: dict[str, Node], parents: dict[str, str | None]) -> str | None:
    inner = set(parents.values())
    return next((id for id in reversed(nodes) if id not in inner), None)
