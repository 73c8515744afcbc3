"""`rpc.discover`: the OpenRPC document, made from the handlers' annotations and docstrings."""

from collections.abc import Awaitable
from functools import cache
from inspect import getdoc
from typing import Any, get_args, get_origin, get_type_hints

from gateway.access import READ
from gateway.rpc.errors import InvalidRequest, ParseError
from gateway.rpc.schemas import describe, name_of
from gateway.rpc.table import METHODS, ROUTES, Call, Method, NoParams, OfSession, method
from gateway.sessions.stale_lists import ListName
from gateway.sessions.summary import Summary
from gateway.version import VERSION
from persistence.errors import BY_KIND, Forbidden, MethodNotFound, SessionError
from persistence.schema.events import Event
from persistence.schema.shapes import Object, Shape

_ERRORS = {error.kind: error for error in (ParseError, InvalidRequest, MethodNotFound, SessionError)} | BY_KIND
_ANY_CALL_ERRORS = ("invalid_params", "internal", "storage", "overloaded")
_ERRORS_BY_PARAMETER = {
    "sessionId": ("not_found", "damaged", "unsupported"),
    "baseSeq": ("conflict",),
    "asOfSeq": ("conflict",),
    "cursor": ("conflict",),
}


class _Committed(OfSession):
    """Events after `afterSeq`, in order and without repeats. It may hold several commits, or part of one."""

    events: list[Event]


class _Closed(OfSession):
    """The subscription is over: the log is deleted, replaced, damaged or unreadable. `kind` is an error kind."""

    kind: str
    message: str


class _Changed(Shape):
    """A summary appeared or changed. Quick changes may arrive as one."""

    session: Summary


class _Removed(OfSession):
    """A session was deleted, or its log was found to be gone."""


class _Stale(Shape):
    """`session.search` or `trash.list` may now give something else. It comes at most twice a second."""

    lists: list[ListName]


_NOTIFICATIONS: dict[str, type[Shape]] = {
    "session.committed": _Committed,
    "session.closed": _Closed,
    "list.changed": _Changed,
    "list.removed": _Removed,
    "list.stale": _Stale,
}


@method("rpc.discover", needs=READ, read_only=True)
async def discover(call: Call, params: NoParams) -> Object:
    """This API as an OpenRPC document. What the gateway sends to subscribers is under `x-notifications`.

    Each method has the scope that it needs as `x-scope`, and `x-routes` gives that of each HTTP route.
    """
    return document()


@cache
def document() -> Object:
    results = {name: _result_type(entry) for name, entry in METHODS.items()}
    inputs = {entry.params for entry in METHODS.values()} | set(_NOTIFICATIONS.values())
    schemas, named = describe([*inputs, *results.values()])
    # OpenRPC lists parameters one by one, so the objects that hold them need no name.
    param_objects = {shape: named.pop(name_of(schemas[shape])) for shape in inputs}

    def describe_entry(name: str, shape: type[Shape], documented: object) -> Object:
        param_object = param_objects[shape]
        params = [
            {"name": field, "required": field in param_object.get("required", ()), "schema": schema}
            for field, schema in param_object["properties"].items()
        ]
        params.sort(key=lambda param: not param["required"])  # OpenRPC wants the required ones first.
        return {"name": name, "description": getdoc(documented) or "", "paramStructure": "by-name", "params": params}

    methods = []
    for name, entry in sorted(METHODS.items()):
        described = describe_entry(name, entry.params, entry.handler)
        described["result"] = {"name": "result", "schema": schemas[results[name]]}
        described["errors"] = [{"$ref": f"#/components/errors/{kind}"} for kind in _error_kinds(entry, described)]
        described["x-scope"] = str(entry.needs)
        methods.append(described)
    return {
        "openrpc": "1.3.2",
        "info": {
            "title": "sessiongate",
            "description": "Keeps AI agents' conversations. Times are Unix milliseconds.",
            "version": VERSION,
        },
        "methods": methods,
        "x-notifications": [describe_entry(name, shape, shape) for name, shape in _NOTIFICATIONS.items()],
        "x-routes": {route: str(needs) for route, needs in ROUTES.items()},
        "components": {
            "schemas": dict(sorted(named.items())),
            "errors": {
                kind: {"code": error.code, "message": kind.replace("_", " ").capitalize(), "data": {"kind": kind}}
                for kind, error in _ERRORS.items()
            },
        },
    }


def _result_type(entry: Method) -> Any:
    returned = get_type_hints(entry.handler, include_extras=True)["return"]
    return get_args(returned)[0] if get_origin(returned) is Awaitable else returned


def _error_kinds(entry: Method, described: Object) -> list[str]:
    """The errors that any call may get, those that its parameters imply, and those that the method declares."""
    kinds = {*_ANY_CALL_ERRORS, *(error.kind for error in entry.errors)}
    if entry.needs > READ:
        kinds.add(Forbidden.kind)
    for param in described["params"]:
        kinds.update(_ERRORS_BY_PARAMETER.get(param["name"], ()))
    return [kind for kind in _ERRORS if kind in kinds]
