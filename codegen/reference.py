"""The API reference as Markdown."""

import json
from collections.abc import Iterator

from codegen.api import Field, fields_of, params_of
from gateway.rpc.schemas import name_of
from persistence.schema.shapes import MAX_INT, Object

_HEAD = """\
# API reference

Every [method](#methods), [notification](#notifications), [route](#routes) and [type](#types), as `rpc.discover`
describes them. [API](api.md) explains the behaviour, the [errors](api.md#errors), and the guards
[`opId` and `baseSeq`](api.md#retries-and-concurrent-edits). Each method and route gives the least
[scope](deployment.md#scopes) that may use it. Times are Unix milliseconds; `?` marks what is optional.
"""


def reference(document: Object) -> str:
    return "\n".join(_lines(document))


def _lines(api: Object) -> Iterator[str]:
    yield _HEAD
    for title, key in (("Methods", "methods"), ("Notifications", "x-notifications")):
        yield f"## {title}\n"
        for entry in api[key]:
            yield f"### `{entry['name']}`\n\n{entry['description']}\n"
            yield from _table("Parameter", params_of(entry))
            if "result" in entry:
                errors = ", ".join(f"`{error['$ref'].rpartition('/')[2]}`" for error in entry["errors"])
                yield f"Returns {_type(entry['result']['schema'])}. Scope: `{entry['x-scope']}`. Errors: {errors}.\n"
    yield "## Routes\n\n| Route | Scope |\n|---|---|"
    yield from (f"| `{route}` | `{scope}` |" for route, scope in api["x-routes"].items())
    yield ""
    yield "## Types\n"
    for name, schema in api["components"]["schemas"].items():
        yield f"### {name}\n"
        if "description" in schema:
            yield f"{schema['description']}\n"
        yield from _table("Field", fields_of(schema))
        if "oneOf" in schema:
            yield "| `type` | `turn` | `data` |\n|---|---|---|"
            yield from map(_event_row, schema["oneOf"])
            yield ""


def _table(heading: str, fields: list[Field]) -> Iterator[str]:
    if fields:
        yield f"| {heading} | Type | Default |\n|---|---|---|"
        for field in fields:
            default = "" if field.schema.get("default") is None else f"`{json.dumps(field.schema['default'])}`"
            yield f"| {_label(field)} | {_type(field.schema)} | {default} |"
        yield ""


def _event_row(case: Object) -> str:
    turn = "required" if "turn" in case.get("required", ()) else "none" if "not" in case else "optional"
    data = case["properties"]["data"]
    fields = "; ".join(f"{_label(field)}: {_type(field.schema)}" for field in fields_of(data))
    return f"| `{case['title']}` | {turn} | {fields or ('`{}`' if 'properties' in data else 'any object')} |"


def _label(field: Field) -> str:
    return f"`{field.name}`" if field.required else f"`{field.name}?`"


def _type(schema: Object) -> str:
    if "$ref" in schema:
        return f"[{name_of(schema)}](#{name_of(schema).lower()})"
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(f"`{json.dumps(value)}`" for value in schema["enum"])
    items = schema.get("items")
    if isinstance(items, list):
        return f"({', '.join(map(_type, items))})"
    if items:
        item = f"({_type(items)})" if "anyOf" in items else _type(items)
        return f"list of {item}{_bounds(schema, 'minItems', 'maxItems', ' in the list')}"
    length = _bounds(schema, "minLength", "maxLength", " characters")
    return f"{schema.get('type', 'any JSON')}{length}{_bounds(schema, 'minimum', 'maximum', '')}"


def _bounds(schema: Object, least: str, most: str, unit: str) -> str:
    # A bound that only keeps a number within 64 bits is not worth reading.
    low, high = (f"{schema[key]:,}" if abs(schema.get(key, MAX_INT)) < MAX_INT - 1 else "" for key in (least, most))
    span = f"{low} to {high}" if low and high else f"{low} or more" if low else f"up to {high}" if high else ""
    return span and f" ({span}{unit})"
