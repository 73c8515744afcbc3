"""The full-text table `words`: what an entry's row holds, and changing rows in the writer's transaction."""

import sqlite3
from collections.abc import Sequence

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

    def add(self, doc: int, texts: list[str]) -> None:
        self._added[doc] = texts
        self._hold(texts)

    def remove(self, doc: int, texts: list[str]) -> None:
        """The table keeps no text, so it must be given the same texts again."""
        if self._added.pop(doc, None) is None:
            self._removed[doc] = texts
            self._hold(texts)

    def flush(self) -> None:
        self._db.executemany(_REMOVE, [(doc, *texts) for doc, texts in sorted(self._removed.items())])
        self._db.executemany(_ADD, [(doc, *texts) for doc, texts in sorted(self._added.items())])
        self._vocabulary.add(self._db, (text for texts in self._added.values() for text in texts if text))
        self._added, self._removed, self._held = {}, {}, 0

    def _hold(self, texts: list[str]) -> None:
        self._held += sum(map(len, texts))
        if self._held > _WORDS_HELD:
            self.flush()


def texts_for(sid: int, scope: str, passages: Sequence[Passage]) -> list[str]:
    """An entry's text for each column, or nothing if it has no text at all."""
    by_part: dict[Part, list[str]] = {}
    for part, text in passages:
        if text:
            by_part.setdefault(part, []).append(text)
    if not by_part:
        return []
    texts, marks = [""] * len(COLUMNS), session_mark(sid)
    for part, blocks in by_part.items():
        text = texts[_NUMBERS[part]] = index_text(blocks)
        marks += f" {owner_mark(scope, part)}"
        if _has_long_word(text):
            marks += f" {LONG_WORD_MARK}"
    texts[0] += f" {marks}"
    return texts


def _has_long_word(text: str) -> bool:
    may_have = 4 * len(text) > LONGEST_WORD  # A character takes up to four bytes.
    return may_have and any(len(word) > LONGEST_WORD for word in flatten(text).split())
