"""The Python client's `types.py`: a TypedDict or an alias for each named schema."""

import json
import keyword
import textwrap
from collections.abc import Iterator
from copy import deepcopy

from codegen.api import Api, Field, fields_of, references
from gateway.rpc.schemas import name_of, ref
from persistence.schema.shapes import Object

_HEAD = '''\
"""The shapes of what is sent and received: plain dictionaries, with the keys that they have on the wire."""

from typing import Any, Literal, NotRequired, TypedDict

Object = dict[str, Any]
'''
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def module(api: Api) -> str:
    types = _client_types(api)
    defined: set[str] = set()
    parts = [_HEAD]
    for name in _dependencies_first(types):
        parts.append(_definition(name, types[name], defined))
        defined.add(name)
    return "\n".join(parts)


def annotation(schema: Object, prefix: str = "") -> str:
    """The Python type of a schema. `prefix` goes before each name that `types.py` defines."""
    if "$ref" in schema:
        return prefix + name_of(schema)
    if "anyOf" in schema:
        # The caller knows which kind of list it asked for, and a union would force it to cast.
        if all(option.get("type") == "array" for option in schema["anyOf"]):
            return "list[Any]"
        return " | ".join(annotation(option, prefix) for option in schema["anyOf"])
    if "enum" in schema:
        return f"Literal{schema['enum']!r}"
    match schema.get("type"):
        case "array":
            # A tuple arrives as a JSON array, and so as a list.
            items = schema.get("items", {})
            options = [annotation(item, prefix) for item in (items if isinstance(items, list) else [items])]
            return f"list[{' | '.join(dict.fromkeys(options))}]"
        case "object":
            values = schema.get("additionalProperties")
            return f"dict[str, {annotation(values, prefix)}]" if values else f"{prefix}Object"
        case None:
            return "Any"
        case scalar:
            return _SCALARS[scalar]


def docstring(text: str, indent: str) -> str:
    paragraphs = ('"""' + text.replace("\\", "\\\\").replace('"""', r"\"\"\"")).split("\n\n")
    wrapped = "\n\n".join(
        textwrap.fill(paragraph, 116, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
        for paragraph in paragraphs
    )
    return wrapped + (f'\n{indent}"""' if "\n" in wrapped or wrapped.endswith('"') else '"""')


def _client_types(api: Api) -> dict[str, Object]:
    """The API's types, with the differences and additions that the Python client was released with."""
    types = deepcopy(api.types)
    # One class serves for both text and reasoning.
    text, reasoning = types["TextBlock"]["properties"], types.pop("ReasoningBlock")["properties"]
    text |= reasoning | {"type": {"enum": text["type"]["enum"] + reasoning["type"]["enum"]}}
    types["Block"]["anyOf"].remove(ref("ReasoningBlock"))
    # One class serves for every type of event, so its `data` is any object.
    for name in ("Event", "NewEvent"):
        del types[name]["oneOf"]
        types[name]["properties"]["data"] = {"type": "object"}
    types["AnyMessage"] = {"anyOf": [ref("NewMessage"), ref("Message")]}
    # `Client.subscribe_list` yields each `list.*` notification, and a `reset` of its own, with a `type` added.
    changes = {name.removeprefix("list."): one for name, one in api.notifications.items() if name.startswith("list.")}
    options = []
    for change, params in {"reset": [], **changes}.items():
        fields = [Field("type", {"enum": [change]}, required=True), *params]
        options.append(f"List{change.title()}")
        types[options[-1]] = {
            "properties": {field.name: field.schema for field in fields},
            "required": [field.name for field in fields if field.required],
        }
    types["ListChange"] = {"anyOf": [ref(option) for option in options]}
    return types


def _dependencies_first(types: dict[str, Object]) -> Iterator[str]:
    seen = set()

    def visit(name: str) -> Iterator[str]:
        if name not in seen:
            seen.add(name)
            for dependency in references(types[name]):
                yield from visit(dependency)
            yield name

    # An alias cannot mention a later class, so a cycle must be entered at its alias, which then comes out last.
    for name in sorted(types, key=lambda name: "properties" in types[name]):
        yield from visit(name)


def _definition(name: str, schema: Object, defined: set[str]) -> str:
    if "properties" not in schema:
        return f"{name} = {annotation(schema)}"
    fields = {field.name: _field_type(field, defined) for field in fields_of(schema)}
    if any(keyword.iskeyword(key) or not key.isidentifier() for key in fields):
        entries = ", ".join(f"{json.dumps(key)}: {value}" for key, value in fields.items())
        return f'{name} = TypedDict("{name}", {{{entries}}})'
    body = [docstring(schema["description"], "    ")] if "description" in schema else []
    body += [f"    {key}: {value}" for key, value in fields.items()]
    return "\n".join([f"class {name}(TypedDict):", *(body or ["    pass"])])


def _field_type(field: Field, defined: set[str]) -> str:
    # Only forward references are quoted. Under `from __future__ import annotations`, a TypedDict would miss its
    # `NotRequired` marks at run time.
    text = annotation(field.schema)
    if not defined.issuperset(references(field.schema)):
        text = repr(text)
    return text if field.required else f"NotRequired[{text}]"
