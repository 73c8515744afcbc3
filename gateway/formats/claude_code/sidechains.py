"""Finds the subagents that early versions of Claude Code wrote into the main file, as chains of lines of their own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.formats.claude_code.kinds import content_of
from gateway.formats.json_lines import Json, Lines, holds_any, string
from gateway.formats.source_file import SourceFile, read_errors

# Finding them takes a whole reading, which the files that are being written today must not pay for.
_EARLY_VERSION = re.compile(r"[01]\.|2\.0\.[12]?\d\b")


@dataclass
class Sidechain:
    first: Json
    last_line: int = 0
    uuids: set[str] = field(default_factory=set)

    def rows(self, lines: Lines) -> Iterator[tuple[int, Json]]:
        for line, row in lines:
            if string(row.get("uuid")) in self.uuids:
                yield line, row
            if line >= self.last_line:
                return


def is_warm_up(row: Json) -> bool:
    """Some versions open a session with a sidechain that only fills the model's cache."""
    return content_of(row) == "Warmup"


def begins_sidechain(row: Json) -> bool:
    is_root = row.get("isSidechain") and row.get("type") == "user" and not row.get("parentUuid")
    return bool(is_root and string(row.get("uuid")) and is_early(row) and not is_warm_up(row))


def is_early(row: Json) -> bool:
    return bool(_EARLY_VERSION.match(str(row.get("version"))))


def sidechains(file: SourceFile) -> list[Sidechain]:
    with read_errors():
        if not holds_any(file.pieces(), b'"isSidechain":true', b'"isSidechain": true'):
            return []
    found: list[Sidechain] = []
    chain_of: dict[str | None, Sidechain] = {}
    for line, row in SourceFile(file.path).lines():  # The bad lines have been reported.
        chain = chain_of.get(string(row.get("parentUuid")))
        if (uuid := string(row.get("uuid"))) in chain_of:
            continue
        if begins_sidechain(row):
            found.append(chain := Sidechain(row | {"message": None}))
        if chain and uuid and row.get("isSidechain"):
            chain_of[uuid], chain.last_line = chain, line
            chain.uuids.add(uuid)
    return found
