"""The list's filters as options, for `list`, `search` and `prune`."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from gateway.remote import Remote
from projections.filters import FILTERS, Filter


def _resolve(context: click.Context, option: click.Parameter, cwd: str | None) -> str | None:
    # Only "." and ".." are resolved. Anything else is matched as typed, because it may be a path on another machine.
    return os.path.abspath(cwd) if cwd and cwd.replace(os.sep, "/").split("/")[0] in (".", "..") else cwd


def _api_name(filter: Filter) -> str:
    first, *rest = filter.name.split("_")
    return first + "".join(map(str.capitalize, rest))


def filter_options(filters: Sequence[Filter]) -> Callable[[Any], Any]:
    """One option for each filter. The command gets its value under the name that the API has for it."""

    def add(command: Any) -> Any:
        for filter in reversed(filters):
            flag = filter.name.replace("_", "-")
            extras = _EXTRAS.get(filter.name, {})
            if filter.type is bool:
                flag += f"/--un{flag}" if filter.default is None else ""
                extras = {"is_flag": True, "default": filter.default}
            command = click.option(f"--{flag}", _api_name(filter), help=filter.help, **extras)(command)
        return command

    return add


_EXTRAS: dict[str, dict[str, Any]] = {
    "cwd": {"metavar": "DIR", "callback": _resolve},
    "meta": {"metavar": "JSON", "type": json.loads},
    "after": {"type": int},
    "before": {"type": int},
}
# `archived` has another default in pruning, and every release knows it.
_DEFAULTS = {_api_name(filter): filter.default for filter in FILTERS if filter.name != "archived"}


async def with_stored_cwd(gateway: Remote, params: dict[str, Any]) -> dict[str, Any]:
    """A shell completes a folder's name with a slash. That is dropped, unless some session's `cwd` has it too."""
    cwd = params["cwd"] or ""
    # Unused filters are left out, because a gateway that has run since before an upgrade would refuse a new one.
    params = {name: value for name, value in params.items() if name not in _DEFAULTS or value is not _DEFAULTS[name]}
    if (bare := cwd.rstrip("/" + os.sep)) in ("", cwd):
        return params
    for archived in (False, True):
        if (await gateway.call("session.list", cwd=cwd, archived=archived, limit=1))["items"]:
            return params
    return params | {"cwd": bare}
