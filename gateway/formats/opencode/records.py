"""opencode's sessions and messages, whichever of its stores they come from."""

import re

import msgspec

from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.steps import Header
from gateway.formats.values import milliseconds

_UNTITLED = re.compile(r"(New|Child) session - \d{4}-\d\d-\d\dT[\d:.]+Z")


class Record(msgspec.Struct):
    """One of opencode's messages. A reply is one model call, and holds the results of its tool calls too."""

    line: int  # In a database, this is the rowid.
    id: str
    info: Json
    parts: list[Json]
    place: Json | None = None  # The state with which its store can start again here.
    removed: bool = False  # A revert has deleted it.


def header_of(id: str, time: int, directory: object, parent_id: object) -> Header:
    # A fork is a plain copy that does not name its source, so only a subagent has a parent.
    parent = string(parent_id)
    return Header(
        "opencode", 1, id, time, string(directory), parent, relation="subagent" if parent else None, rewritten=True
    )


def created_at(info: Json) -> int | None:
    return milliseconds(mapping(info.get("time")).get("created"))


def title_of(title: object) -> str:
    return title if isinstance(title, str) and not _UNTITLED.fullmatch(title) else ""
