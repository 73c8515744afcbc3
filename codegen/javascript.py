"""The JavaScript client's `types.d.ts` and `methods.js`."""

import json
import textwrap
from collections.abc import Iterable
from copy import deepcopy

from codegen.api import Api, Field, Method, fields_of
from gateway.rpc.schemas import name_of
from persistence.schema.events import EndSeed
from persistence.schema.shapes import Object

_WIDTH = 120
_DECLARATIONS = """\
type Fields = Record<string, unknown>;

/** The kinds of error that the gateway answers with. */
export type GatewayErrorKind ={error_kinds};

{types}

/** Each method's parameters and result. */
export interface Methods {{
{methods}
}}
export type Params<M extends keyof Methods> = Methods[M][0];
export type Result<M extends keyof Methods> = Methods[M][1];
export type Arguments<M extends keyof Methods> = {{}} extends Params<M> ? [params?: Params<M>] : [params: Params<M>];

// Without this line, a declaration file also exports the names that are not marked `export`.
export {{}};
"""
_METHOD_SETS = """\
/** The methods that only read, and so may always be sent again. */
export const READ_ONLY = new Set([
{read_only}
]);

/** The methods that take an `opId`, by which the gateway recognises a retry. */
export const TAKE_OP_ID = new Set([
{take_op_id}
]);
"""
_SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}


def declarations(api: Api) -> str:
    return _DECLARATIONS.format(
        error_kinds="".join(f'\n  | "{kind}"' for kind in api.error_kinds),
        types="\n\n".join(_definition(name, schema) for name, schema in _client_types(api).items()),
        methods=_indent("\n".join(map(_method, api.methods))),
    )


def method_sets(api: Api) -> str:
    return _METHOD_SETS.format(
        read_only="\n".join(f'  "{method.name}",' for method in api.methods if method.read_only),
        take_op_id="\n".join(f'  "{method.name}",' for method in api.methods if method.takes_op_id),
    )


def _client_types(api: Api) -> dict[str, Object]:
    """The API's types, with two facts that their schemas leave out."""
    types = deepcopy(api.types)
    for name in ("Message", "NewMessage"):
        types[name]["properties"]["source"] |= {"properties": {"kind": {"type": "string"}}, "required": ["kind"]}
    types["Hit"]["properties"]["matches"]["description"] = "`[start, end)` in code points: index `[...snippet]`."
    return types


def _method(method: Method) -> str:
    return f'{_comment(method.description)}"{method.name}": [{_object(method.params)}, {_type(method.result)}];'


def _definition(name: str, schema: Object) -> str:
    comment = _comment(schema.get("description", ""))
    if "oneOf" in schema:
        common = [field for field in fields_of(schema) if field.name not in ("type", "data")]
        cases = "\n".join(f"| {_event_case(case)}" for case in schema["oneOf"])
        return f"{comment}export type {name} = {_object(common)} & (\n{_indent(cases)}\n);"
    if fields := fields_of(schema):
        return f"{comment}export interface {name} {_multiline_object(fields)}"
    return f"{comment}export type {name} = {_type(schema)};"


def _event_case(case: Object) -> str:
    # Unknown types from a newer release are declared as `x-…` too. A plain `string` would match every other case, and
    # TypeScript could then not narrow `data` by `type`.
    kind = case["properties"]["type"].get("const")
    members = [f'type: "{kind}"' if kind else "type: `x-${string}`"]
    members += ["turn: number"] if "turn" in case.get("required", ()) else []
    members += ["turn?: undefined"] if kind == EndSeed.TYPE else []
    members += [f"data: {_type(case['properties']['data'])}"]
    line = f"{{ {'; '.join(members)} }}"
    return line if len(line) <= _WIDTH - 4 else textwrap.indent(_block(members), "  ").lstrip()


def _type(schema: Object) -> str:
    if "$ref" in schema:
        return name_of(schema)
    if "anyOf" in schema:
        return " | ".join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    match schema.get("type"):
        case "array" if isinstance(schema.get("items"), list):
            return f"[{', '.join(map(_type, schema['items']))}]"
        case "array":
            item = _type(schema.get("items", {}))
            return f"({item})[]" if " | " in item else f"{item}[]"
        case "object" if "properties" in schema:
            closed = schema.get("additionalProperties") is False
            return _object(fields_of(schema), _WIDTH - 14) + ("" if closed else " & Fields")
        case "object":
            values = schema.get("additionalProperties")
            return f"Record<string, {_type(values)}>" if values else "Fields"
        case None:
            return "unknown"
        case scalar:
            return _SCALARS[scalar]


def _object(fields: list[Field], width: int = _WIDTH - 40) -> str:
    """An object type, on one line if it fits in `width` and has no comments."""
    if not fields:
        return "Record<string, never>"
    line = f"{{ {'; '.join(map(_member, fields))} }}"
    return line if len(line) <= width and "\n" not in line else _multiline_object(fields)


def _multiline_object(fields: list[Field]) -> str:
    return _block(map(_member, fields))


def _member(field: Field) -> str:
    comment = _comment(field.schema.get("description", ""))
    return f"{comment}{field.name}{'' if field.required else '?'}: {_type(field.schema)}"


def _block(members: Iterable[str]) -> str:
    return "{\n" + _indent("".join(f"{member};\n" for member in members)) + "}"


def _comment(text: str) -> str:
    paragraphs = text.replace("*/", "*\\/").split("\n\n")
    lines = "\n\n".join(textwrap.fill(one, _WIDTH - 11, break_on_hyphens=False) for one in paragraphs).splitlines()
    if len(lines) <= 1:
        return f"/** {lines[0]} */\n" if lines else ""
    return "/**\n" + "".join(f" * {line}".rstrip() + "\n" for line in lines) + " */\n"


def _indent(text: str) -> str:
    return textwrap.indent(text, "  ")
