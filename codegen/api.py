"""The OpenRPC document, rearranged into what the generators of both clients need."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway.rpc.schemas import name_of, ref
from gateway.rpc.table import METHODS
from persistence.schema.shapes import Object

# The clients were released with other names for these types than the server has.
_CLIENT_NAMES = {"DraftText": "Draft", "StoredEvents": "EventPage"}


@dataclass(frozen=True)
class Field:
    """A parameter of a method, or a property of an object."""

    name: str
    schema: Object
    required: bool


@dataclass(frozen=True)
class Method:
    name: str
    description: str
    params: list[Field]
    result: Object
    read_only: bool

    @property
    def takes_op_id(self) -> bool:
        return any(param.name == "opId" for param in self.params)


@dataclass(frozen=True)
class Api:
    methods: list[Method]
    notifications: dict[str, list[Field]]
    types: dict[str, Object]
    error_kinds: list[str]


def read_api(document: Object) -> Api:
    document = _with_client_names(document)
    types = document["components"]["schemas"]
    sent = set(_reachable([entry["params"] for entry in document["methods"]], types))
    for name in types.keys() - sent:
        # The schema calls a field with a default optional, but the gateway always writes it in a reply.
        defaulted = [field.name for field in fields_of(types[name]) if "default" in field.schema]
        types[name]["required"] = [*types[name].get("required", ()), *defaulted]
    methods = [
        Method(
            entry["name"],
            entry["description"],
            params_of(entry),
            entry["result"]["schema"],
            METHODS[entry["name"]].read_only,
        )
        for entry in document["methods"]
    ]
    notifications = {entry["name"]: params_of(entry) for entry in document["x-notifications"]}
    return Api(methods, notifications, types, list(document["components"]["errors"]))


def fields_of(schema: Object) -> list[Field]:
    required = schema.get("required", ())
    return [Field(name, field, name in required) for name, field in schema.get("properties", {}).items()]


def references(node: Any) -> Iterator[str]:
    """The names of the types that a schema mentions."""
    if isinstance(node, dict) and "$ref" in node:
        yield name_of(node)
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from references(child)


def params_of(entry: Object) -> list[Field]:
    return [Field(param["name"], param["schema"], param["required"]) for param in entry["params"]]


def _reachable(node: Any, types: dict[str, Object]) -> list[str]:
    found = list(references(node))
    for name in found:  # The loop also visits the names that it appends.
        found += set(references(types[name])).difference(found)
    return found


def _with_client_names(document: Object) -> Object:
    """A copy that uses the clients' type names, and names the two unions that the document spells out at each use."""
    types = document["components"]["schemas"]
    unions = {
        "Block": types["Message"]["properties"]["content"]["items"],
        "Content": types["NewMessage"]["properties"]["content"],
    }
    names = {name: f"{name}Block" for name in references(unions["Block"])} | _CLIENT_NAMES

    def rename(node: Any) -> Any:
        if isinstance(node, list):
            return [rename(child) for child in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return node | ref(names.get(name_of(node), name_of(node)))
        union = next((name for name, schema in unions.items() if schema == node), None)
        return ref(union) if union else rename_children(node)

    def rename_children(node: Object) -> Object:
        return {key: rename(child) for key, child in node.items()}

    renamed = rename_children(document)
    named = {names.get(name, name): rename_children(schema) for name, schema in (types | unions).items()}
    renamed["components"]["schemas"] = dict(sorted(named.items()))
    return renamed
