"""Reads the lines of one Claude Code conversation into steps."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gateway.formats.anthropic import blocks, usage_of
from gateway.formats.claude_code.branches import Branches
from gateway.formats.claude_code.kinds import KNOWN_KINDS, MESSAGE_KINDS, content_of
from gateway.formats.claude_code.messages import Said, as_task, command_line, who_said
from gateway.formats.claude_code.side_files import SideFiles
from gateway.formats.claude_code.sidechains import Sidechain, begins_sidechain
from gateway.formats.claude_code.titles import TITLE_KINDS, Titles
from gateway.formats.json_lines import Json, mapping, parse_line, string, time_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Compaction, Header, Message, Step, Title, TurnEnd, Unfinished, Withdraw
from gateway.formats.tree import Node
from persistence.schema.usage import reply_meta

_HELD_MESSAGES = 200  # To bound memory, a reply counts as complete once this many messages have followed it.
_NO_MODEL = "<synthetic>"  # The model of a reply that Claude Code wrote itself, such as an error.
_FILLER = "No response requested."  # It keeps the roles alternating, and the person never sees it.
_AGENT_TOOLS = ("Agent", "Task")
_AGENT_ID = re.compile(r"^agentId: (\w+) \(", re.MULTILINE)


class Opening(NamedTuple):
    """What the start of the file says, which a reading from a bookmark needs too."""

    header: Header
    session: str | None  # As the first message gives it.
    sidechain: bool  # Whether lines that are marked as a sidechain are this conversation's own.
    summaries: list[Json]
    part: Sidechain | None = None  # Its lines, if it is a subagent in its parent's file.


class Conversation:
    def __init__(self, file: SourceFile, opening: Opening, state: Json | None, *, replaying: bool = False) -> None:
        self._file, self._opening, self._replaying = file, opening, replaying
        self._is_subagent = opening.header.relation == "subagent"
        self._lines = file.lines(state["place"] if state else None)
        self._line = 0
        self._bookmarked_line = state["place"][1] if state else 0
        self._has_messages = state is not None and state["hasMessages"]
        self._beside = SideFiles(file)
        self._titles = Titles(opening.summaries, state)
        self._branches = Branches(opening.header.session_id, opening.session, state)
        self._tree = self._branches.tree
        self._ready: list[Iterable[Step]] = []  # The steps that the current line has settled.
        self._held: list[Message] = []  # A reply spans several lines, so it waits here with the messages after it.
        self._reply_id: str | None = None
        self._reply_session: str | None = None  # The session that made the reply, which a fork has only copied.
        self._counted = False  # Whether an earlier message has the usage of the same call to the model.
        self._calls: dict[str, Json] = {}  # The blocks of the held reply's calls.
        self._open_calls: dict[str, None] = {}
        self._command: tuple[Node, str] | None = None  # The first held message, if it is a prompt once it is answered.

    def steps(self) -> Iterator[Step]:
        rows = self._opening.part.rows(self._lines) if self._opening.part else self._lines
        for self._line, row in rows:
            kind = str(row.get("type"))
            if kind not in KNOWN_KINDS:
                self._file.unknown_kinds[kind] += 1
            if kind in TITLE_KINDS:
                yield from self._titles.offer(self._line, row, self._branches.nodes)
            elif self._opening.sidechain or not row.get("isSidechain"):
                self._row(kind, row)
            elif begins_sidechain(row):
                self._link_sidechain(row)
            while self._ready:
                yield from self._ready.pop(0)
        if not self._is_subagent and (title := self._beside.title()):
            yield Title(self._line, title)
        if self._held or self._open_calls:
            yield Unfinished(self._line)
            self._release()
            yield from self._ready.pop()
            yield TurnEnd(self._line, "interrupted" if self._open_calls else "completed")

    def _row(self, kind: str, row: Json) -> None:
        uuid, nodes = string(row.get("uuid")), self._branches.nodes
        # Work in the background reports its progress under the line that began it, however long ago that was.
        parent = self._tree.tip if kind == "progress" else self._branches.parent_of(row)
        if uuid in nodes:
            if uuid and parent is self._tree.tip and string(row.get("parentUuid")):
                nodes[uuid] = parent  # A compaction wrote the line again, so what follows it is not a rewind.
            return
        message_id = uuid if uuid and len(uuid) < 190 else f"line-{self._lines.row}"
        node = parent
        if kind in MESSAGE_KINDS:
            if content := blocks(given := content_of(row)):
                convert = self._assistant if kind == "assistant" else self._user
                convert(row, message_id, content, parent)
                node = parent and self._tree.tip
            elif given is None:
                self._file.skip(self._line, "a message with no content")
        elif kind == "progress":
            self._link_subagent(string(row.get("parentToolUseID")), mapping(row.get("data")).get("agentId"))
        elif (queued := mapping(row.get("attachment"))).get("type") == "queued_command":
            # The user typed this while the model was working, and no `user` line repeats it.
            if content := blocks(queued.get("prompt")):
                self._add_said(row, message_id, who_said(queued, content))
                node = parent and self._tree.tip
        elif row.get("subtype") == "turn_duration":
            self._end_turn()
        elif row.get("subtype") == "compact_boundary":
            self._branches.begin_compaction(row)
        if uuid:
            nodes[uuid] = node
            if summary := self._titles.waiting.get(uuid):
                self._ready.append(self._titles.offer(self._line, summary, nodes))

    def _assistant(self, row: Json, message_id: str, content: list[Json], parent: Node | None) -> None:
        body = mapping(row.get("message"))
        reply_id = string(body.get("id"))
        same_call = reply_id is not None and reply_id == self._reply_id
        if not (same_call and self._held):
            by_model = body.get("model") != _NO_MODEL
            if self._command and by_model:
                self._make_prompt(*self._command)
            self._release()
            self._branch(row, parent)
            if not same_call:
                self._bookmark(row, parent)
            kind = None if by_model or content[0].get("text") != _FILLER else "context"
            message = self._message(row, message_id, "assistant", [], kind)
            if meta := ({"messageId": reply_id} if reply_id else {}) | reply_meta(by_model and body.get("model"), None):
                message["meta"] = meta
            self._held, self._reply_id, self._counted = [Message(self._line, message)], reply_id, same_call
            self._reply_session = _first_session(row)
        for index, block in enumerate(content):
            if block["type"] == "tool-call":
                block["id"] = block["id"] or f"call-{self._lines.row}-{index}"
                self._calls[block["id"]], self._open_calls[block["id"]] = block, None
        reply = self._held[0]
        reply.message["content"] += content
        if row.get("isAbortedMidStream"):
            reply.message["interrupted"] = True
        if usage := mapping(body.get("usage")):
            self._held[0] = Message(reply.line, reply.message, usage)  # Each line has the running total.
        if row.get("isApiErrorMessage") and not self._open_calls:
            self._end_turn("failed", string(row.get("error")))

    def _user(self, row: Json, message_id: str, content: list[Json], parent: Node | None) -> None:
        if results := [block for block in content if block["type"] == "tool-result"]:
            self._results(row, message_id, results)
            if len(results) < len(content):
                said = who_said(row, [block for block in content if block["type"] != "tool-result"])
                self._add_said(row, message_id, said, "-text")
            return
        said = who_said(row, content)
        if self._is_subagent and not self._has_messages:
            said = as_task(said)
        self._branch(row, parent, is_prompt=said.kind is None)
        if said.kind is None:
            self._end_turn()
            self._bookmark(row, parent)
        elif said.kind == "compaction" and self._has_messages:  # A summary that opens a file is all there is to show.
            self._release()
            summary = self._message(row, message_id, "user", content, said.kind)
            self._branches.summarise(self._tree.tip.ids.pop())
            self._ready.append([Compaction(self._line, None, [summary])])
            return
        elif said.kind == "command":
            self._beside.restore_output(content, self._line, _first_session(row))
            text = content[0].get("text", "")
            if not text.startswith("<local-command-"):
                self._command = None
            # The tool runs `/model opus` and `/goal fix it` alike. Only the model's reply shows that one is a request.
            if "<command-args>" in text and " " in (typed := command_line(text) or "") and not self._open_calls:
                self._end_turn()
                self._held = [Message(self._line, self._message(row, message_id, "user", content, said.kind))]
                self._command = self._tree.tip, typed
                return
        elif row.get("origin") or not row.get("isMeta"):
            self._command = None
        self._add_said(row, message_id, said)
        if said.kind == "interruption" and not self._open_calls:
            self._end_turn("cancelled")

    def _results(self, row: Json, message_id: str, results: list[Json]) -> None:
        for block in results:
            block["callId"] = block["callId"] or next(iter(self._open_calls), f"call-{self._lines.row}")
            self._open_calls.pop(block["callId"], None)
            self._beside.restore_output(block["content"], self._line, self._reply_session)
            # In a subagent's own file, only the result's text names the agent.
            if block["content"] and (call := self._calls.get(block["callId"])) and call["name"] in _AGENT_TOOLS:
                for agent in _AGENT_ID.findall(block["content"][-1].get("text", ""))[-1:]:
                    self._link_subagent(block["callId"], agent)
        self._link_subagent(results[0]["callId"], mapping(row.get("toolUseResult")).get("agentId"))
        self._add(self._message(row, message_id, "tool", results))

    def _link_subagent(self, call_id: str | None, agent: object) -> None:
        if call_id in self._calls and string(agent):
            prefix = f"{self._reply_session}-" if self._reply_session else ""
            self._calls[call_id]["meta"] = {"subagentSessionId": f"{prefix}agent-{agent}"}

    def _link_sidechain(self, first: Json) -> None:
        """Nothing but the task's text ties such a subagent to its call."""
        task = "".join(block.get("text", "") for block in blocks(content_of(first)))
        for call in self._calls.values():
            if "meta" not in call and mapping(parse_line(call["arguments"].encode())).get("prompt") == task:
                call["meta"] = {"subagentSessionId": f"{self._opening.header.session_id}-agent-{first['uuid']}"}
                return

    def _make_prompt(self, node: Node, typed: str) -> None:
        message = self._held[0].message
        message["content"][0] = {"type": "text", "text": typed}
        del message["source"]
        node.is_prompt = True

    def _message(self, row: Json, message_id: str, role: str, content: list[Json], kind: str | None = None) -> Json:
        message: Json = {"id": message_id, "role": role, "content": content}
        if kind:
            message["source"] = {"kind": kind}
        if (time := time_of(row)) is not None:
            message["time"] = time
        self._tree.tip.ids.append(message_id)
        self._has_messages = True
        return message

    def _add_said(self, row: Json, message_id: str, said: Said, suffix: str = "") -> None:
        if said.notes:
            self._add(self._message(row, f"{message_id}-context", "user", said.notes, "context"))
        self._add(self._message(row, message_id + suffix, "user", said.content, said.kind))

    def _add(self, message: Json) -> None:
        waits = 0 < len(self._held) < _HELD_MESSAGES
        self._held.append(Message(self._line, message))
        if not waits:
            self._release()

    def _release(self) -> None:
        held, self._held, self._command = self._held, [], None
        if held and held[0].usage and not self._counted and (usage := usage_of(held[0].usage)):
            held[0].message.setdefault("meta", {})["usage"] = usage
        for call_id, call in self._calls.items():
            if call["name"] in _AGENT_TOOLS and "meta" not in call:  # It is still running, or it was stopped.
                self._link_subagent(call_id, self._beside.agents.get(call_id))
        self._calls.clear()
        self._ready.append(held)

    def _end_turn(self, status: str = "completed", error: str | None = None) -> None:
        self._open_calls.clear()
        self._reply_id = None
        if self._line != self._bookmarked_line or status != "completed":  # Else it ended ahead of the bookmark.
            self._release()
            self._ready.append([TurnEnd(self._line, status, error)])

    def _bookmark(self, row: Json, parent: Node | None) -> None:
        if self._open_calls or parent is None or not string(row.get("uuid")) or not self._lines.is_bookmark_due():
            return
        state = {
            "place": self._lines.place,
            "hasMessages": self._has_messages,
            "titleRank": self._titles.rank,
            "session": self._branches.session,
            "linked": self._branches.linked,
        }
        self._ready.append([Bookmark(self._line, state)])

    def _branch(self, row: Json, parent: Node | None, *, is_prompt: bool = False) -> None:
        """Start the message's node. If the user rewound, the history changes branch first."""
        if parent is None:
            return
        may_rewind = parent is not self._tree.tip and not self._is_subagent
        if may_rewind and (change := self._branches.follow(row, parent, is_prompt=is_prompt)):
            self._end_turn()
            if not self._replaying:
                self._change_branch(*change)
        if string(row.get("uuid")):  # No line can link to one without, so that stays or goes with the one before it.
            self._tree.add_child()
            self._tree.tip.is_prompt = is_prompt

    def _change_branch(self, left: list[Node], back: list[Node]) -> None:
        if abandoned := tuple(each for node in left for each in node.ids):
            self._ready.append([Withdraw(self._line, abandoned)])
        self._ready += self._read_again([each for node in back for each in node.ids]), [TurnEnd(self._line)]
        if any(node.summary for node in (*left, *back)):
            context = [step.message for step in self._read_again(self._tree.context())]
            self._ready.append([Compaction(self._line, None, context)])

    def _read_again(self, ids: list[str]) -> Iterator[Message]:
        """Read earlier messages from the file again, because their text is not kept in memory."""
        wanted = set(ids)
        steps = Conversation(SourceFile(self._file.path), self._opening, None, replaying=True).steps()
        while wanted and (step := next(steps, None)):
            if isinstance(step, Compaction):
                step = Message(step.line, step.messages[0])
            if isinstance(step, Message) and step.message["id"] in wanted:
                wanted.remove(step.message["id"])
                yield step


def _first_session(row: Json) -> str | None:
    """The session in which a line was first written."""
    forked_from = mapping(row.get("forkedFrom")).get("sessionId")
    return string(row.get("requestSessionId") or forked_from or row.get("sessionId"))
