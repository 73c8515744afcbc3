"""Turns the start of a session's id, as a person or an agent gives it, into the whole id."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from gateway.remote import Remote
from persistence.errors import Conflict, InvalidParams, MethodNotFound
from persistence.schema.shapes import Id

Among = Literal["present", "trashed", "both"]

_MOST_IDS = 1000
_MOST_NAMED = 10
_SUBAGENT = "-agent-"  # The id of a subagent of Claude Code or Copilot CLI is its parent's, then this, then its own.


def check_id(typed: str, noun: str) -> None:
    """The gateway would refuse it too, but in the words of its schema."""
    try:
        msgspec.convert(typed, Id)
    except msgspec.ValidationError:
        raise InvalidParams(f"a {noun}'s id cannot be {'that long' if typed else 'empty'}") from None


async def resolve_id(gateway: Remote, typed: str, among: Among = "present") -> str:
    """The one id that begins with `typed`. Raises Conflict, which names the candidates, if there are several.

    If there is none, `typed` is returned for the call that uses it to refuse. So is a whole id, even one that is not
    `among` those asked for. That keeps `s1` from coming to mean `s10` when it is deleted or restored.
    """
    check_id(typed, "session")
    try:
        found = await gateway.call("session.ids", prefix=typed, limit=_MOST_IDS)
    except MethodNotFound:  # A gateway that has run since before an upgrade takes only whole ids.
        return typed
    present, trashed = found["present"], found["trashed"]
    ids = sorted({*present, *trashed}) if among == "both" else found[among]
    if not ids or typed in present or typed in trashed:
        return typed
    first, *others = ids
    if len(ids) < _MOST_IDS and all(id.startswith(first + _SUBAGENT) for id in others):
        return str(first)
    lines = [f"{id}{'' if id in present else '  (in the trash)'}" for id in ids[:_MOST_NAMED]]
    more = ["and more"] if len(ids) > _MOST_NAMED else []
    raise Conflict("\n  ".join([f"{typed!r} is the start of several ids, so give more of it:", *lines, *more]))


async def resolve_ids(gateway: Remote, typed: Iterable[str], among: Among = "present") -> list[str]:
    """Each id once. All are resolved before any is used, so that an ambiguous one stops the whole command."""
    return list(dict.fromkeys([await resolve_id(gateway, one, among) for one in typed]))
