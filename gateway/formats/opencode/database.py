"""The sessions in opencode's database. Its tables of accounts and credentials are never read."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from heapq import merge

from gateway.formats.errors import CannotResume
from gateway.formats.json_lines import Json, mapping, parse_line
from gateway.formats.live_database import LiveDatabase
from gateway.formats.opencode.conversation import Conversation
from gateway.formats.opencode.messages import Converter
from gateway.formats.opencode.records import Record, header_of, title_of
from gateway.formats.opencode.second_api import as_record
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Step, Title, Transcript

_COLUMNS = """
    SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
    WHERE t.name IN ('session', 'message', 'part', 'event', 'event_sequence', 'session_message')"""
_REQUIRED = {"session.slug", "session.directory", "session.revert", "message.data", "part.message_id", "part.data"}

# Newer versions count every change to a session. Older ones only change its newest messages, or its own row.
_CHANGE_COUNT = "(SELECT seq FROM event_sequence WHERE aggregate_id = s.id)"
_LAST_CHANGE = """(
    SELECT group_concat(id || time_updated || ' ' || (SELECT total(time_updated) FROM part WHERE message_id = m.id))
    FROM (SELECT id, time_updated FROM message WHERE session_id = s.id ORDER BY time_created DESC LIMIT 3) m)"""
_HAS_SECOND_API = "EXISTS (SELECT 1 FROM session_message WHERE session_id = s.id AND type = 'user')"
_SESSIONS = """
    SELECT id, time_created, time_updated, CAST(directory AS BLOB), parent_id, CAST(title AS BLOB),
           CAST(revert AS BLOB), coalesce({change_count}, {last_change})
    FROM session s WHERE EXISTS (SELECT 1 FROM message WHERE session_id = s.id) OR {has_more}
    ORDER BY time_updated DESC"""

_MESSAGES = """
    SELECT time_created, id FROM message WHERE session_id = :session AND (time_created, id) >= (:time, :id)
    ORDER BY time_created, id"""
# One query reads a message and its parts, so that both are from the same commit.
_MESSAGE = """
    SELECT '' AS id, rowid, CAST(data AS BLOB) FROM message WHERE id = :id
    UNION ALL SELECT id, rowid, CAST(data AS BLOB) FROM part WHERE message_id = :id ORDER BY id"""

_REMOVALS = """
    SELECT data ->> 'messageID' FROM event
    WHERE aggregate_id = :session AND type = 'message.removed.1' AND json_valid(data)"""
_REMOVED_MESSAGES = f"""
    SELECT data ->> '$.info.time.created', data ->> '$.info.id' AS message_id, max(seq) FROM event
    WHERE aggregate_id = :session AND type = 'message.updated.1' AND json_valid(data) AND message_id IN ({_REMOVALS})
    GROUP BY message_id ORDER BY 1, 2"""
_REMOVED_PARTS = f"""
    SELECT data ->> '$.part.messageID' AS message_id, data ->> '$.part.id' AS part_id, max(seq) FROM event
    WHERE aggregate_id = :session AND type = 'message.part.updated.1' AND json_valid(data)
        AND message_id IN ({_REMOVALS})
    GROUP BY part_id ORDER BY part_id"""
_EVENT = "SELECT rowid, CAST(data AS BLOB) FROM event WHERE aggregate_id = :session AND seq = :seq"

# Some versions wrote each message to both tables, so this takes only what is later than the first one's.
_SECOND_API_MESSAGES = """
    SELECT seq, id FROM session_message WHERE session_id = :session AND seq >= :seq AND time_created > coalesce(
        (SELECT time_updated FROM message WHERE session_id = :session ORDER BY time_created DESC LIMIT 1), 0)
    ORDER BY seq"""
_SECOND_API_MESSAGE = "SELECT rowid, type, CAST(data AS BLOB) FROM session_message WHERE id = :id"


class Database(LiveDatabase):
    def __init__(self, file: SourceFile) -> None:
        super().__init__(file)
        self._file = file

    def is_opencodes(self) -> bool:
        return self._columns >= _REQUIRED

    def has_session(self, id: str) -> bool:
        return bool(self.query("SELECT 1 FROM session WHERE id = :id", id=id))

    def transcripts(self) -> Iterator[Transcript]:
        """Those that have a message, newest first."""
        sql = _SESSIONS.format(
            change_count=_CHANGE_COUNT if "event_sequence.seq" in self._columns else "NULL",
            last_change=_LAST_CHANGE,
            has_more=_HAS_SECOND_API if "session_message.seq" in self._columns else "0",
        )
        for id, created_at, updated_at, directory, parent_id, title, revert, change in self.query(sql):
            header = header_of(id, created_at, directory.decode(errors="replace"), parent_id)
            yield Transcript(header, partial(self._steps, id, title, revert), f"{updated_at} {change}", updated_at)

    @cached_property
    def _columns(self) -> set[str]:
        return {name for (name,) in self.query(_COLUMNS)}

    def _steps(self, session: str, title: bytes, revert: bytes | None, place: Json | None) -> Iterator[Step]:
        converter = Converter(self._file, self._file.path.parent)
        conversation = Conversation(converter, mapping(parse_line(revert or b"{}")), resumed=place is not None)
        yield from conversation.steps(self._records(session, place or {}))
        yield Title(0, title_of(title.decode(errors="replace")))

    def _records(self, session: str, place: Json) -> Iterator[Record]:
        if "seq" not in place:
            yield from self._first_api_records(session, place)
        if "session_message.seq" in self._columns:
            yield from self._second_api_records(session, place if "seq" in place else {})

    def _first_api_records(self, session: str, place: Json) -> Iterator[Record]:
        removals = len(self.query(_REMOVALS, session=session)) if "event.data" in self._columns else 0
        present = self.query(_MESSAGES, session=session, time=place.get("time", 0), id=place.get("id", ""))
        if place and (place["removals"] != removals or present[:1] != [(place["time"], place["id"])]):
            raise CannotResume
        # A revert deletes its messages, but the table of events still has their last versions.
        removed = self.query(_REMOVED_MESSAGES, session=session) if removals and not place else []
        part_seqs = defaultdict(list)
        for message_id, _, seq in self.query(_REMOVED_PARTS, session=session) if removed else []:
            part_seqs[message_id].append(seq)
        to_come = len(removed)
        for time, id, *seq in merge(present, removed):
            if seq:
                to_come -= 1
                yield from self._removed_record(session, id, seq + part_seqs[id])
            elif record := self._record(id):
                record.place = None if to_come else {"time": time, "id": id, "removals": removals}
                yield record

    def _record(self, id: str) -> Record | None:
        if not (rows := self.query(_MESSAGE, id=id)):
            return None
        (_, line, data), *part_rows = rows
        if not (info := self._object(line, id, data)):
            return None
        parts = [part | {"id": name} for name, _, text in part_rows if (part := self._object(line, name, text))]
        return Record(line, id, info, parts)

    def _removed_record(self, session: str, id: str, seqs: list[int]) -> Iterator[Record]:
        rows = [row for seq in seqs for row in self.query(_EVENT, session=session, seq=seq)]
        if events := [self._object(line, id, data) for line, data in rows]:
            parts = [part for event in events[1:] if "id" in (part := mapping(event.get("part")))]
            yield Record(rows[0][0], id, mapping(events[0].get("info")), parts, removed=True)

    def _second_api_records(self, session: str, place: Json) -> Iterator[Record]:
        present = self.query(_SECOND_API_MESSAGES, session=session, seq=place.get("seq", 0))
        if place and present[:1] != [(place["seq"], place["id"])]:
            raise CannotResume
        for seq, id in present:
            for line, kind, data in self.query(_SECOND_API_MESSAGE, id=id):
                if (row := self._object(line, id, data)) and (record := as_record(self._file, line, id, kind, row)):
                    record.place = {"seq": seq, "id": id}
                    yield record

    def _object(self, line: int, id: str, data: bytes | None) -> Json:
        if isinstance(value := parse_line(data or b""), dict):
            return value
        self._file.skip(line, f"{id} is {value}")
        return {}
