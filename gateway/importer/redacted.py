"""Keeping a transcript that has grown from bringing back a text that was redacted from its session.

Its new part can repeat the text, as a compaction or a finished reply does. The transcript still has the text where the
session has marks, so comparing the two shows what to leave out.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import suppress
from typing import Self

import msgspec

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json
from gateway.formats.steps import Compaction, Message, Step, Title, digest_of
from gateway.remote import Remote
from gateway.sessions.redaction.redactor import Redactor
from gateway.sessions.redaction.target import MARK, Target
from gateway.sessions.redaction.traces import removed_texts
from persistence.errors import InvalidParams
from persistence.schema.events import NewEvent, accept_event
from persistence.schema.shapes import parse


class RedactedTexts:
    def __init__(self) -> None:
        self.stand_ins: dict[str, str] = {}  # the digest of each that is stored as imported, but for known texts
        self._redactors: dict[str, Redactor] = {}

    @classmethod
    async def find(
        cls,
        gateway: Remote,
        session_id: str,
        read: Callable[[], Iterator[Step]],
        stored: int,
        stand_ins: Collection[str],
    ) -> Self:
        """`read` gives the transcript's steps from its start, of which the first `stored` have been imported."""
        found, marked = cls(), await _Marked.of(gateway, session_id)
        waiting = {id: marked.messages.pop(id)[-1] for id in stand_ins if id in marked.messages}
        if not (marked.messages or marked.titles or waiting):
            return found
        has_replied = False
        with suppress(SourceError):  # The import reports this when it gets that far.
            for number, step in enumerate(read()):
                for text in marked.texts_in(step):
                    found._add(text)
                if number >= stored and isinstance(step, Message):
                    # A reply that was still streaming had a made-up id, and is now the first new one.
                    is_first_reply = step.message["role"] == "assistant" and not has_replied
                    has_replied |= is_first_reply
                    for id in waiting if is_first_reply else waiting.keys() & {step.message["id"]}:
                        found._compare_stand_in(waiting[id], step.message)
                if number % 200 == 0:
                    await asyncio.sleep(0)
        return found

    def remove_from(self, event: Json) -> Json:
        for redactor in self._redactors.values():
            with suppress(InvalidParams):  # The gateway will refuse this event, and say why.
                data = accept_event(parse(event, NewEvent), 0).data
                event = event | {"data": msgspec.to_builtins(redactor.value(data))}
        return event

    def _compare_stand_in(self, stand_in: Json, message: Json) -> None:
        for text in removed_texts(stand_in, message, grown=True):
            self._add(text)
            self.stand_ins[stand_in["id"]] = digest_of(stand_in)

    def _add(self, spelt: str) -> None:
        texts = [spelt]
        with suppress(msgspec.DecodeError):  # In a tool's arguments it stood with JSON's escapes.
            texts.append(msgspec.json.decode(f'"{spelt}"'))
        for text in texts:
            if text not in self._redactors:
                with suppress(InvalidParams):  # Nobody can have redacted such a text, so a person typed this mark.
                    self._redactors[text] = Redactor(Target(text))


class _Marked:
    """What imports have written to a session that now holds a mark."""

    def __init__(self) -> None:
        self.messages: defaultdict[str, list[Json]] = defaultdict(list)  # by id
        self.titles: set[str] = set()

    @classmethod
    async def of(cls, gateway: Remote, session_id: str) -> Self:
        marked = cls()
        async for event in stored_events(gateway, session_id):
            data = event["data"]
            if event["type"] == "session/update" and MARK in (data.get("title") or ""):
                marked.titles.add(data["title"])
            elif event["type"] == "context/replace":
                # Its other messages are copies of the history's, perhaps as a user had edited them.
                marked._add([message for message in data["messages"] if message["id"] not in marked.messages])
            elif event["type"] in ("user/message", "assistant/message", "tool/result"):
                marked._add([data["message"]])
        return marked

    def texts_in(self, step: Step) -> Iterator[str]:
        if isinstance(step, Title):
            for title in self.titles:
                yield from removed_texts(title, step.title.strip())
        elif isinstance(step, Message | Compaction):
            for message in [step.message] if isinstance(step, Message) else step.messages:
                for stored in self.messages.get(message["id"], ()):
                    yield from removed_texts(stored, message)

    def _add(self, messages: list[Json]) -> None:
        for message in messages:
            if MARK.encode() in msgspec.json.encode(message):
                self.messages[message["id"]].append(message)


async def stored_events(gateway: Remote, session_id: str) -> AsyncIterator[Json]:
    page: Json = {"events": [{"seq": -1}], "hasMore": True}
    while page["hasMore"]:
        after = page["events"][-1]["seq"]
        page = await gateway.call("session.events", sessionId=session_id, afterSeq=after, attachments="links")
        for event in page["events"]:
            yield event
