"""The ids of the messages read so far, for rollbacks and compactions."""

import hashlib
import sqlite3
from collections.abc import Iterator

from gateway.formats.codex.items import is_prompt, text_of
from gateway.formats.json_lines import Json

_WITHDRAWN_AT_ONCE = 10_000


class MessageIds:
    """A rollback can reach back any distance, so every id is kept, in a temporary file and not in memory."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(
            """CREATE TABLE messages (n INTEGER PRIMARY KEY, id TEXT UNIQUE, prompt BLOB, withdrawn INTEGER DEFAULT 0);
            CREATE INDEX prompts ON messages (n) WHERE prompt IS NOT NULL AND NOT withdrawn;
            CREATE INDEX texts ON messages (prompt, n) WHERE prompt IS NOT NULL;"""
        )

    def close(self) -> None:
        self._db.close()

    def add(self, message: Json, spare_id: str) -> Json:
        """Record a message, and return it with an id that no other message has."""
        prompt = _digest(message) if _starts_turn(message) else None
        message_id = message["id"]
        insert = "INSERT OR IGNORE INTO messages (id, prompt) VALUES (?, ?)"
        while not self._db.execute(insert, (message_id, prompt)).rowcount:
            message_id, spare_id = spare_id, spare_id + "~"
        return message | {"id": message_id}

    def roll_back(self, turns: int) -> Iterator[tuple[str, ...]]:
        (start,) = self._db.execute(
            """SELECT min(n) FROM
            (SELECT n FROM messages WHERE prompt IS NOT NULL AND NOT withdrawn ORDER BY n DESC LIMIT ?)""",
            (min(max(turns, 0), 2**32),),
        ).fetchone()
        rows = self._db.execute("SELECT id FROM messages WHERE n >= ? AND NOT withdrawn ORDER BY n", (start,))
        while some := rows.fetchmany(_WITHDRAWN_AT_ONCE):
            yield tuple(message_id for (message_id,) in some)
        self._db.execute("UPDATE messages SET withdrawn = 1 WHERE n >= ?", (start,))

    def link_prompts(self, context: list[Json]) -> None:
        """Give each prompt that a compaction keeps its id in the history, so that one removal takes both copies."""
        before = 2**62
        for message in filter(_starts_turn, reversed(context)):
            query = "SELECT n, id FROM messages WHERE prompt = ? AND n < ? AND NOT withdrawn ORDER BY n DESC LIMIT 1"
            if found := self._db.execute(query, (_digest(message), before)).fetchone():
                before, message["id"] = found
            else:
                message.setdefault("source", {"kind": "compaction"})


def _starts_turn(message: Json) -> bool:
    return is_prompt(message) or message.get("source", {}).get("kind") == "agent"


def _digest(message: Json) -> bytes:
    # Only the text counts, because a compaction drops images and joins the parts.
    return hashlib.sha256(text_of(message).encode()).digest()[:16]
