"""A transcript branches when the user rewinds. This tracks the current branch, holding ids and no text."""

from dataclasses import dataclass, field


@dataclass(slots=True, eq=False)
class Node:
    """Messages that stay or go together: a prompt, or a reply with the results of its calls.

    Parallel calls also make branches in the file. Keeping them in one node stops them from looking like a rewind.
    """

    parent: int  # This is an index, because freeing a long chain of references would recurse.
    index: int
    ids: list[str] = field(default_factory=list)
    summary: str | None = None  # The id of the message that replaced the model's context here.
    on_branch: bool = True
    is_prompt: bool = False


class Tree:
    def __init__(self) -> None:
        self.root = self.tip = Node(0, 0)
        self._nodes = [self.root]

    def add_child(self) -> None:
        self.tip = Node(self.tip.index, len(self._nodes))
        self._nodes.append(self.tip)

    def move(self, target: Node) -> tuple[list[Node], list[Node]]:
        """Make `target` the tip. Returns the nodes that left the current branch and those that came back, in order."""
        left, back = [], []
        fork = target
        while not fork.on_branch:
            fork.on_branch = True
            back.append(fork)
            fork = self._nodes[fork.parent]
        while self.tip is not fork:
            self.tip.on_branch = False
            left.append(self.tip)
            self.tip = self._nodes[self.tip.parent]
        self.tip = target
        return left[::-1], back[::-1]

    def context(self) -> list[str]:
        """The ids of the current branch from its last summary on."""
        node, parts = self.tip, [self.tip.ids]
        while node.summary is None and node is not self.root:
            node = self._nodes[node.parent]
            parts.append(node.ids)
        return [*filter(None, [node.summary]), *(each for part in reversed(parts) for each in part)]
