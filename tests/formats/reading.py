"""Reading transcripts in tests, with no gateway."""

import json
from copy import deepcopy
from dataclasses import dataclass, field

import msgspec

from gateway.formats.detect import read_transcripts
from gateway.formats.errors import CannotResume, SourceError
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Compaction, Header, Message, Title, Unfinished, Withdraw
from persistence.schema.messages import Message as StoredMessage


@dataclass
class Reading:
    """A conversation as its steps leave it."""

    header: Header
    file: SourceFile
    steps: list
    title: str | None = None
    history: list = field(default_factory=list)
    context: list = field(default_factory=list)

    @property
    def ids(self):
        return [message["id"] for message in self.history]

    @property
    def prompts(self):
        prompts = [message for message in self.history if msgspec.convert(message, StoredMessage).is_prompt]
        return ["".join(block.get("text", "") for block in message["content"]) for message in prompts]

    def take(self, step):
        match step:
            case Message(_, message):
                msgspec.convert(message, StoredMessage)
                assert message["id"] not in self.ids
                self.history.append(message)
                self.context.append(message)
            case Withdraw(_, ids):
                self.history = [message for message in self.history if message["id"] not in ids]
                self.context = [message for message in self.context if message["id"] not in ids]
            case Compaction(_, None, messages):
                self.context = list(messages)
            case Compaction(_, removed, messages):
                at = next(at for at, message in enumerate(self.context) if message["id"] in removed)
                self.context[at:] = [*messages, *(m for m in self.context[at:] if m["id"] not in removed)]
            case Title(_, title):
                self.title = title or None


def read_all(path):
    readings = []
    for transcript in read_transcripts(file := SourceFile(path)):
        given = [(step, deepcopy(step)) for step in transcript.read(None)]
        assert [step for step, as_given in given if step != as_given] == []
        readings.append(reading := Reading(transcript.header, file, [step for step, _ in given]))
        for step in reading.steps:
            reading.take(step)
    return readings


def read(path):
    (reading,) = read_all(path)
    return reading


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return path


def check_growth(path):
    """Cut a file after each line. Its steps must begin those of the whole, and each bookmark must lead to the rest.

    Returns how many bookmarks could be resumed from.
    """

    def lasting(steps):
        return [step for step in steps if not isinstance(step, Title | Bookmark)]

    lines, whole, resumed = path.read_bytes().splitlines(keepends=True), read(path), 0
    for count in range(1, len(lines) + 1):
        path.write_bytes(b"".join(lines[:count]))
        try:
            part = read(path)
        except SourceError:  # It holds no message yet.
            continue
        steps = lasting(part.steps)
        settled = next((at for at, step in enumerate(steps) if isinstance(step, Unfinished)), len(steps))
        assert (part.header.session_id, part.header.created_at) == (whole.header.session_id, whole.header.created_at)
        assert steps[:settled] == lasting(whole.steps)[:settled], f"after {count} lines"
    (transcript,) = read_transcripts(SourceFile(path))
    for at, step in enumerate(whole.steps):
        if isinstance(step, Bookmark):
            try:
                rest = list(transcript.read(json.loads(json.dumps(step.state))))
            except CannotResume:
                continue
            assert lasting(rest) == lasting(whole.steps[at:]), f"from line {step.line}"
            titles = [step.title for step in [*whole.steps[:at], *rest] if isinstance(step, Title)]
            assert ([None, *titles][-1] or None) == whole.title
            resumed += 1
    return resumed
