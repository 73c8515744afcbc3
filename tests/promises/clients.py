"""The clients' public surface, as one fact a line, so that an addition only adds lines.

`clients.txt` is this module's output for release 0.1.0. It describes whichever checkout provides `sessiongate_client`.
"""

import asyncio
import inspect
import re
from pathlib import Path
from types import UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import sessiongate_client
from sessiongate_client import Client, Turn, types

RECORD = Path(__file__).with_name("clients.txt")
JS = Path(sessiongate_client.__file__).parents[2] / "js" / "src"


def surface():
    return {*_python_exports(), *_python_types(), *_python_methods(), *_python_requests(), *_js_names()}


def _python_exports():
    for name in sessiongate_client.__all__:
        exported = getattr(sessiongate_client, name)
        yield f"python exports {name}"
        if issubclass(exported, Exception):
            yield f"python {name} has the kind {exported.kind}"
            yield from (f"python {name} is a {base.__name__}" for base in exported.__mro__[1:-3])


def _python_types():
    for name, declared in vars(types).items():
        if is_typeddict(declared) and not name.startswith("_"):
            for key, hint in get_type_hints(declared).items():
                mark = "" if key in declared.__required_keys__ else "?"
                yield from (f"python types.{name}.{key}{mark} may be {form}" for form in _forms(hint))
        elif get_origin(declared):
            yield from (f"python types.{name} may be {form}" for form in _forms(declared))


def _python_methods():
    for owner in (Client, Turn):
        for name, function in inspect.getmembers(owner, inspect.isfunction):
            if name.startswith("_") and name not in ("__aenter__", "__aexit__") and function is not Client.__init__:
                continue
            label = f"python {owner.__name__}.{name}"
            params = list(inspect.signature(function).parameters.values())[1:]
            hints = get_type_hints(function)
            yield f"{label} is {'' if inspect.iscoroutinefunction(function) else 'not '}a coroutine function"
            yield f"{label} requires {sorted(param.name for param in params if param.default is param.empty)}"
            yield from (f"{label} returns {form}" for form in _forms(hints["return"]))
            for position, param in enumerate(params):
                place = "" if param.kind is param.KEYWORD_ONLY else f" at {position}"
                default = "" if param.default is param.empty else f" = {param.default!r}"
                yield f"{label}({param.name}{default}) is {param.kind.description}{place}"
                yield from (f"{label}({param.name}) takes {form}" for form in _forms(hints[param.name]))


def _python_requests():
    """What each typed method passes to `call`, for each parameter and when that parameter is None."""

    class Recorder(Client):
        async def call(self, method, /, **params):
            return {"method": method, "params": params}

    client = Recorder("http://127.0.0.1:1", "unused")
    for name, method in inspect.getmembers(client, inspect.iscoroutinefunction):
        if name.startswith("_") or name in ("call", "close", "upload"):  # These make no JSON-RPC request.
            continue
        params = inspect.signature(method).parameters.values()
        required = {param.name: param.name for param in params if param.default is param.empty}
        least = asyncio.run(method(**required))
        yield f"python Client.{name} calls {least['method']} with {sorted(least['params'].items())}"
        for optional in (param.name for param in params if param.name not in required):
            for value in (1, None):
                sent = asyncio.run(method(**required, **{optional: value}))["params"]
                yield f"python Client.{name}({optional}={value}) adds {dict(sent.items() - least['params'].items())}"


def _js_names():
    for names in re.findall(r"^export \{(.+)\} from", (JS / "index.js").read_text("utf-8"), re.MULTILINE):
        yield from (f"js exports {name.strip()}" for name in names.split(","))
    index = (JS / "index.d.ts").read_text("utf-8")
    declared = index + "".join(
        (JS / f"{module}.d.ts").read_text("utf-8") for module in re.findall(r'export type \* from "(.+)\.js"', index)
    )
    yield from (f"js declares {name}" for name in re.findall(r"^export \w+ (\w+)", declared, re.MULTILINE))
    yield from (f"js types the method {name}" for name in re.findall(r'^  "(\w+\.\w+)": \[', declared, re.MULTILINE))
    for owner, body in re.findall(r"^export class (\w+)(.*?)^}", index, re.MULTILINE | re.DOTALL):
        yield from (f"js {owner} has {name}" for name in re.findall(r"^  (?:readonly )?(\w+)", body, re.MULTILINE))


def _forms(hint):
    """Each alternative that a type allows. A wider type has more of them, and loses none."""
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return [form for arg in args for form in _forms(arg)]
    if origin is Literal:
        return [repr(arg) for arg in args]
    if origin is dict:
        return [f"dict[str, {form}]" for form in _forms(args[1])]
    if origin:
        return [f"{origin.__name__}[{form}]" for form in _forms(args[0])]
    return [getattr(hint, "__name__", repr(hint))]


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
