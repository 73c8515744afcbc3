"""The API's types as JSON Schema, in draft 7, which is the one that OpenRPC uses."""

from collections.abc import Sequence
from typing import Any

import msgspec

from persistence.schema.events import PAYLOADS, Event, NewEvent
from persistence.schema.messages import Message, NewMessage
from persistence.schema.shapes import Object

_REF_PREFIX = "#/components/schemas/"


def ref(name: str) -> Object:
    return {"$ref": _REF_PREFIX + name}


def name_of(schema: Object) -> str:
    return str(schema["$ref"]).removeprefix(_REF_PREFIX)


def describe(types: Sequence[Any]) -> tuple[dict[Any, Object], dict[str, Object]]:
    """The schema of each type, and the named schemas that those refer to."""
    types = [*types, Event, NewEvent, Message, NewMessage, *PAYLOADS.values()]
    found, components = msgspec.json.schema_components(types, ref_template=_REF_PREFIX + "{name}")
    schemas = dict(zip(types, found, strict=True))
    named: dict[str, Object] = {name: _as_draft_7(schema) for name, schema in components.items()}

    # msgspec cannot describe these fields, because they hold JSON that is already encoded, or a union of lists.
    named["Item"]["properties"]["message"] = ref("Message")
    named["Item"]["properties"]["annotations"] = {"type": "object"}
    for page in ("StoredEvents", "TrashedEvents"):
        named[page]["properties"]["events"] = _list_of(ref("Event"))
    named["Context"]["properties"]["messages"] = {"anyOf": [_list_of(ref("Message")), _list_of({"type": "object"})]}

    data = {kind: named.pop(name_of(schemas[payload])) for kind, payload in PAYLOADS.items()}
    sent = {kind: _as_sent(schema) for kind, schema in data.items() if not PAYLOADS[kind].GATEWAY_ONLY}
    named["Event"] = _with_event_cases(named["Event"], data, "An event as it is stored and returned.")
    named["NewEvent"] = _with_event_cases(named["NewEvent"], sent, "An event as it is sent.")
    return schemas, named


def _with_event_cases(event: Object, data: dict[str, Object], description: str) -> Object:
    """An event's schema, with a case for each `type` that gives its `data` and says whether it has a `turn`."""
    turn_rules: dict[str, Object] = {"needed": {"required": ["turn"]}, "none": {"not": {"required": ["turn"]}}}
    cases = [
        {"title": kind, "properties": {"type": {"const": kind}, "data": schema}}
        | turn_rules.get(PAYLOADS[kind].TURN, {})
        for kind, schema in data.items()
    ]
    # A log from a newer release may hold other types, which are passed on if they are marked as ignorable.
    other: Object = {"title": "x-…", "properties": {"type": {"pattern": "^x-"}, "data": {"type": "object"}}}
    if "ignorable" in event["properties"]:
        other["properties"] |= {"type": {"not": {"enum": list(data)}}, "ignorable": {"const": True}}
        other["required"] = ["ignorable"]
    return event | {"description": description, "oneOf": [*cases, other]}


def _as_sent(data: Object) -> Object:
    replacements = {"message": ref("NewMessage"), "messages": _list_of(ref("NewMessage"))}
    return data | {"properties": {name: replacements.get(name, field) for name, field in data["properties"].items()}}


def _list_of(item: Object) -> Object:
    return {"type": "array", "items": item}


def _as_draft_7(node: Any) -> Any:
    """msgspec writes draft 2020-12, which spells tuples differently, and adds OpenAPI's `discriminator`."""
    if isinstance(node, list):
        return [_as_draft_7(one) for one in node]
    if not isinstance(node, dict):
        return node
    schema = {key: _as_draft_7(value) for key, value in node.items() if key != "discriminator"}
    if "prefixItems" in schema:
        schema["additionalItems"] = schema.get("items", False)
        schema["items"] = schema.pop("prefixItems")
    return schema
