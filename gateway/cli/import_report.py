"""What `sessiongate import` prints."""

import json
import sys
from collections import Counter
from itertools import islice

import click

from gateway.cli.terminal import plain
from gateway.importer.outcome import Outcome

_STATUSES = ("imported", "unchanged", "skipped", "failed")
_BAD_LINES_SHOWN = 10


class Report:
    def __init__(self, as_json: bool, *, watching: bool = False) -> None:
        self.counts: Counter[str] = Counter()
        self._as_json = as_json
        self._watching = watching
        self._unknown_kinds: Counter[str] = Counter()
        self._files: list[dict[str, object]] = []

    def add(self, outcome: Outcome) -> None:
        self.counts[outcome.status] += 1
        self._unknown_kinds += outcome.unknown_kinds
        if self._as_json:
            self._files.append(_as_json(outcome))
        else:
            self._describe(outcome)

    def print_totals(self) -> None:
        """With --watch, the next pass counts from zero again."""
        if self._watching and not self.counts:
            return
        counts = {status: self.counts[status] for status in _STATUSES}
        if self._as_json:
            click.echo(json.dumps({**counts, "unknownKinds": self._unknown_kinds, "files": self._files}))
        else:
            if kinds := ", ".join(f"{kind} ({count})" for kind, count in self._unknown_kinds.most_common()):
                _echo(f"Lines of unknown kinds were left out: {kinds}", err=True)
            _echo(", ".join(f"{count} {status}" for status, count in counts.items()))
        if self._watching:
            self.counts, self._unknown_kinds, self._files = Counter(), Counter(), []

    def _describe(self, outcome: Outcome) -> None:
        path = click.format_filename(outcome.path)
        messages = f"{outcome.messages} message{'' if outcome.messages == 1 else 's'}"
        if outcome.status == "imported":
            why = f" (from {path}; another conversation has its id, {outcome.claimed_id})" if outcome.claimed_id else ""
            _echo(f"imported {outcome.session_id}: {messages}{why}")
        elif outcome.cause:
            where = f"{path}:{outcome.line}" if outcome.line else path
            stored = f" (imported {messages} before that)" if outcome.messages else ""
            _echo(f"{outcome.status} {where}: {outcome.cause}{stored}", err=True)
        for part_id in outcome.trashed:
            _echo(f"moved {part_id} to the trash, because {outcome.session_id} now holds its messages", err=True)
        for line, cause in islice(outcome.bad_lines.items(), _BAD_LINES_SHOWN):
            _echo(f"{path}:{line}: left out: {cause}", err=True)
        if (more := len(outcome.bad_lines) - _BAD_LINES_SHOWN) > 0:
            _echo(f"{path}: and {more} more bad lines; --json lists them all", err=True)
        if outcome.cut_line and outcome.session_id and not self._watching:
            _echo(f"{path}:{outcome.cut_line}: the last line is unfinished, and is left for later", err=True)


def _echo(text: str, *, err: bool = False) -> None:
    # The stream is looked up each time, because the progress bar replaces it to keep printed lines above itself.
    click.echo(plain(text), file=sys.stderr if err else sys.stdout)


def _as_json(outcome: Outcome) -> dict[str, object]:
    return {
        "path": click.format_filename(outcome.path),
        "status": outcome.status,
        "sessionId": outcome.session_id,
        "claimedId": outcome.claimed_id,
        "messages": outcome.messages,
        "line": outcome.line,
        "cause": outcome.cause,
        "badLines": [{"line": line, "cause": cause} for line, cause in outcome.bad_lines.items()],
        "cutLine": outcome.cut_line,
    }
