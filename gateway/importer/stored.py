"""What a session's log says: which of its messages imports wrote, and what people have done to it here."""

from collections.abc import AsyncIterator
from contextlib import suppress

import msgspec

from gateway.formats.json_lines import Json
from gateway.formats.steps import Compaction
from gateway.importer.conversation import Conversation, with_extras_in_place
from gateway.importer.redacted import RedactedTexts, Sign, sign_of
from gateway.remote import Remote
from persistence.errors import BY_KIND
from persistence.schema.attachments import as_link, message_with_urls
from persistence.schema.gaps import GAP_EVENT, Gap
from persistence.schema.messages import Message
from projections.folds.imports import GROWN, IMPORT_RUNNER, MERGED, PROGRESS_EVENT
from projections.mark_rows import REPAIRED

# The other reasons that an import gives for its edits. They are in stored logs, so they must not change.
REPEATED, REWOUND = "repeated in the source", "abandoned"
_LONGER_THAN_ANY_ID = 201


class Stored(Conversation):
    def __init__(self) -> None:
        super().__init__()
        self.imported: set[str] = set()  # The messages that an import brought.
        self.signs: dict[str, Sign] = {}  # The sign that each of those had.
        self.inserted: set[str] = set()  # Those that a merge added late, so that their place in `order` means nothing.
        self.stand_ins: set[str] = set()  # Those that were stand-ins at any time.
        self.own: set[str] = set()  # The messages that a user put where they are, by an edit.
        self.edited: set[str] = set()  # The messages whose present version is a user's.
        self.removed: set[str] = set()  # The messages that a user took out.
        self.made_up: set[str] = set()  # Results that stand for those which an imported call never got.
        self.has_own_context = False
        self.has_own_labels = False
        self.gaps: dict[str, Gap] = {}  # Each has a place in `order`, under a key that no message can have.
        self.redacted = RedactedTexts()
        self._commit: list[Json] = []  # The events of the last millisecond, which may prove to be an import's.
        self._not_yet_back: set[str] = set()  # What a merge that was cut off had taken out, and meant to put back.
        self._runner: str | None = None

    def has_others_than(self, ids: set[str]) -> bool:
        """Whether the session was carried on here, given the ids of its transcript's messages."""
        return bool(self.order.keys() - self.imported - self.made_up - self.removed - self.gaps.keys() - ids)

    @property
    def is_touched(self) -> bool:
        return bool(self.own or self.edited or self.removed or self.has_own_context)

    def holds(self, id: str) -> bool:
        return id in self.history or id in self._not_yet_back

    def lacking_in(self, ids: set[str]) -> set[str]:
        """The imported messages that should still be in the transcript, and are not among these."""
        return set(filter(self.holds, self.imported - self.stand_ins - self.edited - ids))

    async def load(self, gateway: Remote, session_id: str) -> None:
        async for event in stored_events(gateway, session_id):
            # Events do not say where a commit begins. But they share its time, and an import's ends with its progress.
            if self._commit and event["time"] != self._commit[0]["time"]:
                self._play(by_import=False)
            self._commit.append(event)
            if event["type"] == PROGRESS_EVENT:
                self._play(by_import=True)
        self._play(by_import=False)

    def _play(self, *, by_import: bool) -> None:
        for event in self._commit:
            data = event["data"]
            is_imports_edit = by_import and data.get("reason") in (GROWN, REPEATED, REWOUND, MERGED)
            self.redacted.note_stored(event, by_import=by_import)
            match event["type"]:
                case "turn/start":
                    self._runner = data.get("runner")
                case "user/message" | "assistant/message" | "tool/result":
                    self._add(data["message"], by_import=by_import)
                case "message/upsert":
                    if is_imports_edit and data["reason"] == MERGED and data["message"]["id"] not in self.order:
                        self.inserted.add(data["message"]["id"])
                    (self._put_imported if is_imports_edit else self._put_users)(data["message"])
                case "message/retract":
                    self.remove(data["messageIds"])
                    self._not_yet_back.difference_update(data["messageIds"])
                    if not is_imports_edit:
                        self.removed.update(data["messageIds"])
                case "history/replace" | "legacy/import" if data["messages"] or self.order:
                    self._replace(data["messages"], by_import=is_imports_edit)
                case "context/replace":
                    self.compact(Compaction(0, None, data["messages"]))
                    if not (is_imports_edit or data.get("reason") == REPAIRED):
                        self.has_own_context = not by_import
                case type if type == PROGRESS_EVENT and isinstance(data.get("standIns"), dict):
                    self.stand_ins.update(data["standIns"])
                case "session/update":
                    self.has_own_labels |= not by_import
                case type if type == GAP_EVENT:
                    with suppress(msgspec.ValidationError):  # Any application can write an event of this type.
                        self.gaps[key := str(event["seq"]).rjust(_LONGER_THAN_ANY_ID)] = msgspec.convert(data, Gap)
                        self.order[key] = None
        self._commit = []

    def _add(self, message: Json, *, by_import: bool) -> None:
        id = message["id"]
        if (by_import or self._runner == IMPORT_RUNNER) and is_made_up(message):
            self.made_up.add(id)
        elif by_import:
            return self._put_imported(message)
        elif id in self.removed:  # A user has moved it.
            return self._put_users(message)
        # A repair can lose the progress that follows an import's message. So only the transcript can tell whose it is.
        self.put(message, at_old_place=True)

    def _put_imported(self, message: Json) -> None:
        if message["id"] not in self.order:
            self.imported.add(message["id"])
            self.signs[message["id"]] = sign_of(message)
        self.put(message, at_old_place=True)

    def _put_users(self, message: Json) -> None:
        id = message["id"]
        self.edited.add(id)
        self.removed.discard(id)
        if id not in self.history and not (self.context and id in self.context):
            self.own.add(id)
        self.put(message)

    def _replace(self, messages: list[Json], *, by_import: bool) -> None:
        old, ids = self.history, dict.fromkeys(message["id"] for message in messages)
        if by_import:
            self._not_yet_back |= old.keys() - ids.keys()
        else:
            self._not_yet_back.clear()
            is_reordered = [id for id in ids if id in old] != [id for id in old if id in ids]
            self.own.update(id for id in ids if is_reordered or id not in old)
            self.edited.update(m["id"] for m in messages if m["id"] not in old or differ(m, self.message(m["id"])))
            self.removed = (self.removed | old.keys()) - ids.keys()
            self.has_own_context = True
        order = list(self.order)
        self.clear()
        for message in messages:
            self._put_imported(message) if by_import else self.put(message, at_old_place=True)
        # A large merge replaces the history with its start alone, and adds the rest in later commits.
        self.order = dict.fromkeys(with_extras_in_place(ids, order, set(order) - self.gaps.keys()))
        self.gaps = {}


def is_prompt(message: Json) -> bool:
    """As `Message.is_prompt`, for a message that has not been checked."""
    return bool(message["role"] == "user" and message.get("source", {"kind": "user"}).get("kind") == "user")


def is_made_up(message: Json) -> bool:
    return any(block.get("code") in ("outcome_unknown", "not_started") for block in message["content"])


def differ(one: Json, other: Json) -> bool:
    """An attachment is the same inline or as a link. Times do not count, as some are only those of a file."""
    return _comparable(one) != _comparable(other)


def _comparable(message: Json) -> Message:
    return msgspec.structs.replace(message_with_urls(msgspec.convert(message, Message), as_link), time=0)


async def stored_events(gateway: Remote, session_id: str) -> AsyncIterator[Json]:
    page: Json = {"events": [{"seq": -1}], "hasMore": True}
    while page["hasMore"]:
        after = page["events"][-1]["seq"]
        page = await gateway.call("session.events", sessionId=session_id, afterSeq=after, attachments="links")
        if damage := page.get("damage"):  # What lies beyond it would be taken for missing.
            raise BY_KIND[damage["kind"]](damage["cause"])
        for event in page["events"]:
            yield event
