"""The full-text table `words`: what an entry's row holds, and changing rows in the writer's transaction."""

import sqlite3
from collections.abc import Iterable, Sequence

from persistence.names import scope_of_name
from projections.search.parts import Part, Passage
from projections.sqlite.vocabulary import LONGEST_WORD, Vocabulary
from projections.tokens import flatten, index_text

# The column for each part. A token takes two bytes less in the first.
COLUMNS: dict[Part, str] = {
    "reply": "reply",
    "prompt": "prompt",
    "reasoning": "reasoning",
    "tool-call": "tool_call",
    "tool-result": "tool_result",
    "context": "context",
    "summary": "summary",
    "title": "title",
}
_NUMBERS = {part: number for number, part in enumerate(COLUMNS)}
_ADD = f"INSERT INTO words (rowid, {', '.join(COLUMNS.values())}) VALUES (?{', ?' * len(COLUMNS)})"
_REMOVE = f"INSERT INTO words (words, rowid, {', '.join(COLUMNS.values())}) VALUES ('delete', ?{', ?' * len(COLUMNS)})"
_WORDS_HELD = 4 * 2**20

# A row also has *marks*: tokens that no text can yield, by which a search skips other rows inside the index.
LONG_WORD_MARK = "§long"  # The row has a word that is too long for the vocabulary.


def session_mark(sid: int) -> str:
    return f"§{sid}"


def owner_mark(scope: str, part: Part) -> str:
    """The row is this owner's, and has text in this part."""
    return f"§{_NUMBERS[part]}¤{scope.rstrip('@')}"


class Words:
    """Changes to the table, held back to be made in rowid order: FTS5 flushes whenever a rowid falls."""

    def __init__(self, db: sqlite3.Connection, vocabulary: Vocabulary) -> None:
        self._db, self._vocabulary = db, vocabulary
        self._added: dict[int, list[str]] = {}
        self._removed: dict[int, list[str]] = {}
        self._held = 0

    def add(self, doc: int, row: list[str]) -> None:
        self._added[doc] = row
        self._hold(row)

    def remove(self, doc: int, row: list[str]) -> None:
        """The table keeps no text, so it must be given the same row again."""
        if self._added.pop(doc, None) is None:
            self._removed[doc] = row
            self._hold(row)

    def flush(self) -> None:
        self._db.executemany(_REMOVE, [(doc, *row) for doc, row in sorted(self._removed.items())])
        self._db.executemany(_ADD, [(doc, *row) for doc, row in sorted(self._added.items())])
        self._vocabulary.add(self._db, (text for row in self._added.values() for text in row if text))
        self._added, self._removed, self._held = {}, {}, 0

    def _hold(self, row: list[str]) -> None:
        self._held += sum(map(len, row))
        if self._held > _WORDS_HELD:
            self.flush()


class SessionWords:
    """Makes the rows of one session's entries."""

    def __init__(self, sid: int, name: str) -> None:
        self._session_mark, self._scope = session_mark(sid), scope_of_name(name)

    def row(self, passages: Sequence[Passage]) -> list[str]:
        """A text for each column, or nothing if there is no text at all."""
        by_part: dict[Part, list[str]] = {}
        for part, text in passages:
            if text:
                by_part.setdefault(part, []).append(text)
        if not by_part:
            return []
        row, marks = [""] * len(COLUMNS), self._session_mark
        for part, texts in by_part.items():
            text = row[_NUMBERS[part]] = index_text(texts)
            marks += f" {owner_mark(self._scope, part)}"
            if 4 * len(text) > LONGEST_WORD and _longest(flatten(text).split()) > LONGEST_WORD:
                marks += f" {LONG_WORD_MARK}"
        row[0] += f" {marks}"
        return row


def _longest(words: Iterable[bytes]) -> int:
    return max(map(len, words), default=0)
