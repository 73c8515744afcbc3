"""The first line of a log."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from persistence.errors import Damaged
from persistence.names import name_of, scope_of
from persistence.schema.messages import new_id
from persistence.schema.shapes import Id, Positive, Time

VERSION = 1


class Header(msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True):
    """Unknown fields are let through, so that the log of a newer release can still be listed."""

    type: Literal["session"]
    version: Positive
    id: Id
    created_at: Time
    log_id: str | UnsetType = UNSET
    cwd: str | None = None
    parent_session: str | None = None
    owner: str | None = None

    @property
    def identity(self) -> str:
        """Tells this log from an earlier one of the same session id."""
        return f"@{self.created_at}" if self.log_id is UNSET else self.log_id

    @property
    def name(self) -> str:
        return name_of(self.id, scope_of(self.owner))


class _AnyVersion(msgspec.Struct):
    type: Literal["session"]
    version: Positive
    id: Id
    owner: str | None = None


def new_header(
    id: str, created_at: int, cwd: str | None = None, parent: str | None = None, owner: str | None = None
) -> Header:
    return Header(
        type="session",
        version=VERSION,
        id=id,
        created_at=created_at,
        log_id=new_id(),
        cwd=cwd,
        parent_session=parent,
        owner=owner,
    )


def decode_header(text: bytes) -> Header:
    try:
        try:
            return msgspec.json.decode(text, type=Header)
        except msgspec.ValidationError:
            known = msgspec.json.decode(text, type=_AnyVersion)
            if known.version <= VERSION:
                raise
            return Header(type="session", version=known.version, id=known.id, created_at=0, owner=known.owner)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Damaged(f"the header is unreadable: {error}") from None
