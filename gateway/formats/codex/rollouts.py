"""The files that hold a thread, and the index that holds its name.

A thread is Codex's word for a session, and a rollout is one file. A fork's rollout lacks the turns that it inherits,
and a revert leaves the rollout as it is and goes on in a new one. Either names the rollout before it as its base. Lines
are numbered through such a chain by their `ordinal`, and a base counts only up to the ordinal at which it was left.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from gateway.formats.codex.items import usable_id
from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json, mapping, string, time_of
from gateway.formats.source_file import SourceFile
from gateway.formats.stamps import Stamp, stamp_of
from gateway.formats.steps import Header

# The first rollout of a thread has the thread's id. A later one adds its own, and those sort by time.
FILE_NAME = re.compile(r"rollout-[\d-]{10}T[\d-]{8}-(?P<thread>[^_.]+)(?:_(?P<rollout>[^_.]+))?\.jsonl(?:\.zst)?")
_FOLDERS = ("sessions", "archived_sessions")


class Rollout:
    def __init__(self, file: SourceFile) -> None:
        self.file, self.stamp = file, stamp_of(file.path)
        name = FILE_NAME.fullmatch(file.path.name)
        self.line, first = next(file.lines(), (1, {}))
        if "type" in first and first["type"] != "session_meta":  # The header is a bad line.
            self.meta: Json = {"id": name and name["thread"]}
        else:
            self.meta = mapping(first.get("payload", first))
        if not (thread_id := usable_id(self.meta.get("id"))):
            raise SourceError("bad header: it needs an `id` of 1 to 200 characters", self.line)
        if (created_at := time_of(self.meta, first)) is None:
            raise SourceError("bad header: it needs a `timestamp` such as 2026-01-31T09:30:00Z", self.line)
        self.has_header = first.get("type", "session_meta") == "session_meta"
        self.id: str = (name and name["thread"] == thread_id and name["rollout"]) or thread_id
        base = mapping(self.meta.get("history_base"))
        self.base_id = string(base.get("thread_id"))  # In spite of its name, this is a rollout's id.
        end = base.get("end_ordinal_exclusive")
        self.first_ordinal = end if isinstance(end, int) else 0
        cwd = self.meta["cwd"] if isinstance(self.meta.get("cwd"), str) else _early_cwd(file)
        started_by, forked_from = _started_by(self.meta), usable_id(self.meta.get("forked_from_id"))
        self.header = Header(
            "codex",
            int("payload" in first),
            thread_id,
            created_at,
            cwd,
            started_by or forked_from,
            dated=self.has_header,
            relation="subagent" if started_by else "fork" if forked_from else None,
        )


class Thread:
    """A thread as it was when `file` was its latest rollout."""

    def __init__(self, file: SourceFile) -> None:
        self._file = file
        self.latest = Rollout(file)
        self.missing: set[str] = set()
        self._opened: dict[str, Rollout | None] = {self.latest.id: self.latest}
        root = Path(os.path.abspath(file.path)).parent
        if root.parents[2:] and all(part.isdecimal() for part in root.parts[-3:]):  # year, month and day
            root = root.parents[2]
        self._home = root.parent if root.name in _FOLDERS else root
        self._roots = [self._home / name for name in _FOLDERS] if root.name in _FOLDERS else [root]
        self.own = [*filter(None, map(self._open, self._earlier_ids())), self.latest]
        self.inherited = self.before(self.own[0])
        self.before(self.latest)  # This reports a file in between that is missing.

    def before(self, rollout: Rollout) -> list[tuple[Rollout, int]]:
        """The rollouts that this one builds on, oldest first, each with the first ordinal that does not count."""
        chain: dict[Rollout, int] = {}
        last = rollout
        while last.base_id and (base := self._open(last.base_id)) and base is not rollout and base not in chain:
            chain[base] = last.first_ordinal
            last = base
        return list(reversed(chain.items()))

    def stamps(self) -> list[Stamp]:
        return [rollout.stamp for rollout in self._opened.values() if rollout]

    def name(self) -> str | None:
        index = self._file.beside(self._home / "session_index.jsonl").path
        return _names(index, self._file.side_files[index]).get(self.latest.header.session_id)

    def report(self, cause: str) -> None:
        """Say what is wrong with another of the thread's files. It is the header that leads to them."""
        self._file.skip(self.latest.line, cause)

    def _earlier_ids(self) -> list[str]:
        thread_id, latest = self.latest.header.session_id, self.latest.id
        if latest == thread_id:
            return []
        reverts = (id for id, (thread, _) in self._paths.items() if thread == thread_id and id != thread_id)
        return [thread_id, *sorted(id for id in reverts if id < latest)]

    def _open(self, rollout_id: str) -> Rollout | None:
        if rollout_id not in self._opened:
            self._opened[rollout_id] = None
            try:
                if rollout_id not in self._paths:
                    for folder, _ in self._folders():  # The file is looked for again when any of these changes.
                        self._file.beside(Path(folder))
                    raise SourceError("it was not found")
                self._opened[rollout_id] = Rollout(self._file.beside(Path(self._paths[rollout_id][1])))
            except SourceError as error:
                self.missing.add(rollout_id)
                self.report(f"the earlier turns in the rollout {rollout_id:.200} are left out: {error}")
        return self._opened[rollout_id]

    @cached_property
    def _paths(self) -> dict[str, tuple[str, str]]:
        """The thread and the path of each rollout. While Codex compresses one, the plain file counts."""
        return {
            found["rollout"] or found["thread"]: (found["thread"], os.path.join(folder, name))
            for folder, names in self._folders()
            for name in sorted(names, reverse=True)
            if (found := FILE_NAME.fullmatch(name))
        }

    def _folders(self) -> Iterator[tuple[str, list[str]]]:
        for root in self._roots:
            for folder, inner, names in os.walk(root):
                inner[:] = filter(str.isdecimal, inner)
                yield folder, names


@lru_cache(maxsize=2)
def _names(index: Path, stamp: Stamp) -> dict[str | None, str]:
    """The last name of each thread. The stamp has the index parsed once for each change, and not for each thread."""
    names = {}
    with suppress(SourceError):
        for _, row in SourceFile(index).lines():
            if name := string(row.get("thread_name")):
                names[string(row.get("id"))] = name
    return names


def _started_by(meta: Json) -> str | None:
    match meta:
        case {"parent_thread_id": str(parent)} | {
            "source": {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}
        }:
            return usable_id(parent)
    return None


def _early_cwd(file: SourceFile) -> str | None:
    """The oldest headers have no folder, but the first lines tell it to the model."""
    with suppress(SourceError):  # Reading the steps raises it again, once the lines before it are stored.
        for _, row in islice(file.lines(), 8):
            match row.get("payload", row):
                case {"cwd": str(cwd)}:
                    return cwd
                case {"role": "user", "content": [{"text": str(text)}]} if text.startswith("<environment_context>"):
                    if found := re.search(r"(?:<cwd>|Current working directory: )([^<\n]+)", text):
                        return found[1]
    return None
