"""Telling JSON that a later release may have written from JSON that is merely wrong."""

from functools import cache
from typing import Any

from msgspec.inspect import ListType, LiteralType, StrType, StructType, Type, UnionType, type_info

_describe = cache(type_info)


def has_additions(value: Any, shape: Any) -> bool:
    """Whether the value holds a field, a kind of block, a choice or a length that the shape does not know.

    Those are the ways in which a schema can grow. A missing field or a value of the wrong type is not among them.
    """
    return _exceeds(value, _describe(shape))


def _exceeds(value: Any, shape: Type) -> bool:
    match shape, value:
        case UnionType(types=(StructType(tag_field=str(tag_field)), *_) as blocks), dict():
            known = [block for block in blocks if isinstance(block, StructType) and block.tag == value.get(tag_field)]
            return _exceeds(value, known[0]) if known else isinstance(value.get(tag_field), str)
        case UnionType(types=members), _:
            return any(_exceeds(value, member) for member in members)
        case StructType(), dict():
            fields = {field.encode_name: field.type for field in shape.fields}
            return any(
                key not in fields or _exceeds(value[key], fields[key]) for key in value.keys() - {shape.tag_field}
            )
        case ListType(item_type=item_type), list():
            return any(_exceeds(item, item_type) for item in value)
        case LiteralType(values=choices), str():
            return value not in choices
        case StrType(max_length=int(longest)), str():
            return len(value) > longest
    return False
