"""The first line of a log."""

from functools import cached_property
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from persistence.errors import Damaged, NewerFormat
from persistence.names import name_of, scope_of_owner
from persistence.schema.messages import new_id
from persistence.schema.shapes import Id, Object, Positive, Time

VERSION = 2


class Header(msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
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
        return name_of(self.id, scope_of_owner(self.owner))

    @cached_property
    def unknown_fields(self) -> Object:
        """What the stored header has beyond the fields above. It is written back whenever the log is rewritten."""
        return {}

    def replace(self, **changes: Any) -> "Header":
        header = msgspec.structs.replace(self, **changes)
        header.unknown_fields.update(self.unknown_fields)
        return header

    def for_new_log(self, **changes: Any) -> "Header":
        """The header of a log that is to replace this one, with other events."""
        return self.replace(version=VERSION, log_id=new_id(), **changes)

    def line(self) -> bytes:
        return msgspec.json.encode(msgspec.to_builtins(self) | self.unknown_fields) + b"\n"

    def check_version(self) -> None:
        if self.version > VERSION:
            raise NewerFormat(f"the log has format version {self.version}, which needs a newer release")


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
    """Unknown fields and versions are let through, so that the log of a later release can still be listed."""
    try:
        try:
            return msgspec.json.decode(text, type=Header)
        except msgspec.ValidationError:
            return _decode_leniently(text)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Damaged(f"the header is unreadable: {error}") from None


def _decode_leniently(text: bytes) -> Header:
    least, fields = msgspec.json.decode(text, type=_AnyVersion), msgspec.json.decode(text)
    unknown = {name: fields.pop(name) for name in list(fields) if name not in Header.__struct_encode_fields__}
    try:
        header = msgspec.convert(fields, Header)
    except msgspec.ValidationError:
        if least.version <= VERSION:
            raise
        return Header(type="session", version=least.version, id=least.id, created_at=0, owner=least.owner)
    header.unknown_fields.update(unknown)
    return header
