"""Follows which branch of a Claude Code transcript is the live one. It holds ids and no text."""

from dataclasses import dataclass, field


@dataclass(slots=True, eq=False)
class Node:
    """Messages that stay or go together: a prompt, or a reply with the results of its calls.

    Parallel calls fork the file's own tree. Inside one node, such a fork abandons nothing.
    """

    parent: int  # Index in the tree; a reference would make freeing a long chain recurse.
    index: int
    ids: list[str] = field(default_factory=list)
    summary: str | None = None  # The id of the message that replaced the model's context here.
    live: bool = True


class Tree:
    def __init__(self) -> None:
        self.root = self.tip = Node(0, 0)
        self._nodes = [self.root]

    def grow(self) -> None:
        self.tip = Node(self.tip.index, len(self._nodes))
        self._nodes.append(self.tip)

    def move(self, target: Node) -> tuple[list[Node], list[Node]]:
        """Make `target` the tip. Returns the nodes that left the live branch and those that came back, in order."""
        left, back = [], []
        fork = target
        while not fork.live:
            fork.live = True
            back.append(fork)
            fork = self._nodes[fork.parent]
        while self.tip is not fork:
            self.tip.live = False
            left.append(self.tip)
            self.tip = self._nodes[self.tip.parent]
        self.tip = target
        return left[::-1], back[::-1]

    def context(self) -> list[str]:
        """The ids of the live branch from its last summary on."""
        node, parts = self.tip, [self.tip.ids]
        while node.summary is None and node is not self.root:
            node = self._nodes[node.parent]
            parts.append(node.ids)
        return [*filter(None, [node.summary]), *(each for part in reversed(parts) for each in part)]
