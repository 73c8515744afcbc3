"""Keeping a transcript from bringing back a text that was redacted from its session.

Its new part can repeat the text, as a compaction or a finished reply does. The transcript still has the text where the
session has marks, so comparing the two shows what to leave out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from gateway.formats.json_lines import Json
from gateway.formats.steps import Compaction, Message, Step, Title
from gateway.sessions.redaction.redactor import Redactor
from gateway.sessions.redaction.target import MARK, Target
from gateway.sessions.redaction.traces import removed_texts
from persistence.errors import InvalidParams
from persistence.schema.events import NewEvent, accept_event
from persistence.schema.shapes import parse

Sign = tuple[str, object]

_LEAST_CONTEXT = 6  # With fewer characters around its marks, a string would match nearly any other.


class RedactedTexts:
    """Give it the session's events, and then the transcript's steps."""

    def __init__(self) -> None:
        self.marked: defaultdict[str, list[Json]] = defaultdict(list)  # The versions that hold a mark, by id.
        self._marked_elsewhere: defaultdict[Sign, list[Json]] = defaultdict(list)
        self._imported_marks: set[str] = set()  # The marked strings of imported messages.
        self._explained: set[str] = set()
        self._marked_titles: set[str] = set()
        self._redactors: dict[str, Redactor] = {}

    def __bool__(self) -> bool:
        return bool(self._redactors)

    def note_stored(self, event: Json, *, by_import: bool) -> None:
        if event["type"] == "session/update" and MARK in (title := event["data"].get("title") or ""):
            self._marked_titles.add(title)
        for message in _marked_in(event):
            self.marked[message["id"]].append(message)
            if by_import:
                self._imported_marks.update(text for text in _strings_in(message) if MARK in text)

    def note_related(self, event: Json) -> None:
        """Note an event of another session, some of whose messages this one is about to get."""
        for message in _marked_in(event):
            self._marked_elsewhere[sign_of(message)].append(message)

    def unexplained(self) -> list[str]:
        """The marked strings whose message has changed or gone, so that they have to be looked for anywhere."""
        unknown = self._imported_marks - self._explained
        return [text for text in unknown if len(text.replace(MARK, "")) >= _LEAST_CONTEXT]

    def look_for(self, marked: list[str], value: object) -> None:
        for text in _strings_in(value):
            for stored in marked:
                self._add(removed_texts(stored, text))

    def learn_from(self, step: Step) -> None:
        if isinstance(step, Title):
            for title in self._marked_titles:
                self._add(removed_texts(title, step.title.strip()))
        elif isinstance(step, Message | Compaction):
            for message in [step.message] if isinstance(step, Message) else step.messages:
                for stored in (*self.marked.get(message["id"], ()), *self._marked_elsewhere.get(sign_of(message), ())):
                    if self._add(removed_texts(stored, message)):
                        self._explained.update(text for text in _strings_in(stored) if MARK in text)

    def learn_from_stand_in(self, id: str, message: Json) -> bool:
        """True if the message is what the stand-in has grown into, and so may take its place."""
        return self._add(removed_texts(self.marked[id][-1], message, grown=True))

    def remove_from(self, event: Json) -> Json:
        for redactor in self._redactors.values():
            with suppress(InvalidParams):  # The gateway will refuse this event, and say why.
                data = accept_event(parse(event, NewEvent), 0).data
                event = event | {"data": msgspec.to_builtins(redactor.value(data))}
        return event

    def _add(self, spellings: Iterable[str]) -> bool:
        texts = list(spellings)
        for spelt in texts[:]:
            with suppress(msgspec.DecodeError):  # In a tool's arguments it stood with JSON's escapes.
                texts.append(msgspec.json.decode(f'"{spelt}"'))
        for text in texts:
            if text not in self._redactors:
                with suppress(InvalidParams):  # Nobody can have redacted such a text, so a person typed this mark.
                    self._redactors[text] = Redactor(Target(text))
        return bool(texts)


def sign_of(message: Json) -> Sign:
    """What is the same in the copies that two sessions have of a message, although a reader may prefix one's id."""
    return message["id"].rpartition("-")[2], message.get("time")


def _marked_in(event: Json) -> list[Json]:
    data = {} if event["type"].startswith("x-") else event["data"]
    return list(filter(is_marked, [data["message"]] if "message" in data else data.get("messages", ())))


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


def is_marked(message: Json) -> bool:
    return MARK.encode() in msgspec.json.encode(message)
