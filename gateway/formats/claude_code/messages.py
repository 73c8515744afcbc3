"""Tells what a person typed from what Claude Code, or another agent, wrote under the user's role.

The client's Claude Agent SDK adapter does the same. `tests/formats/test_claude_code_agreement.py` holds the two equal.
"""

import re
from typing import NamedTuple

from gateway.formats.json_lines import Json, mapping

# How a text begins if no person typed it. The group's name becomes the kind of the message's source.
_INJECTED = re.compile(
    r"""(?P<interruption>\[Request\ interrupted\ by\ user[^\]]*\])
      | (?P<compaction>This\ session\ is\ being\ continued\ from\ a\ previous\ conversation\ that\ ran\ out)
      | \s*(?P<command><(command-(name|message)|local-command-\w+|bash-(input|stdout|stderr)|user-memory-input)>)
      | \s*(?P<agent><(teammate|agent|cross-session)-message[\s>]|Another\ Claude\ session\ sent\ a\ message)
      | \s*(?P<context><(session-start-hook|tick|goal|task-notification)>|Stop\ hook\ feedback:\n
                       |Caveat:\ The\ messages\ below\ were\ generated\ by\ the\ user)""",
    re.VERBOSE,
)
# The tool puts notes in these tags around a prompt, as blocks of their own or in the prompt's text.
_LEADING_NOTE = re.compile(
    r"\s*<(system-reminder|ide_[a-z_]+|user-prompt-submit-hook|fork-boilerplate)>.*?</\1>\s*", re.DOTALL
)
_REMINDER, _REMINDER_END = "\n<system-reminder>", "</system-reminder>"
_PEOPLE = (None, "human", "user", "cli")
_AGENTS = ("peer", "coordinator")


class Said(NamedTuple):
    kind: str | None  # The kind of its source, or None for a prompt.
    content: list[Json]
    notes: list[Json]  # What the tool added to a prompt.


def who_said(row: Json, content: list[Json]) -> Said:
    """Sort out the content of a `user` line, or of a prompt that was queued while the model worked."""
    if row.get("isCompactSummary"):
        return Said("compaction", content, [])
    sender = mapping(row.get("origin")).get("kind")
    queued_by_tool = row.get("type") == "queued_command" and row.get("commandMode", "prompt") != "prompt"
    if row.get("isMeta") or sender not in _PEOPLE or queued_by_tool:
        return Said("agent" if sender in _AGENTS else "context", content, [])
    typed, notes, kind = [], [], None
    for block in content:
        if block["type"] != "text":
            typed.append(block)
            continue
        before, words, after = _without_notes(block["text"])
        # A command that is sent to the model begins with this tag. One that the tool runs begins with its name.
        if words.startswith("<command-message>"):
            words = command_line(words) or words
        if injected := _INJECTED.match(words):
            kind = kind or injected.lastgroup
            notes.append(block)
            continue
        notes += [{"type": "text", "text": note} for note in (before, after) if note]
        if words or not before:
            typed.append({"type": "text", "text": words})
    return Said(None, typed, notes) if typed else Said(kind or "context", content, [])


def command_line(text: str) -> str | None:
    """A slash command as the person typed it, such as `/review src`."""
    name = _inside("command-name", text).removeprefix("/")
    return f"/{name} {_inside('command-args', text)}".rstrip() if name else None


def as_task(said: Said) -> Said:
    """A subagent's first message is its prompt, although another agent wrote it."""
    if said.kind != "agent":
        return said
    first, *rest = said.content
    if task := _inside("teammate-message", first.get("text", "")):
        first = {"type": "text", "text": task}
    return Said(None, [first, *rest], [])


def _without_notes(text: str) -> tuple[str, str, str]:
    """The notes that open a text, the words between, and the reminders that close it."""
    start, end = 0, len(text)
    while note := _LEADING_NOTE.match(text, start):
        start = note.end()
    while text.endswith((_REMINDER_END, _REMINDER_END + "\n"), start, end):
        if (at := text.rfind(_REMINDER, start, end)) < 0:
            break
        end = at
    return text[:start], text[start:end], text[end:]


def _inside(tag: str, text: str) -> str:
    return text.partition(f"<{tag}")[2].partition(">")[2].rpartition(f"</{tag}>")[0].strip()
