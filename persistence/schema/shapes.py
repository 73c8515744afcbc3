"""What every part of the schema shares: strictness, bounds, and errors that give a path."""

import time
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from persistence.errors import InvalidParams

T = TypeVar("T")

MAX_INT = 2**63 - 1
ID_LENGTH = 200

Id = Annotated[str, Meta(min_length=1, max_length=ID_LENGTH)]
Title = Annotated[str, Meta(max_length=500)]
Time = Annotated[int, Meta(ge=-MAX_INT, le=MAX_INT)]
Natural = Annotated[int, Meta(ge=0, le=MAX_INT)]
Positive = Annotated[int, Meta(ge=1, le=MAX_INT)]
Object = dict[str, Any]


class Shape(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A strict JSON object. An optional field is UNSET when absent, so that no default is ever written back."""


def now_ms() -> int:
    """The present, as every Time is counted: in Unix milliseconds."""
    return time.time_ns() // 1_000_000


def parse(value: object, shape: type[T], *path: str | int) -> T:
    """Check a caller's JSON value against a shape. `path` is the keys and indexes that lead to it in the request."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        if path:
            _fail_in_place(value, shape, path)
        raise InvalidParams(str(error)) from None


def _fail_in_place(value: object, shape: Any, path: tuple[str | int, ...]) -> None:
    """Parse the value again inside the same nesting as in the request, so that msgspec names the whole path."""
    for step in reversed(path):
        if isinstance(step, int):
            value, shape = [None] * step + [value], list[shape | None]
        else:
            value, shape = {step: value}, msgspec.defstruct("Wrapper", [(step, shape)])
    parse(value, shape)


def build(shape: Callable[..., T], *fields: object) -> T:
    """Make a shape from a caller's values, which its own checks may still refuse."""
    try:
        return shape(*fields)
    except ValueError as error:
        raise InvalidParams(str(error)) from None


def merged(old: Object, changes: Object) -> Object:
    """Each key of `changes` takes the place of the old one, or removes it if its value is null."""
    return {key: value for key, value in (old | changes).items() if value is not None or key not in changes}
