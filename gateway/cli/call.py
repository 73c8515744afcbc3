"""`sessiongate call`."""

import sys
from typing import Any

import click
import msgspec

from gateway.cli.connect import connect
from gateway.cli.options import Target, target_options
from gateway.cli.output import echo_json
from gateway.cli.requests import history_page
from gateway.cli.terminal import plain
from persistence.errors import SessionError


def _read_params(context: click.Context, argument: click.Parameter, text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(
            sys.stdin.buffer.read().decode("utf-8-sig") if text == "-" else text, type=dict[str, Any]
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise click.BadParameter(f"it must be a JSON object in UTF-8: {plain(str(error))}") from None


@click.command("call")
@click.argument("method")
@click.argument("params", metavar="[JSON]", default="{}", callback=_read_params)
@click.option("--json", is_flag=True, expose_value=False, help="Changes nothing: the result is always JSON.")
@target_options
async def call_command(target: Target, method: str, params: dict[str, Any]) -> None:
    """Call any JSON-RPC method, and print its result.

    JSON is an object of parameters, or - to read one from stdin. The method rpc.discover describes them all.

    \b
      sessiongate call session.update '{"sessionId": "abc", "pinned": true}'
    """
    indexed = method in ("session.list", "session.search")
    async with connect(target, indexed=indexed, create=method in ("session.create", "session.import")) as gateway:
        try:
            if method in ("history.page", "history.window"):
                result = await history_page(gateway, method, **params)
            else:
                result = await gateway.call(method, **params)
        except SessionError as error:
            kind = "" if type(error) is SessionError else f"{error.kind}: "
            raise click.ClickException(plain(f"{kind}{error}")) from None
    echo_json(result)
