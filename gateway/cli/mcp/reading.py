"""Reading a stretch of a session, or of one long message."""

from typing import Any, Literal

from gateway.cli.mcp.excerpts import CUT, Excerpts, gap_lines
from gateway.cli.mcp.text import MOST_BYTES, NOTICE, exact, facts, label, size, summary_line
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
    parent = session["parentSessionId"]
    head = [NOTICE, facts(summary_line(session), parent and f"parent {exact(parent)}")]
    if message_id:
        page = await _window(gateway, session_id, message_id, *_REACH[direction])
    else:
        oldest = direction != "backward"
        page = await history_page(
            gateway, sessionId=session_id, limit=_MOST_MESSAGES, oldest=oldest, attachments="links"
        )
    items = page["items"]
    ids = [item["message"]["id"] for item in items]
    anchor = ids.index(message_id) if message_id else len(ids) - 1 if direction == "backward" else 0
    nearest_first = sorted(range(len(items)), key=lambda at: (abs(at - anchor), -at))
    if message_id and direction != "around":  # The reader has seen the message that it goes on from.
        nearest_first.remove(anchor)
        if not nearest_first and (cursor := page["newerCursor" if direction == "forward" else "olderCursor"]):
            # Its neighbour is too large to share a page with it.
            beyond = await history_page(gateway, sessionId=session_id, limit=1, cursor=cursor, attachments="links")
            return await read(gateway, session_id, beyond["items"][0]["message"]["id"], "around", find)

    room = MOST_BYTES - size(*head) - _FOOTER_BYTES - 2 * max(map(size, map(exact, ids)), default=0)
    shown: dict[int, str] = {}
    for at in nearest_first:
        most = _MESSAGE_BYTES if shown else min(_MESSAGE_BYTES, room)
        entry = _entry(items[at], most, find, is_hit=ids[at] == message_id)
        if (room := room - size(entry, "")) < 0 and shown:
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
    message = Excerpts(page["items"][0]["message"])
    if offset > len(message.text):
        raise InvalidParams(f"the message has only {len(message.text)} characters")
    start = message.find(find, offset) if find else offset
    if start is None:
        return f"The message has no {label(find)} from offset {offset} on. It has {len(message.text):,} characters."
    text, end = message.stretch(start, MOST_BYTES - _FOOTER_BYTES)
    more = f"For more, call read_message with offset={end}." if end < len(message.text) else "The message ends here."
    return "\n\n".join([NOTICE, text, more])


async def _window(gateway: Remote, session_id: str, message_id: str, before: int, after: int) -> Any:
    page = await page_at(gateway, message_id, (before, after), sessionId=session_id, attachments="links")
    if not page["items"]:
        raise NotFound(f"the session is damaged, and none of it can be read: {page['damage']['cause']}")
    return page


def _entry(item: Any, room: int, find: str, *, is_hit: bool) -> str:
    message, gap = Excerpts(item["message"]), gap_lines(item.get("gapBefore"))
    room -= size(*gap)
    if not is_hit:
        return "\n".join([*gap, message.brief(room)])
    text, end = message.stretch(0, room)
    if end < len(message.text) and (start := message.find(find)):
        text, _ = message.stretch(start, room)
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
