"""`sessiongate serve`."""

import asyncio
import gc
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import click
import msgspec

from gateway.cli.agent_flags import AgentLine, parse_agents
from gateway.cli.loop import run_on_fast_loop
from gateway.cli.options import data_option
from gateway.cli.startup import start_or_find
from gateway.data_folder import Address, FolderInUse, announced
from gateway.importer.on_request.parent import importing_on_request
from gateway.importer.process import Orders
from gateway.importer.watch.parent import watching
from gateway.monitoring.logs import start_logging
from gateway.runners.model.hosts import is_openai
from gateway.settings import Model, Settings
from gateway.transport.server import listen

_DAYS = click.IntRange(1, 1_000_000)  # 0 is refused, because it could be taken for "never" or for "at once".
_HOW_TO_GET_REPLIES = (
    "To get replies, add a model with --model-url URL --model NAME, or an agent with --agent 'opencode=opencode acp'"
    ' (after make run, inside ARGS="...").'
)

logger = logging.getLogger(__name__)


class _Repeatable(click.types.StringParamType):
    """In the environment, a repeatable flag's values are separated by commas or spaces."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return rv.replace(",", " ").split()


def _flag(name: str, **options: Any) -> Callable[[Any], Any]:
    envvar = "SESSIONGATE_" + name.removeprefix("--").upper().replace("-", "_")
    return click.option(name, envvar=envvar, show_default=True, **options)


def _check_token(context: click.Context, option: click.Parameter, token: str | None) -> str | None:
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise click.BadParameter("it must be printable ASCII with no spaces, to fit in an HTTP header")
    return token


def _check_origins(context: click.Context, option: click.Parameter, origins: tuple[str, ...]) -> tuple[str, ...]:
    for origin in origins:
        if not re.fullmatch(r"null|[\w+.-]+://[^/*\s]*/?", origin):
            raise click.BadParameter(f"{origin!r} is not an origin such as https://app.example.com")
    return origins


def _check_url(url: str | None, flag: str) -> None:
    if url is not None and not re.fullmatch(r"https?://[^/\s]+\S*", url):
        raise click.BadParameter("it must start with http:// or https://", param_hint=flag)


def _model(
    url: str | None, name: str | None, system_prompt: str | None, window: int | None = None, tools_as_text: bool = False
) -> Model | None:
    if not (url or name or system_prompt or window or tools_as_text):
        return None
    if not (url and name):
        raise click.UsageError("a model needs both --model-url and --model")
    _check_url(url, "--model-url")
    key = os.environ.get("SESSIONGATE_MODEL_KEY", "").strip()
    if not key and is_openai(url):
        key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise click.UsageError("the model's key must be printable ASCII with no spaces")
    base = url.removesuffix("/").removesuffix("/chat/completions")
    return Model(base, name, system_prompt, key or None, window, tools_as_text)


def _check_jwt_options(options: dict[str, Any]) -> None:
    secret, url = options["jwt_secret"], options["jwks_url"]
    if secret is not None and url is not None:
        raise click.UsageError("give --jwt-secret or --jwks-url, not both")
    if secret is not None and len(secret) < 32:
        raise click.BadParameter("it must have at least 32 characters", param_hint="--jwt-secret")
    _check_url(url, "--jwks-url")
    if (options["jwt_issuer"] or options["jwt_audience"]) and not (secret or url):
        raise click.UsageError("--jwt-issuer and --jwt-audience need --jwt-secret or --jwks-url")


@click.command("serve", epilog="Each flag is also SESSIONGATE_<FLAG> in the environment, such as SESSIONGATE_PORT.")
@data_option
@_flag("--database", metavar="URL", help="Keep everything in PostgreSQL instead of the data folder.")
@_flag("--host", default=Settings.host, help="The address to listen on.")
@_flag("--port", type=click.IntRange(0, 65535), default=Settings.port, help="0 picks a free one.")
@_flag("--token", callback=_check_token, help="What clients must send.  [default: made once, kept in the data folder]")
@_flag("--jwt-secret", help="Accept users' JWTs that are signed with this secret.")
@_flag("--jwks-url", metavar="URL", help="Accept users' JWTs that are signed with a key published here.")
@_flag("--jwt-issuer", help="The `iss` that a JWT must have.")
@_flag("--jwt-audience", help="The `aud` that a JWT must have.")
@_flag("--user-connections", type=click.IntRange(1), default=Settings.user_connections, help="Connections per user.")
@_flag("--user-rate", type=click.IntRange(1), default=Settings.user_rate, help="Calls a second per user.")
@_flag("--allow-origin", type=_Repeatable(), multiple=True, callback=_check_origins, help="A web origin that may call.")
@_flag("--allow-host", type=_Repeatable(), multiple=True, help="A Host name to accept when listening on loopback.")
@_flag("--watch", is_flag=True, help="Import other tools' transcripts from their usual folders, and follow them.")
@_flag("--json", is_flag=True, help='Once ready, print {"url", "token", "pid"} instead of a link.')
@_flag("--exit-with-stdin", is_flag=True, help="Shut down when stdin closes.")
@_flag(
    "--cold-blank-probe-max-bytes",
    type=click.IntRange(0),
    default=Settings.cold_blank_probe_max_bytes,
    help="The largest log that the list reads to learn if it is blank. 0 turns that off.",
)
@_flag("--no-catch-up", is_flag=True, help="Index a stored log only when its session is used.")
@_flag(
    "--turn-timeout",
    type=click.FloatRange(0.001, 1e9),
    default=Settings.turn_timeout,
    help="Seconds of silence after which a turn is closed.",
)
@_flag(
    "--drain-seconds",
    type=click.FloatRange(0, 86400),
    default=Settings.drain_seconds,
    help="After SIGTERM, go on serving for this long while /readyz answers 503.",
)
@_flag("--keep-days", type=_DAYS, metavar="N", help="Move unpinned sessions to the trash once unused for this long.")
@_flag("--trash-days", type=_DAYS, metavar="N", help="Purge sessions once they have been in the trash for this long.")
@_flag("--log-format", type=click.Choice(["text", "json"]), default="text", help="JSON logs hold no message text.")
@_flag("--model-url", metavar="URL", help="An OpenAI-compatible API, such as http://127.0.0.1:11434/v1.")
@_flag("--model", metavar="NAME", help="The model that answers prompts. Its key is read from SESSIONGATE_MODEL_KEY.")
@_flag("--system-prompt", help="Sent to the model ahead of each conversation, and not stored.")
@_flag(
    "--context-tokens",
    type=click.IntRange(512),
    metavar="N",
    help="The model's context window.  [default: 128000, until the server refuses that much]",
)
@_flag("--tools-as-text", is_flag=True, help="Tell the model of earlier tool calls and results in plain text.")
@_flag("--agent", type=AgentLine(), multiple=True, metavar="NAME=COMMAND", help="An ACP agent that answers prompts.")
@_flag("--share-agent", type=_Repeatable(), multiple=True, metavar="NAME", help="Let users with a JWT use this agent.")
@_flag("--max-agents", type=click.IntRange(1), default=Settings.max_agents, help="Agents that may run at once.")
@_flag(
    "--agent-idle-seconds",
    type=click.IntRange(0, 10**9),
    default=Settings.agent_idle_seconds,
    help="End an agent's process once it has had no prompt for this long.",
)
@_flag(
    "--agent-history-tokens",
    type=click.IntRange(512),
    default=Settings.agent_history_tokens,
    help="How much of a conversation an agent is told when it takes over.",
)
def serve_command(json: bool, exit_with_stdin: bool, no_catch_up: bool, watch: bool, **options: Any) -> None:
    """Run the gateway."""
    _check_jwt_options(options)
    if options["database"] and not (options["token"] or options["jwt_secret"] or options["jwks_url"]):
        raise click.UsageError("--database needs --token, --jwt-secret or --jwks-url: replicas keep no token file")
    if watch and options["database"] and not options["token"]:
        raise click.UsageError("--watch with --database needs --token: imported sessions belong to the shared token")
    model_flags = "model_url", "model", "system_prompt", "context_tokens", "tools_as_text"
    options["model"] = _model(*map(options.pop, model_flags))
    options["agents"] = parse_agents(options.pop("agent"), options.pop("share_agent"))
    start_logging(options["log_format"])
    if sys.platform != "win32":
        import resource

        with suppress(OSError, ValueError):  # Each client takes a file descriptor, and some systems allow only 256.
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10240 if hard < 0 else min(hard, 65536)), hard))
    run_on_fast_loop(_serve(Settings(catch_up=not no_catch_up, **options), json, exit_with_stdin, watch))


async def _serve(settings: Settings, json: bool, exit_with_stdin: bool, watch: bool) -> None:
    loop, stops = asyncio.get_running_loop(), asyncio.Queue[int | None]()

    def stop(number: int | None = None, *_: object) -> None:
        with suppress(RuntimeError):  # The loop has already closed.
            loop.call_soon_threadsafe(stops.put_nowait, number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    if exit_with_stdin:
        threading.Thread(target=_when_stdin_closes, args=(stop,), daemon=True).start()
    gc.disable()  # Starting up makes many objects and no garbage, so collecting would only slow it.
    async with AsyncExitStack() as stack:
        gateway = await start_or_find(settings, stack, announced)
        if isinstance(gateway, Address):
            raise FolderInUse(f"the data folder {settings.data} is in use by the gateway at {gateway.url}")
        address = await stack.enter_async_context(listen(gateway))
        orders = Orders(address.url, address.token, bytes(settings.data), settings.database, settings.log_format)
        gateway.transcripts = await stack.enter_async_context(importing_on_request(orders))
        if watch:
            await stack.enter_async_context(watching(orders, partial(setattr, gateway, "watch_status")))
            if settings.has_users:
                logger.warning("--watch imports for the shared token, so users with a JWT will not see those sessions")
        gc.freeze()
        gc.enable()
        link = f"{address.url}/#token={quote(address.token, safe='')}"
        print(msgspec.json.encode(address).decode() if json else link, flush=True)
        if not (settings.model or settings.agents or json or settings.log_format == "json"):
            print(_HOW_TO_GET_REPLIES, file=sys.stderr)
        if await stops.get() == signal.SIGTERM:
            gateway.leaving = True
            with suppress(TimeoutError):  # A second signal cuts the wait short.
                await asyncio.wait_for(stops.get(), settings.drain_seconds)


def _when_stdin_closes(then: Callable[[], None]) -> None:
    with suppress(OSError):
        while os.read(0, 4096):
            pass
    then()
