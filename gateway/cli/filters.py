"""The list's filters as options, for `list`, `search` and `prune`."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from gateway.remote import Remote
from projections.filters import Filter


def _resolve(context: click.Context, option: click.Parameter, cwd: str | None) -> str | None:
    # Only "." and ".." are resolved. Anything else is matched as typed, because it may be a path on another machine.
    return os.path.abspath(cwd) if cwd and cwd.replace(os.sep, "/").split("/")[0] in (".", "..") else cwd


def filter_options(filters: Sequence[Filter]) -> Callable[[Any], Any]:
    """One option for each filter. The command gets its value under the name that the API has for it."""

    def add(command: Any) -> Any:
        for filter in reversed(filters):
            flag, (first, *rest) = filter.name.replace("_", "-"), filter.name.split("_")
            extras = _EXTRAS.get(filter.name, {})
            if filter.type is bool:
                flag += f"/--un{flag}" if filter.default is None else ""
                extras = {"is_flag": True, "default": filter.default}
            name = first + "".join(map(str.capitalize, rest))
            command = click.option(f"--{flag}", name, help=filter.help, **extras)(command)
        return command

    return add


_EXTRAS: dict[str, dict[str, Any]] = {"cwd": {"metavar": "DIR", "callback": _resolve}}


async def with_stored_cwd(gateway: Remote, params: dict[str, Any]) -> dict[str, Any]:
    """A shell completes a folder's name with a slash. That is dropped, unless some session's `cwd` has it too."""
    cwd = params["cwd"] or ""
    if (bare := cwd.rstrip("/" + os.sep)) in ("", cwd):
        return params
    for archived in (False, True):
        if (await gateway.call("session.list", cwd=cwd, archived=archived, limit=1))["items"]:
            return params
    return params | {"cwd": bare}
