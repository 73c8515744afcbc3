"""Follows the links between a transcript's lines, and tells a rewind from a link that is merely out of date.

Claude Code often links a line to one before the last: the results of parallel calls, a reply that is tried again, and
in some versions every local command. Only a person rewinds, and what that abandons always includes a prompt.
"""

from gateway.formats.errors import CannotResume
from gateway.formats.json_lines import Json, mapping, string, time_of
from gateway.formats.tree import Node, Tree

Change = tuple[list[Node], list[Node]]  # The nodes that leave the history, and those that come back.


class Branches:
    def __init__(self, own_session: str, first_session: str | None, state: Json | None) -> None:
        self.tree = Tree()
        self.nodes: dict[str, Node | None] = {}  # The node of each uuid. Another session's line has None.
        self.session: str | None = state["session"] if state else first_session
        # In some files every parent is null, and there a null parent is no rewind.
        self.linked: bool = state["linked"] if state else False
        self._own_session = own_session
        self._resumed = state is not None
        self._resumed_at = 0  # The time of the bookmark's line.
        self._compacted = False
        self._kept_tail: str | None = None  # The uuid of the last line that the latest compaction kept.

    def parent_of(self, row: Json) -> Node | None:
        """The node that a line continues. A line with no usable link continues the line before it."""
        link = string(row.get("parentUuid")) or _compacted_up_to(row)
        if self._resumed:
            if not self.nodes:
                self._resumed_at = time_of(row) or 0
                return self.tree.tip
            self._check_is_recent(row, link)
        session = string(row.get("sessionId")) or self.session
        if link and (node := self.nodes.get(link)):
            self.session, self.linked = session, self.linked or row.get("type") == "assistant"
            return node
        if session not in (self.session, self._own_session):
            return None
        if self.linked and row.get("parentUuid", "") is None and row.get("type") == "user" and session == self.session:
            return self.tree.root  # The first prompt may have been edited.
        return self.tree.tip

    def follow(self, row: Json, parent: Node, *, is_prompt: bool) -> Change | None:
        """Go to a message's parent, which is not the tip, if that is where the conversation went on."""
        tip, link = self.tree.tip, string(row.get("parentUuid"))
        if not parent.on_branch or (row["type"] == "user" and (link or is_prompt)):
            if self._resumed and parent is self.tree.root:
                raise CannotResume
            left, back = self.tree.move(parent)
            # A command or a notice can be the first line after a rewind, but only right where a prompt was.
            if back or any(node.is_prompt for node in (left if is_prompt else left[:1])):
                if self._resumed:
                    raise CannotResume
                return left, back
            self.tree.move(tip)
        if link:
            self.nodes[link] = tip  # If this message is rewound, its successor will have the same link.
        return None

    def begin_compaction(self, boundary: Json) -> None:
        self._compacted, self._kept_tail = True, _kept_tail(boundary)

    def summarise(self, message_id: str) -> None:
        self.tree.tip.summary = message_id
        if self._kept_tail:
            self.nodes[self._kept_tail] = self.tree.tip

    def _check_is_recent(self, row: Json, link: str | None) -> None:
        """A line may link to one before the bookmark, or be a copy of one. Only a whole reading can tell."""
        if link and link not in self.nodes:
            raise CannotResume
        if (self._compacted or not link) and 0 < (time_of(row) or 0) < self._resumed_at:
            raise CannotResume


def _compacted_up_to(boundary: Json) -> str | None:
    """The line where the conversation stood, if the person asked to compact all of it, perhaps after a rewind.

    Other compactions name the line where they divided the conversation, and that abandons nothing.
    """
    link, details = string(boundary.get("logicalParentUuid")), mapping(boundary.get("compactMetadata"))
    is_whole = details.get("trigger") != "auto" and "messagesSummarized" not in details
    return link if is_whole and _kept_tail(boundary) in (None, link) else None


def _kept_tail(boundary: Json) -> str | None:
    """The last of the lines that a compaction leaves in the model's context. Later lines may link to it."""
    return string(mapping(mapping(boundary.get("compactMetadata")).get("preservedSegment")).get("tailUuid"))
