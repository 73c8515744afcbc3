"""Writes a database in the way that opencode does."""

import json
import sqlite3
from itertools import count

SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
CREATE TABLE session (id text PRIMARY KEY, parent_id, slug, directory, title, revert, time_created, time_updated);
CREATE TABLE message (id text PRIMARY KEY, session_id text, time_created integer, time_updated, data);
CREATE TABLE part (id text PRIMARY KEY, message_id text, time_updated, data);
CREATE INDEX message_order ON message (session_id, time_created, id);
CREATE INDEX part_order ON part (message_id, id);
"""
NEWER_SCHEMA = """
CREATE TABLE event_sequence (aggregate_id text PRIMARY KEY, seq integer);
CREATE TABLE event (aggregate_id text, seq integer, type, data, UNIQUE (aggregate_id, seq));
CREATE TABLE session_message (id text PRIMARY KEY, session_id text, type, seq integer, time_created integer, data);
CREATE INDEX event_type ON event (aggregate_id, type, seq);
CREATE INDEX session_message_type ON session_message (session_id, type, seq);
"""
TOKENS = {"total": 155, "input": 100, "output": 10, "reasoning": 5, "cache": {"read": 30, "write": 10}}


def text(text, **fields):
    return {"type": "text", "text": text, **fields}


def tool(status="completed", name="bash", **state):
    return {"type": "tool", "tool": name, "callID": "call", "state": {"status": status, "input": {"a": 1}, **state}}


class Store:
    def __init__(self, path, *, events=True, start=1000):
        self.path, self.has_events, self.clock = path, events, count(start)
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.executescript(SCHEMA + NEWER_SCHEMA * events)

    def session(self, id="s", title="A title", parent=None):
        self.id, time = id, next(self.clock)
        self.db.execute("INSERT INTO session VALUES (?, ?, '', '/w', ?, NULL, ?, ?)", (id, parent, title, time, time))
        return self

    def user(self, id, *parts):
        return self.message(id, {"role": "user", "time": {"created": next(self.clock)}}, parts or [text(id)])

    def reply(self, id, *parts, ended=True, **fields):
        row = self.db.execute("SELECT time_created FROM message WHERE id = ?", (id,)).fetchone()
        time = {"created": row[0] if row else next(self.clock)} | ({"completed": next(self.clock)} if ended else {})
        info = {"role": "assistant", "modelID": "m", "time": time, "tokens": TOKENS if ended else {}, **fields}
        return self.message(id, info, parts or [text(id)])

    def message(self, id, info, parts):
        row = id, self.id, info["time"]["created"], next(self.clock), json.dumps(info)
        self.db.execute("REPLACE INTO message VALUES (?, ?, ?, ?, ?)", row)
        self.event("message.updated.1", info=info | {"id": id})
        for index, part in enumerate(parts):
            row = f"{id}.{index}", id, next(self.clock), json.dumps(part)
            self.db.execute("REPLACE INTO part VALUES (?, ?, ?, ?)", row)
            self.event("message.part.updated.1", part=part | {"id": row[0], "messageID": id})
        return self

    def revert(self, **to):
        row = json.dumps(to) if to else None, next(self.clock), self.id
        self.db.execute("UPDATE session SET revert = ?, time_updated = ? WHERE id = ?", row)
        return self

    def remove(self, *ids):
        for id in ids:
            self.db.execute("DELETE FROM message WHERE id = ?", (id,))
            self.db.execute("DELETE FROM part WHERE message_id = ?", (id,))
            self.event("message.removed.1", messageID=id)
        return self.revert()

    def event(self, kind, **data):
        if self.has_events:
            self.db.execute("REPLACE INTO event_sequence VALUES (?, ?)", (self.id, seq := next(self.clock)))
            self.db.execute("INSERT INTO event VALUES (?, ?, ?, ?)", (self.id, seq, kind, json.dumps(data)))
