"""What a redaction tells its caller."""

from typing import Literal

from persistence.schema.shapes import Shape

LeftKind = Literal["damaged", "unsupported", "busy", "session_id", "binary_attachment", "shared_attachment"]


class RedactedLog(Shape):
    """A session that was rewritten, or with `deletedAt`, one in the trash."""

    session_id: str
    deleted_at: int | None
    replacements: int
    stopped_reply: bool = False


class LeftAlone(Shape):
    """A place where the text is, or may be, and from which it was not removed. `sessionId` is null for an upload."""

    session_id: str | None
    deleted_at: int | None
    kind: LeftKind
    cause: str


class Redacted(Shape):
    replacements: int
    items: list[RedactedLog]
    removed_originals: list[str]
    removed_uploads: int
    left: list[LeftAlone]
