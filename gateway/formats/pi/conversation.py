"""Follows a pi session from branch to branch. It keeps the ids of what it has read, and no text."""

from collections.abc import Iterable, Iterator

import msgspec

from gateway.formats.errors import CannotResume
from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.messages import fitted
from gateway.formats.pi.messages import MESSAGE_KINDS, messages_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Compaction, Message, Step, Title, TurnEnd, Withdraw
from gateway.formats.tree import Node, Tree
from gateway.formats.turns import Turns

_BOOKKEEPING = {"model_change", "thinking_level_change", "usage", "custom", "label", "context_edit"}
_ENDINGS = {"stop": "completed", "length": "completed", "aborted": "cancelled", "error": "failed"}


class Conversation:
    def __init__(self, file: SourceFile, state: Json | None) -> None:
        self._file, self._resumed = file, state is not None
        self._lines = file.lines(state["place"] if state else None)
        self._tree, self._turns = Tree(), Turns()
        self._root = self._last = self._tree.root
        # Looking around the tree may write a label or a setting, and only a message shows that the person went on
        # there. So an entry with no message shares the node of its parent.
        self._nodes: dict[str, Node] = {}
        self._branch: list[Node] = []
        self._kept_from: dict[str, int] = {}  # For each summary, the index of the first node that it does not replace.

    def steps(self) -> Iterator[Step]:
        for line, row in self._lines:
            if row.get("type") == "session":
                self._root = self._last  # If files were joined, the next one's first entry is not a rewind.
            elif (id := _id_of(row, self._lines.row)) in self._nodes:
                self._file.skip(line, "it repeats the id of an earlier line")
            else:
                yield from self._entry(line, id, row)
        yield from self._turns.end_of_file(self._lines.number)

    def _entry(self, line: int, id: str, row: Json) -> Iterator[Step]:
        kind, node, messages = str(row.get("type")), self._parent(row), []
        if kind in MESSAGE_KINDS:
            try:
                messages = messages_of(id, row)
            except msgspec.ValidationError as error:
                self._file.skip(line, f"bad {kind}: {error}")
        elif kind == "session_info":
            yield Title(line, string(row.get("name")) or "")
        elif kind not in _BOOKKEEPING:
            self._file.unknown_kinds[kind] += 1
        if messages:
            if node is not self._tree.tip:
                yield from self._change_branch(line, node)
            self._tree.add_child()
            self._branch.append(node := self._tree.tip)
            yield from [self._compact(line, row, messages[0])] if kind == "compaction" else self._add(line, messages)
        self._nodes[id] = self._last = node
        body = mapping(row.get("message"))
        if status := _ENDINGS.get(str(body.get("stopReason"))):
            yield self._turns.end(line, status, string(body.get("errorMessage")) if status == "failed" else None)

    def _parent(self, row: Json) -> Node:
        """An entry whose parent's line was bad continues the one before it. The first version wrote no links."""
        if self._resumed and self._nodes and "parentId" in row and str(row["parentId"]) not in self._nodes:
            raise CannotResume
        if row.get("parentId", "") is None:
            return self._root
        return self._nodes.setdefault(fitted(link), self._last) if (link := string(row.get("parentId"))) else self._last

    def _add(self, line: int, messages: list[Json]) -> Iterator[Step]:
        first = messages[0]
        if first["role"] == "user" and "source" not in first and self._turns.open_calls:
            yield self._turns.end(line)
        if first["role"] != "tool" and not self._turns.open_calls:
            yield Bookmark(line, {"place": self._lines.place})
        for message in messages:
            self._tree.tip.ids.append(message["id"])
            yield from self._turns.add(line, message)

    def _compact(self, line: int, row: Json, summary: Json) -> Compaction:
        if self._resumed:
            raise CannotResume
        before, tip, first_kept = self._context(), self._tree.tip, _first_kept(row)
        node = self._nodes.get(first_kept, tip)
        shares_node = node is not tip and first_kept not in node.ids
        tip.summary, self._kept_from[summary["id"]] = summary["id"], node.index + 1 if shares_node else node.index
        if (kept := set(self._context()[1:])) < set(before):
            return Compaction(line, frozenset(before) - kept, [summary])
        return self._whole_context(line)

    def _change_branch(self, line: int, target: Node) -> Iterator[Step]:
        if self._resumed:
            raise CannotResume
        left, back = self._tree.move(target)
        self._branch[len(self._branch) - len(left) :] = back
        yield self._turns.end(line)
        if abandoned := _ids_in(left):
            yield Withdraw(line, tuple(abandoned))
        yield from (Message(line, message) for message in self._read_again(_ids_in(back)))
        yield TurnEnd(line)
        if any(node.summary for node in (*left, *back)):
            yield self._whole_context(line)

    def _context(self) -> list[str]:
        """What the model is given: the branch's last summary, and the messages that it does not replace."""
        for node in reversed(self._branch):
            if summary := node.summary:
                return [summary, *_ids_in(each for each in self._branch if each.index >= self._kept_from[summary])]
        return _ids_in(self._branch)

    def _whole_context(self, line: int) -> Compaction:
        ids = self._context()
        messages = {message["id"]: message for message in self._read_again(ids)}
        return Compaction(line, None, [messages[id] for id in ids])

    def _read_again(self, ids: list[str]) -> Iterator[Json]:
        """Earlier messages, in the order of the file."""
        wanted, lines = set(ids), SourceFile(self._file.path).lines()
        while wanted and (found := next(lines, None)):
            if (id := _id_of(found[1], lines.row)) in wanted and found[1]["type"] != "session":
                for message in messages_of(id, found[1]):
                    wanted.discard(message["id"])
                    yield message


def _ids_in(nodes: Iterable[Node]) -> list[str]:
    return [id for node in nodes for id in node.ids]


def _id_of(row: Json, number: int) -> str:
    return fitted(string(row.get("id")) or f"pi-{number}")


def _first_kept(row: Json) -> str:
    if type(index := row.get("firstKeptEntryIndex")) is int:  # The first version counted its lines from 0.
        return f"pi-{index + 1}"
    return fitted(string(row.get("firstKeptEntryId")) or "")
