"""The list's filters as options, for `list`, `search`, `usage` and `prune`."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import click
import msgspec

from gateway.dates import check_span, parse_date
from gateway.remote import Remote
from gateway.session_ids import resolve_id
from persistence.errors import InvalidParams
from persistence.schema.limits import check_values
from projections.filters import FILTERS, Filter


def resolve_cwd(cwd: str | None) -> str | None:
    # Only "." and ".." are resolved. Anything else is matched as typed, because it may be a path on another machine.
    return os.path.abspath(cwd) if cwd and cwd.replace(os.sep, "/").split("/")[0] in (".", "..") else cwd


def _api_name(filter: Filter) -> str:
    first, *rest = filter.name.split("_")
    return first + "".join(map(str.capitalize, rest))


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    pairs: dict[str, str] = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, such as ticket=42")
        if pairs.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given two values, and no session can have both")
    return {key: _meta_value(text) for key, text in pairs.items()} or None


def _meta_value(text: str) -> Any:
    """JSON that a session could store is read as JSON, and the rest as text."""
    try:
        value = msgspec.json.decode(text)
        check_values({"value": value}, text.encode())
    except (ValueError, RecursionError, InvalidParams):
        return text
    return value


def filter_options(filters: Sequence[Filter]) -> Callable[[Any], Any]:
    """One option for each filter. The command gets its value under the name that the API has for it."""

    def add(command: Any) -> Any:
        for filter in reversed(filters):
            flag = filter.name.removesuffix("_session_id").replace("_", "-")
            extras: dict[str, Any] = {"help": filter.help} | _EXTRAS.get(filter.name, {})
            if filter.type is bool:
                flag += f"/--un{flag}" if filter.default is None else ""
                extras |= {"is_flag": True, "default": filter.default}
            command = click.option(f"--{flag}", _api_name(filter), **extras)(command)
        return command

    return add


DATE: dict[str, Any] = {"metavar": "DATE", "type": parse_date}
_EXTRAS: dict[str, dict[str, Any]] = {
    "cwd": {"metavar": "DIR", "callback": lambda context, option, cwd: resolve_cwd(cwd)},
    "parent_session_id": {"metavar": "ID"},
    "meta": {
        "metavar": "KEY=VALUE",
        "multiple": True,
        "callback": _pairs,
        "help": """Only sessions whose meta has this. 42 and true are JSON; for text, write 'n="42"'.""",
    },
    "after": DATE,
    "before": DATE,
}
# `archived` has another default in pruning, and every release knows it.
_DEFAULTS = {_api_name(filter): filter.default for filter in FILTERS if filter.name != "archived"}


async def resolve_filters(gateway: Remote, params: dict[str, Any], *, whole_ids: bool = False) -> dict[str, Any]:
    """The parameters for what was typed."""
    try:
        check_span(params.get("after"), params.get("before"), "--")
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    params = without_unused(params | {"cwd": await stored_cwd(gateway, params["cwd"])})
    # A session's parent may have been purged, or never imported, and that id is still a whole one.
    if (parent := params.get("parentSessionId")) is not None and not whole_ids:
        is_whole = parent and await _any_session(gateway, parentSessionId=parent)
        params["parentSessionId"] = parent if is_whole else await resolve_id(gateway, parent, "both")
    return params


def without_unused(params: dict[str, Any]) -> dict[str, Any]:
    """A gateway that has run since before an upgrade would refuse a new filter, even one left at its default."""
    return {name: value for name, value in params.items() if name not in _DEFAULTS or value is not _DEFAULTS[name]}


async def stored_cwd(gateway: Remote, cwd: str | None) -> str | None:
    """A shell completes a folder's name with a slash. That is dropped, unless some session's `cwd` has it too."""
    bare = cwd and cwd.rstrip("/" + os.sep)
    return cwd if bare in ("", cwd) or await _any_session(gateway, cwd=cwd) else bare


async def _any_session(gateway: Remote, **filters: Any) -> bool:
    for archived in (False, True):
        if (await gateway.call("session.list", archived=archived, limit=1, **filters))["items"]:
            return True
    return False
