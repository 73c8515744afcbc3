"""Reads a Claude Code transcript, or that of one of its subagents, into steps."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from gateway.formats.anthropic import blocks
from gateway.formats.claude_code.messages import injected_kind
from gateway.formats.claude_code.tree import Node, Tree
from gateway.formats.errors import SourceError, UnknownFormat
from gateway.formats.json_lines import Json, mapping, string, time_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Compaction, Header, Message, Step, Title, Transcript, TurnEnd, Unfinished, Withdraw

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_MESSAGE_KINDS = ("user", "assistant")
# For each kind of title line: its rank, and the field that holds the title. A higher rank replaces a lower one.
_TITLES = {"summary": (1, "summary"), "ai-title": (2, "aiTitle"), "custom-title": (3, "customTitle")}
# The tool's own records: settings, hooks, file backups, and copies of what the messages hold.
_BOOKKEEPING = re.compile(
    r"""system|attachment|progress|queue-operation|file-history-snapshot|last-prompt|tag|mode|permission-mode
        |agent-(name|color|setting)|(pr|frame)-link|worktree-state|relocated|bridge-session""",
    re.VERBOSE,
)
_CWD_LINES = 20  # How far past the first message to look for a folder.
_HELD_MESSAGES = 200  # To bound memory, a reply counts as complete once this many messages have followed it.


def recognises(file: SourceFile) -> bool:
    first = file.first
    kind = first.get("type")
    if not isinstance(kind, str) or kind in ("session", "session_meta"):  # Those begin other tools' files.
        return False
    if kind in _MESSAGE_KINDS and "message" in first:
        return True
    return any(key in first for key in ("sessionId", "parentUuid", "leafUuid")) or (
        kind in ("summary", "file-history-snapshot", "queue-operation")
    )


def read(file: SourceFile) -> list[Transcript]:
    # The header has to stay the same as the file grows, so it is taken from the first message.
    rows = (row for _, row in file.lines())
    earlier: Json = {}
    for first in rows:
        if first.get("type") in _MESSAGE_KINDS:
            break
        earlier |= {key: first[key] for key in ("sessionId", "timestamp", "cwd") if first.get(key)}
    else:
        raise UnknownFormat("a Claude Code file that holds no message")
    first = earlier | first
    cwd = string(first.get("cwd"))
    with suppress(SourceError):  # Reading the steps raises it again, once the lines before it are stored.
        cwd = cwd or next(filter(None, (string(row.get("cwd")) for row in islice(rows, _CWD_LINES))), None)
    session_id, parent_id = _identity(first, file.path.absolute())
    header = Header("claude-code", 1, session_id, time_of(first) or 0, cwd, parent_id)
    return [Transcript(header, lambda _: _Reader(file, first).steps())]


def _identity(first: Json, path: Path) -> tuple[str, str | None]:
    """The session's id, and its parent's."""
    name = path.name.partition(".jsonl")[0]
    stated_id = string(first.get("sessionId"))
    agent = string(first.get("agentId")) or (name.removeprefix("agent-") if name.startswith("agent-") else None)
    if agent and first.get("isSidechain"):
        own = f"agent-{agent}"
        if stated_id not in (None, own):
            return f"{stated_id}-{own}", stated_id  # Early agent ids are too short to be unique alone.
        return own, next((folder.parent.name for folder in path.parents if folder.name == "subagents"), None)
    # A resumed or forked session begins with copied lines that still name the old one, so the file's name comes first.
    return name if _UUID.fullmatch(name) else stated_id or name, None


class _Reader:
    def __init__(self, file: SourceFile, first: Json, *, replaying: bool = False) -> None:
        self.unknown_kinds = file.unknown_kinds
        self._file, self._first, self._replaying = file, first, replaying
        self._line = 0
        self._tree = Tree()
        self._nodes: dict[str, Node | None] = {}  # The node of each uuid. Another session's line has None.
        self._session = first.get("sessionId")
        self._linked = False  # In some files every parent is null, and there a null parent is no rewind.
        self._kept_tail: str | None = None  # The uuid of the last line that the latest compaction kept.
        self._held: list[Message] = []  # A reply spans several lines, so it waits here with the messages after it.
        self._reply_id: str | None = None
        self._open_calls: dict[str, None] = {}
        self._has_messages = False
        self._title = (0, "")

    def steps(self) -> Iterator[Step]:
        lines = self._file.lines()
        for self._line, row in lines:
            yield from self._row(row)
        if self._held or self._open_calls:
            yield Unfinished(self._line)
            yield from self._flush()
            yield TurnEnd(self._line, "interrupted" if self._open_calls else "completed")

    def _row(self, row: Json) -> Iterator[Step]:
        kind, uuid = str(row.get("type")), string(row.get("uuid"))
        if kind in _TITLES:
            rank, field = _TITLES[kind]
            if (title := string(row.get(field))) and rank >= self._title[0] and (rank, title) != self._title:
                self._title = rank, title
                yield Title(self._line, title)
            return
        if kind not in _MESSAGE_KINDS and not _BOOKKEEPING.fullmatch(kind):
            self.unknown_kinds[kind] += 1
        if row.get("isSidechain") and not self._first.get("isSidechain"):
            if kind in _MESSAGE_KINDS:
                self.unknown_kinds["inline subagent message"] += 1
            return
        parent = self._parent(row)
        if uuid in self._nodes:
            if kind in _MESSAGE_KINDS:
                self.unknown_kinds["repeated uuid"] += 1
            if uuid and parent is self._tree.tip and string(row.get("parentUuid")):
                self._nodes[uuid] = parent  # A compaction wrote the line again, so what follows it is not a rewind.
            return
        if uuid is None and parent is self._tree.tip:
            parent = None  # No line can link to it, so it stays or goes with the one before it.
        node = parent
        message_id = uuid if uuid and len(uuid) < 190 else f"line-{self._line}"
        body = row.get("message")
        content = blocks(body.get("content") if isinstance(body, dict) else body)
        attachment = mapping(row.get("attachment"))
        if kind in _MESSAGE_KINDS and content:
            convert = self._assistant if kind == "assistant" else self._user
            yield from convert(row, message_id, content, parent)
            node = parent and self._tree.tip
            self._linked |= self._nodes.get(string(row.get("parentUuid")) or "") is not None
        elif attachment.get("type") == "queued_command" and (content := blocks(attachment.get("prompt"))):
            # The user typed this while the model was working, and no `user` line repeats it.
            typed = attachment.get("commandMode", "prompt") == "prompt"
            source = injected_kind(attachment, content) if typed else "context"
            yield from self._add(self._message(row, message_id, "user", content, source))
            node = parent and self._tree.tip
        elif row.get("subtype") == "turn_duration":
            yield from self._end_turn()
        elif row.get("subtype") == "compact_boundary":
            self._kept_tail = string(_kept_segment(row).get("tailUuid"))
        if uuid:
            self._nodes[uuid] = node

    def _parent(self, row: Json) -> Node | None:
        """The node that a line continues. A line with no usable link continues the line before it."""
        link = string(row.get("parentUuid")) or (None if _kept_segment(row) else string(row.get("logicalParentUuid")))
        session = row.get("sessionId", self._session)
        if link and (node := self._nodes.get(link)):
            self._session = session
            return node
        if session != self._session:
            return None
        restarts = self._linked and row.get("type") == "user" and row.get("parentUuid", "") is None
        if restarts and not row.get("isCompactSummary") and not row.get("isMeta"):
            return self._tree.root  # The first prompt was edited.
        return self._tree.tip

    def _assistant(self, row: Json, message_id: str, content: list[Json], parent: Node | None) -> Iterator[Step]:
        body = mapping(row.get("message"))
        reply_id, usage = string(body.get("id")), mapping(body.get("usage")) or None
        continues = self._held and reply_id is not None and reply_id == self._reply_id
        if not continues:
            yield from self._branch(parent)
            message = self._message(row, message_id, "assistant", []).message
            if meta := {key: value for key, value in (("messageId", reply_id), ("model", body.get("model"))) if value}:
                message["meta"] = meta
            self._held, self._reply_id = [Message(self._line, message)], reply_id
        for index, block in enumerate(content):
            if block["type"] == "tool-call":
                block["id"] = block["id"] or f"call-{self._line}-{index}"
                self._open_calls[block["id"]] = None
        reply = self._held[0]
        reply.message["content"] += content
        if row.get("isAbortedMidStream"):
            reply.message["interrupted"] = True
        self._held[0] = Message(reply.line, reply.message, usage or reply.usage)  # Each line has the running total.

    def _user(self, row: Json, message_id: str, content: list[Json], parent: Node | None) -> Iterator[Step]:
        results = [block for block in content if block["type"] == "tool-result"]
        rest = [block for block in content if block["type"] != "tool-result"]
        kind = injected_kind(row, rest)
        if results:
            for block in results:
                block["callId"] = block["callId"] or next(iter(self._open_calls), f"call-{self._line}")
                self._open_calls.pop(block["callId"], None)
            yield from self._add(self._message(row, message_id, "tool", results))
            if rest:
                yield from self._add(self._message(row, f"{message_id}-text", "user", rest, kind))
            return
        if kind in (None, "command", "compaction") or parent is not self._tree.tip or not self._held:
            yield from self._branch(parent)
        if kind is None:
            yield from self._end_turn()
        compacts = kind == "compaction" and self._has_messages  # A summary that opens a file is all there is to show.
        step = self._message(row, message_id, "user", rest, kind)
        if compacts:
            self._tree.tip.summary = self._tree.tip.ids.pop()
            if self._kept_tail:
                self._nodes[self._kept_tail] = self._tree.tip
            yield Compaction(self._line, None, [step.message])
            return
        yield from self._add(step)
        if kind == "interruption" and not self._open_calls:
            yield from self._end_turn("cancelled")

    def _message(self, row: Json, message_id: str, role: str, content: list[Json], kind: str | None = None) -> Message:
        message: Json = {"id": message_id, "role": role, "content": content}
        if kind:
            message["source"] = {"kind": kind}
        if (time := time_of(row)) is not None:
            message["time"] = time
        self._tree.tip.ids.append(message_id)
        self._has_messages = True
        return Message(self._line, message)

    def _add(self, step: Message) -> Iterator[Step]:
        if 0 < len(self._held) < _HELD_MESSAGES:
            self._held.append(step)
        else:
            yield from self._flush()
            yield step

    def _flush(self) -> Iterator[Step]:
        held, self._held = self._held, []
        yield from held

    def _end_turn(self, status: str = "completed") -> Iterator[Step]:
        # A turn with open calls must end as completed. Any other status adds results that a rewind could not withdraw.
        yield from self._flush()
        self._open_calls.clear()
        yield TurnEnd(self._line, status)

    def _branch(self, parent: Node | None) -> Iterator[Step]:
        """Start a node under `parent`. If that is not the tip, the user rewound, and the history changes branch."""
        yield from self._flush()
        if parent is None:
            return
        if parent is not self._tree.tip:
            yield from self._end_turn()
            left, back = self._tree.move(parent)
            if not self._replaying:
                yield from self._change_branch(left, back)
        self._tree.add_child()

    def _change_branch(self, left: list[Node], back: list[Node]) -> Iterator[Step]:
        if abandoned := tuple(each for node in left for each in node.ids):
            yield Withdraw(self._line, abandoned)
        yield from self._read_again([each for node in back for each in node.ids])
        yield TurnEnd(self._line)
        if any(node.summary for node in (*left, *back)):
            yield Compaction(self._line, None, [step.message for step in self._read_again(self._tree.context())])

    def _read_again(self, ids: list[str]) -> Iterator[Message]:
        """Read earlier messages from the file again, because their text is not kept in memory."""
        wanted = set(ids)
        steps = _Reader(SourceFile(self._file.path), self._first, replaying=True).steps()
        while wanted and (step := next(steps, None)):
            if isinstance(step, Compaction):
                step = Message(step.line, step.messages[0])
            if isinstance(step, Message) and step.message["id"] in wanted:
                wanted.remove(step.message["id"])
                yield step


def _kept_segment(row: Json) -> Json:
    """The messages that a partial compaction leaves in place. Later lines may link to the last of them."""
    return mapping(mapping(row.get("compactMetadata")).get("preservedSegment"))
