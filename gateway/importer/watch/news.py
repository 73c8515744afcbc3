"""A file is read again at each change, but what is wrong with it should be said only once."""

from dataclasses import replace
from pathlib import Path

from gateway.importer.outcome import Outcome


class News:
    def __init__(self) -> None:
        self._causes: dict[tuple[Path, str | None], str] = {}
        self._bad_lines: dict[Path, set[int]] = {}

    def in_outcome(self, outcome: Outcome) -> Outcome | None:
        """The outcome without the bad lines that are known, or None if it only repeats a failure."""
        key = outcome.path, outcome.session_id
        if not outcome.cause:
            self._causes.pop(key, None)
            self._causes.pop((outcome.path, None), None)
        elif self._causes.get(key) == outcome.cause:
            return None
        else:
            self._causes[key] = outcome.cause
        if not outcome.bad_lines:
            return outcome
        known = self._bad_lines.setdefault(outcome.path, set())
        new = {line: cause for line, cause in outcome.bad_lines.items() if line not in known}
        known.update(new)
        return replace(outcome, bad_lines=new)
