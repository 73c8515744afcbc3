"""Decides which session a command may change, when only the start of an id was typed.

What was typed may also be the whole id of a session that has gone, or never was: `s1` is the start of `s10`.
"""

import asyncio
import re
from contextlib import suppress

from gateway.cli.connect import connect
from gateway.cli.options import Target, confirm, will_ask
from gateway.cli.output import title_of
from gateway.session_ids import Among, resolve_id
from persistence.errors import NotFound, SessionError

_UUID = r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"
_MIXED_RUN = r"(?=[\da-z]*\d[a-z])[\da-z]{20,}"  # A long name that only ends in a number is not one.
_RANDOM_END = re.compile(rf"({_UUID}|{_MIXED_RUN})\Z", re.ASCII | re.IGNORECASE)
_LEAST_TYPED = 4  # characters of the random part


def id_to_change(
    target: Target,
    typed: str,
    question: str,
    *,
    among: Among = "present",
    can_undo: bool = True,
    always_ask: bool = False,
    yes: bool = False,
) -> str:
    """The whole id. If there is any doubt, a person at the terminal is asked, and a script is refused.

    `question` has {} for the session. Call this while not connected, as for `confirm`.
    """
    session_id, name = asyncio.run(_identify(target, typed, among, with_title=will_ask(yes)))
    is_certain = session_id == typed or (can_undo and _is_abbreviation(typed, session_id))
    if not (is_certain or will_ask(yes)):
        raise NotFound(f"no session {typed!r}; if you mean {session_id!r}, give its whole id")
    if always_ask or not is_certain:
        confirm(yes, question.format(name) + ("" if can_undo else " This cannot be undone."))
    return session_id


def _is_abbreviation(typed: str, session_id: str) -> bool:
    """Nobody names a session after a piece of a random id. That must end the id, or a parent's would fit a subagent."""
    random_part = _RANDOM_END.search(session_id)
    return random_part is not None and len(typed) >= random_part.start() + _LEAST_TYPED


async def _identify(target: Target, typed: str, among: Among, with_title: bool) -> tuple[str, str]:
    """The whole id, and what to call the session in a question."""
    async with connect(target) as gateway:
        session_id = await resolve_id(gateway, typed, among)
        if with_title:
            with suppress(SessionError):  # It may be in the trash, or unreadable.
                peek = await gateway.call("session.peek", sessionId=session_id)
                return session_id, f"{session_id} ({title_of(peek['session'])})"
    return session_id, session_id
