"""Chooses a session's title from the lines that offer one."""

from collections.abc import Container, Iterator

from gateway.formats.errors import CannotResume
from gateway.formats.json_lines import Json, string
from gateway.formats.steps import Title

# For each kind of line: its rank, and the field that holds the title. A higher rank replaces a lower one.
TITLE_KINDS = {"summary": (1, "summary"), "ai-title": (2, "aiTitle"), "custom-title": (3, "customTitle")}


class Titles:
    def __init__(self, opening_summaries: list[Json], state: Json | None) -> None:
        self.rank: int = state["titleRank"] if state else 0
        # Claude Code also writes the summaries of other conversations into a file. So a summary counts only once the
        # line that it names is seen here.
        self.waiting = {string(row.get("leafUuid")): row for row in opening_summaries}
        self._resumed = state is not None
        self._title = ""

    def offer(self, line: int, row: Json, seen: Container[str]) -> Iterator[Title]:
        rank, field = TITLE_KINDS[row["type"]]
        title, leaf = string(row.get(field)), string(row.get("leafUuid"))
        if not title or rank < self.rank:
            return
        if row["type"] == "summary" and leaf and leaf not in seen:
            if self._resumed:
                raise CannotResume
            return
        self.rank = rank
        if title != self._title:
            self._title = title
            yield Title(line, title)
