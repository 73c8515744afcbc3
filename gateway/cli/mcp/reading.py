"""Reading a stretch of a session, or of one long message."""

from typing import Any, Literal

from gateway.cli.mcp.message_text import CUT, Found, MessageText, gap_lines
from gateway.cli.mcp.text import MOST_BYTES, NOTICE, byte_count, exact, facts, label, summary_line
from gateway.cli.requests import history_page, page_at
from gateway.remote import Remote
from gateway.session_ids import resolve_id
from persistence.errors import InvalidParams, NotFound

Direction = Literal["around", "forward", "backward"]

_MOST_MESSAGES = 40
_REACH = {"around": (6, 6), "forward": (0, _MOST_MESSAGES), "backward": (_MOST_MESSAGES, 0)}
_MESSAGE_BYTES = 4000
_FOOTER_BYTES = 700  # not counting ids


async def read(gateway: Remote, session_id: str, message_id: str, direction: Direction, find: str) -> str:
    session_id = await resolve_id(gateway, session_id)
    session = (await gateway.call("session.peek", sessionId=session_id))["session"]
    page = await _fetch(gateway, session_id, message_id, direction)
    onward = {"forward": page["newerCursor"], "backward": page["olderCursor"]}.get(direction)
    if message_id and onward and len(page["items"]) == 1:  # Its neighbour is too large to share a page with it.
        beyond = await history_page(gateway, sessionId=session_id, limit=1, cursor=onward, attachments="links")
        return await read(gateway, session_id, beyond["items"][0]["message"]["id"], "around", find)
    return _lay_out(session, page, message_id, direction, find)


async def _fetch(gateway: Remote, session_id: str, message_id: str, direction: Direction) -> Any:
    if message_id:
        return await _window(gateway, session_id, message_id, *_REACH[direction])
    oldest = direction != "backward"
    return await history_page(gateway, sessionId=session_id, limit=_MOST_MESSAGES, oldest=oldest, attachments="links")


def _nearest_first(ids: list[str], message_id: str, direction: Direction) -> list[int]:
    """The places in the page, in the order in which they are given room."""
    places = list(range(len(ids)))
    if not message_id:
        return places[::-1] if direction == "backward" else places
    anchor = ids.index(message_id)
    if direction != "around":  # The reader has seen the message that it goes on from.
        places.remove(anchor)
    return sorted(places, key=lambda at: (abs(at - anchor), -at))


def _lay_out(session: Any, page: Any, message_id: str, direction: Direction, find: str) -> str:
    parent, items = session["parentSessionId"], page["items"]
    head = [NOTICE, facts(summary_line(session), parent and f"parent {exact(parent)}")]
    ids = [item["message"]["id"] for item in items]
    room = MOST_BYTES - byte_count(*head) - _FOOTER_BYTES - 2 * max(map(byte_count, map(exact, ids)), default=0)
    shown: dict[int, str] = {}
    for at in _nearest_first(ids, message_id, direction):
        most = _MESSAGE_BYTES if shown else min(_MESSAGE_BYTES, room)
        entry = _entry(items[at], most, find, is_hit=ids[at] == message_id)
        if (room := room - byte_count(entry, "")) < 0 and shown:
            break
        shown[at] = entry
    body = [shown[at] for at in sorted(shown)]
    foot = _ways_on(page, ids, min(shown), max(shown)) if shown else ["There are no more messages."]
    if any(f"\n{CUT}" in entry for entry in body):
        foot.append("For text that was cut, call read_message with its message_id and offset.")
    if damage := page.get("damage"):
        foot.append(f"The session is damaged, and what follows the damage cannot be read: {label(damage['cause'])}")
    return "\n\n".join(["\n".join(head), *body, "\n".join(foot)])


async def read_message(gateway: Remote, session_id: str, message_id: str, offset: int, find: str) -> str:
    page = await _window(gateway, await resolve_id(gateway, session_id), message_id, 0, 0)
    message = MessageText(page["items"][0]["message"])
    if offset > len(message.text):
        raise InvalidParams(f"the message has only {len(message.text)} characters")
    found = message.find(find, offset) if find else Found(offset, [])
    if found is None:
        return f"The message has no {label(find)} from offset {offset} on. It has {len(message.text):,} characters."
    text, end = message.stretch(found.start, MOST_BYTES - _FOOTER_BYTES)
    more = f"For more, call read_message with offset={end}." if end < len(message.text) else "The message ends here."
    if found.missing:
        missing = label(" ".join(found.missing))
        more = f"This is only a partial match. The message has no {missing} from offset {offset} on.\n{more}"
    return "\n\n".join([NOTICE, text, more])


async def _window(gateway: Remote, session_id: str, message_id: str, before: int, after: int) -> Any:
    page = await page_at(gateway, message_id, (before, after), sessionId=session_id, attachments="links")
    if not page["items"]:
        raise NotFound(f"the session is damaged, and none of it can be read: {page['damage']['cause']}")
    return page


def _entry(item: Any, room: int, find: str, *, is_hit: bool) -> str:
    message, gap = MessageText(item["message"]), gap_lines(item.get("gapBefore"))
    room -= byte_count(*gap)
    if not is_hit:
        return "\n".join([*gap, message.brief(room)])
    text, end = message.stretch(0, room)
    if end < len(message.text) and (found := message.find(find)):
        text, _ = message.stretch(found.start, room)
    return "\n".join([*gap, text])


def _ways_on(page: Any, ids: list[str], first: int, last: int) -> list[str]:
    if page.get("onlyInContext"):
        return ["This is what the agent was given after a compaction. For the history, call read with no message_id."]
    earlier = f'For earlier messages, call read with message_id={exact(ids[first])}, direction="backward".'
    later = f'For later messages, call read with message_id={exact(ids[last])}, direction="forward".'
    lines = [earlier if first or page["olderCursor"] else "The session starts here."]
    if last < len(ids) - 1 or page["newerCursor"]:
        return [*lines, later]
    return [*lines, *gap_lines(page.get("gapAtEnd")), "The session ends here."]
