"""The plain text that the Markdown and HTML exports put above a session and around each message."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from gateway.sessions.summary import Summary
from persistence.schema.messages import Message
from projections.marks import CompactionMark, Mark


def session_details(summary: Summary) -> dict[str, str]:
    facts = {
        "Session": summary.session_id,
        "Created": _date(summary.created_at),
        "Folder": summary.cwd,
        "Parent session": summary.parent_session_id,
        "Tags": ", ".join(summary.tags),
    }
    return {name: value for name, value in facts.items() if value}


def message_caption(message: Message) -> Iterator[str]:
    yield message.role.capitalize()
    if message.source and message.role == "user" and not message.is_prompt:
        yield message.source["kind"]
    if message.time:
        yield _date(message.time)
    if message.interrupted:
        yield "interrupted"


def describe_mark(mark: Mark) -> str:
    if isinstance(mark, CompactionMark):
        return "The context was compacted here."
    what = "An attempt to answer again" if mark.retry else "The turn"
    how = {"failed": "failed", "interrupted": "was interrupted", "cancelled": "was stopped"}[mark.status]
    return f"{what} {how}: {mark.error}" if mark.error else f"{what} {how}."


def _date(time: int) -> str:
    try:
        return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time):%Y-%m-%d %H:%M:%S} UTC"
    except OverflowError:
        return f"{time} ms"
