"""What the API and the commands have lost since they were recorded.

A record is never renewed. To add one: python -m tests.promises.interface tests/promises/interface-NAME.json
"""

import json
import sys
from pathlib import Path

import click

import gateway.transport.server  # noqa: F401  Registers the methods.
from gateway.cli.main import main
from gateway.rpc.discover import document
from tests.promises.schemas import Comparison

FIRST_RECORD = Path(__file__).with_name("interface.json")
RECORDS = sorted(FIRST_RECORD.parent.glob("interface*.json"))


def today():
    """One entry for each method, notification, type, error and command."""
    api = _without_prose(json.loads(json.dumps(document())))
    entries = {f"type {name}": schema for name, schema in api["components"]["schemas"].items()}
    entries |= {f"error {kind}": error["code"] for kind, error in api["components"]["errors"].items()}
    for one in api["methods"]:
        entries[f"method {one['name']}"] = {"sent": _as_object(one["params"]), "received": one["result"]["schema"]}
    for one in api["x-notifications"]:
        entries[f"notification {one['name']}"] = {"received": _as_object(one["params"])}
    return entries | dict(commands(main, "sessiongate"))


def commands(command, name):
    """Each command as a schema of what may be typed, so that one comparison serves both interfaces."""
    params, position = [], 0
    for param in command.params:
        if isinstance(param, click.Argument):
            spellings = [f"argument {(position := position + 1)}"]
        else:
            spellings = param.opts + param.secondary_opts + ([f"${param.envvar}"] if param.envvar else [])
        params += [{"name": one, "required": param.required, "schema": _accepted(param)} for one in spellings]
    yield f"command {name}", {"sent": _as_object(params)}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from commands(command.get_command(context, child), f"{name} {child}")


def losses(then, now):
    found = []
    for name, old in then.items():
        if name not in now:
            found.append(f"{name}: is gone")
        elif name.startswith("error ") and old != now[name]:
            found.append(f"{name}: has another code")
        elif not name.startswith(("type ", "error ")):
            for way, schema in old.items():
                found += Comparison(then, now, sent=way == "sent").losses(schema, now[name][way], name)
    return found


def recorded(record=FIRST_RECORD):
    return json.loads(record.read_bytes())


def _accepted(param):
    info = param.type.to_info_dict()
    kind = info["param_type"].removesuffix("Range")
    schema = {
        "type": {"Int": "integer", "Float": "number", "Bool": "boolean"}.get(kind, "string"),
        "enum": list(info["choices"]) if "choices" in info else None,
        "exclusiveMinimum" if info.get("min_open") else "minimum": info.get("min"),
        "exclusiveMaximum" if info.get("max_open") else "maximum": info.get("max"),
        "maxItems": None if param.multiple or param.nargs < 0 else param.nargs,
        "mustExist": info.get("exists") or None,
    }
    return {key: value for key, value in schema.items() if value is not None}


def _as_object(params):
    required = [param["name"] for param in params if param["required"]]
    return {"type": "object", "properties": {param["name"]: param["schema"] for param in params}, "required": required}


def _without_prose(value):
    if isinstance(value, list):
        return [_without_prose(item) for item in value]
    if not isinstance(value, dict):
        return value
    prose = {key for key in ("title", "description") if isinstance(value.get(key), str)}
    return {key: _without_prose(item) for key, item in value.items() if key not in prose}


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}:{json.dumps(one, separators=(',', ':'))}" for name, one in sorted(today().items()))
    with open(sys.argv[1], "xb") as record:
        record.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())
