"""Puts a session's messages into turns, and follows its reverts and compactions."""

from collections.abc import Iterator

from gateway.formats.errors import CannotResume
from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.opencode.messages import Converter
from gateway.formats.opencode.records import Record
from gateway.formats.steps import Bookmark, Compaction, Message, Step, TurnEnd, Unfinished, Withdraw


class Conversation:
    """One reading of a session. `revert` is where the person has gone back to, if they have sent nothing since."""

    def __init__(self, converter: Converter, revert: Json, *, resumed: bool) -> None:
        self._converter, self._revert, self._resumed = converter, revert, resumed
        self._given: list[str] = []  # The ids of the messages so far,
        self._starts: dict[str, int] = {}  # and where in that list each record begins.
        self._summaries: list[str] = []
        self._compacting: Json | None = None  # The part that asked for the summary that comes next.
        self._dropped: list[str] = []  # The messages of the reverted stretch that is being read.

    def steps(self, records: Iterator[Record]) -> Iterator[Step]:
        waiting: list[Record] = []  # A reply that has not ended, and the prompts that were queued behind it.
        for record in self._with_revert(records):
            if record.info.get("role") == "assistant" or record.removed:
                for earlier in waiting:  # opencode has gone on since, so it was killed during that reply.
                    yield from self._steps(earlier)
                waiting.clear()
            if waiting or (_is_unended(record) and not record.removed):
                waiting.append(record)
            else:
                yield from self._steps(record)
        yield from self._withdraw(0)
        if waiting:
            yield from self._unfinished(*waiting)

    def _with_revert(self, records: Iterator[Record]) -> Iterator[Record]:
        """opencode hides what was reverted at once, but deletes it only at the next prompt."""
        hidden = False
        for record in records:
            is_first = record.id == self._revert.get("messageID")
            if is_first and (part_id := string(self._revert.get("partID"))):
                record.parts = [part for part in record.parts if part["id"] < part_id]
            else:
                record.removed |= hidden or is_first
            hidden |= is_first
            yield record
        if self._resumed and self._revert and not hidden:
            raise CannotResume

    def _steps(self, record: Record) -> Iterator[Step]:
        if not record.removed:
            yield from self._withdraw(record.line)
            yield from self._bookmark(record)
        self._starts[record.id] = len(self._given)
        if record.info.get("role") == "user":
            self._compacting = next((part for part in record.parts if part.get("type") == "compaction"), None)
            yield TurnEnd(record.line)
            yield from self._give(record, self._converter.from_user(record))
            return
        if record.info.get("summary") is True:
            yield from self._compact(record)
        else:
            yield from self._give(record, self._reply(record))
        match record.info.get("error"):
            case {"name": "MessageAbortedError"}:
                yield TurnEnd(record.line, "cancelled")
            case {**error}:
                cause = string(mapping(error.get("data")).get("message")) or str(error.get("name"))
                yield TurnEnd(record.line, "failed", cause)
            case _ if _is_unended(record):
                yield TurnEnd(record.line, "interrupted")

    def _unfinished(self, reply: Record, *queued: Record) -> Iterator[Step]:
        yield from self._bookmark(reply)
        yield Unfinished(reply.line)
        if reply.info.get("summary") is not True:
            yield from self._give(reply, self._converter.reply(reply))
        for record in queued:
            yield from self._give(record, self._converter.from_user(record))
        yield TurnEnd(reply.line, "interrupted")

    def _reply(self, record: Record) -> list[Json]:
        messages = self._converter.reply(record)
        if messages and (record.info.get("error") or _is_unended(record)):
            messages[0]["interrupted"] = True
        return messages

    def _bookmark(self, record: Record) -> Iterator[Step]:
        if record.place and not self._compacting:
            yield Bookmark(record.line, record.place)

    def _give(self, record: Record, messages: list[Json]) -> Iterator[Step]:
        for message in messages:
            (self._dropped if record.removed else self._given).append(message["id"])
            yield Message(record.line, message)

    def _withdraw(self, line: int) -> Iterator[Step]:
        if self._dropped:
            yield Withdraw(line, tuple(self._dropped))
            self._dropped.clear()

    def _compact(self, record: Record) -> Iterator[Step]:
        first_kept, self._compacting = string((self._compacting or {}).get("tail_start_id")), None
        if record.removed or record.info.get("error") or _is_unended(record):
            return
        if first_kept and self._resumed:
            raise CannotResume
        if summary := self._converter.summary(record):
            replaced = frozenset(self._summaries + self._given[: self._starts.get(first_kept)]) if first_kept else None
            self._summaries.append(record.id)
            yield Compaction(record.line, replaced or None, summary)


def _is_unended(record: Record) -> bool:
    info = record.info
    return info.get("role") == "assistant" and not (mapping(info.get("time")).get("completed") or info.get("error"))
