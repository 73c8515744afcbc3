"""Reading all that sessions hold, old versions and attachments too, and noting the likely keys in it."""

import codecs
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec

from gateway.cli.key_rules import Key, Rules, lines_of
from gateway.remote import Remote
from gateway.sessions.redaction.content import encoding_of
from gateway.sessions.redaction.redactor import DATA_URL_IN_TEXT, decode_base64
from persistence.errors import NotFound, Unreadable
from persistence.frames import PIECE_BYTES
from persistence.schema.attachments import digests_in, link_to
from persistence.schema.events import PAYLOADS

_LONGEST_KEY = 32 * 1024


@dataclass
class Found:
    key: Key
    places: list[dict[str, Any]] = field(default_factory=list)  # the first in each session


class KeySearch:
    def __init__(self, gateway: Remote, rules: Rules) -> None:
        self.found: dict[str, Found] = {}  # by the key's text
        self.unread: list[dict[str, Any]] = []  # the sessions that could not be read to their end
        self._gateway, self._rules = gateway, rules
        self._in_attachment: dict[str, list[Key]] = {}  # by digest

    async def search(self, summary: Any, deleted_at: int | None) -> None:
        session = {"sessionId": summary["sessionId"], "deletedAt": deleted_at}
        seen, noted = set[bytes](), set[str]()
        with suppress(NotFound):  # It was deleted or restored meanwhile.
            async for seq, message_id, value in _parts(summary.get("cwd"), self._events(session)):
                # A replaced history repeats most of the one before it.
                if (digest := blake2b(json := msgspec.json.encode(value), digest_size=16).digest()) in seen:
                    continue
                seen.add(digest)
                for key in await self._keys_in(value, json):
                    if key.text not in noted:
                        noted.add(key.text)
                        place = session | {"seq": seq, "messageId": message_id}
                        self.found.setdefault(key.text, Found(key)).places.append(place)

    async def _events(self, session: dict[str, Any]) -> AsyncIterator[Any]:
        in_trash = session["deletedAt"] is not None
        params = session if in_trash else {"sessionId": session["sessionId"]}
        page: Any = {"hasMore": True}
        try:
            while page["hasMore"]:
                method = "trash.events" if in_trash else "session.events"
                page = await self._gateway.call(method, attachments="links", **params)
                for event in page["events"]:
                    yield event
                if page["hasMore"]:
                    params = params | ({"cursor": page["nextCursor"]} if in_trash else {"afterSeq": event["seq"]})
        except Unreadable as error:
            page = {"damage": {"cause": str(error)}}
        if "damage" in page:
            self.unread.append(session | {"cause": page["damage"]["cause"]})

    async def _keys_in(self, value: Any, json: bytes) -> list[Key]:
        lines = list(lines_of(value))
        keys = self._rules.keys_in("\n".join(lines))
        for content in (content for line in lines for content in _inline_files(line)):
            if encoding := encoding_of(content):
                keys += self._rules.keys_in(content.decode(encoding, "replace"))
        for digest in digests_in(json):
            if digest not in self._in_attachment:
                self._in_attachment[digest] = await self._keys_in_attachment(digest)
            keys += self._in_attachment[digest]
        return keys

    async def _keys_in_attachment(self, digest: str) -> list[Key]:
        keys, text = list[Key](), ""
        with suppress(NotFound):
            async with self._gateway.transfer("GET", link_to(digest)) as response:
                piece = await response.content.read(PIECE_BYTES)
                if not (encoding := encoding_of(piece)):
                    return []
                decoder = codecs.getincrementaldecoder(encoding)("replace")
                while piece:
                    text += decoder.decode(piece)
                    if not (piece := await response.content.read(PIECE_BYTES)) or len(text) > PIECE_BYTES:
                        found = self._rules.keys_in(text)
                        # The windows overlap, so a key that this one may cut off is whole in the next.
                        keys += (key for key in found if not (piece and text.endswith(key.text)))
                        text = text[-_LONGEST_KEY:]
        return keys


async def _parts(cwd: str | None, events: AsyncIterator[Any]) -> AsyncIterator[tuple[int | None, str | None, Any]]:
    """Each message, draft and other event's data, with its seq and its message's id."""
    yield None, None, cwd  # It may be only in the log's header.
    drafts: dict[tuple[str, str], tuple[int, list[str]]] = {}
    async for event in events:
        data = event["data"]
        if event["type"] == "assistant/chunk":
            drafts.setdefault((data["messageId"], data["kind"]), (event["seq"], []))[1].append(data["text"])
            continue
        if event["type"] in PAYLOADS:
            for message in [data.pop("message")] if "message" in data else data.pop("messages", ()):
                yield event["seq"], message["id"], message
        yield event["seq"], None, data
        while drafts and event["type"] == "turn/end":
            (message_id, _), (seq, texts) = drafts.popitem()
            yield seq, message_id, "".join(texts)
    for (message_id, _), (seq, texts) in drafts.items():
        yield seq, message_id, "".join(texts)


def _inline_files(line: str) -> list[bytes]:
    if not line.startswith("url: data:"):
        return [decode_base64(found[2]) or b"" for found in DATA_URL_IN_TEXT.finditer(line)]
    prefix, _, payload = line.partition(",")
    return [decode_base64(payload) or b"" if prefix.endswith(";base64") else unquote_to_bytes(payload)]
