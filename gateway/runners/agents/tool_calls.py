"""One tool call of an agent, which its updates describe piece by piece."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from acp import schema
from msgspec import UNSET

from gateway.runners.agents.blocks import content_block
from gateway.runners.well_formed import well_formed
from persistence.schema.messages import Block, Data, Message, Text, ToolCall, ToolResult


@dataclass
class Call:
    id: str
    name: str = ""
    title: str = ""
    input: object = None
    content: Sequence[Any] = ()  # the latest that it showed
    diffs: Sequence[Any] = ()  # the latest changes to files that it showed
    message: Message | None = None  # the one that holds it, once it is stored
    may_start: bool = True  # It may not while it waits for permission, or once that was refused.
    has_started: bool = False

    def update(self, update: Any) -> None:
        """An update holds only the fields that change."""
        # Few agents name the tool. Most use its name as the first title, and then replace that with a description.
        word = update.title if re.fullmatch(r"[\w.-]+", update.title or "") else None
        self.name = update.name or self.name or word or update.kind or "tool"
        self.title = update.title or self.title
        self.input = update.raw_input or self.input
        shown = update.content or ()
        self.diffs = [one for one in shown if isinstance(one, schema.FileEditToolCallContent)] or self.diffs
        self.content = [one.content for one in shown if isinstance(one, schema.ContentToolCallContent)] or self.content

    def spell_out(self) -> None:
        """Some agents show a change only as a diff, and whoever is asked to approve the call has to see it."""
        if self.diffs and not self.input:
            self.input = {"edits": list(map(_edit, self.diffs))}

    def as_block(self) -> ToolCall:
        arguments = self.input or ({"title": self.title} if self.title not in ("", self.name) else {})
        return ToolCall(self.id, well_formed(self.name), _json(arguments), meta={"title": well_formed(self.title)})

    def result(self, last: Any) -> ToolResult:
        """The last update's content, or else its raw output if that is text. Earlier content may only describe it."""
        output, has_failed = last.raw_output, last.status == "failed"
        if self.content and (last.content or not isinstance(output, str)):
            content = list(map(content_block, self.content))
        elif isinstance(output, str):
            content = [Text(well_formed(output))]
        else:
            content = [] if output is None or self.diffs else [Text(_json(output))]
        content += () if has_failed else map(_diff_block, self.diffs)  # A call that failed has not made its changes.
        return ToolResult(self.id, content, is_error=has_failed or UNSET)


def _edit(diff: schema.FileEditToolCallContent) -> dict[str, str]:
    texts = {"path": diff.path, "oldText": diff.old_text or "", "newText": diff.new_text}
    return {name: well_formed(text) for name, text in texts.items()}


def _diff_block(diff: schema.FileEditToolCallContent) -> Block:
    return Data({"type": "diff"} | _edit(diff))


def _json(value: object) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False))
