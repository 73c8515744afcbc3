"""`sessiongate search`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import click
from click.core import ParameterSource

from gateway.cli.connect import connect
from gateway.cli.filters import DATE, filter_options, resolve_filters
from gateway.cli.highlights import highlighted, hit_count
from gateway.cli.options import Target, client_options, cursor_option, limit_options
from gateway.cli.output import echo, echo_json, local_time, note, note_more, one_line, title_of
from gateway.cli.requests import history_page, read_pages, wait_for_index
from gateway.cli.shells import Unquotable, command_line, usual_shell
from gateway.session_ids import resolve_id
from persistence.errors import InvalidParams
from projections.filters import SEARCH_FILTERS
from projections.search.parts import PARTS
from projections.search.patterns import Mode
from projections.search.query import Order


def _parts(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    choice = click.Choice([*PARTS, "all"])
    parts = [choice.convert(part.strip(), option, context) for one in given for part in one.split(",")]
    return list(PARTS) if "all" in parts else list(dict.fromkeys(parts)) or None


@click.command("search")
@click.argument("words", metavar="QUERY...", nargs=-1, required=True)
@click.option(
    "--match",
    type=click.Choice(get_args(Mode)),
    help="Whole words, their beginnings, or the query as one piece of text.  [default: words]",
)
@click.option(
    "--in", metavar="PART,...", multiple=True, callback=_parts, help=f"Where to look: all, or {', '.join(PARTS)}."
)
@click.option("--order", type=click.Choice(get_args(Order)), help="Which hits come first.  [default: newest]")
@click.option("--group", is_flag=True, default=None, help="Give each session once, with its best hit and a count.")
@click.option("--session", "sessionId", metavar="ID", help="Only this session.")
@click.option("--after", help="Only hits from this time on, such as 2026-03-01, yesterday or 7d.", **DATE)
@click.option("--before", help="Only hits before this time.", **DATE)
@filter_options(SEARCH_FILTERS)
@limit_options(20, "hits")
@cursor_option
@client_options
async def search_command(
    target: Target, as_json: bool, words: tuple[str, ...], limit: int | None, **given: Any
) -> None:
    """Find messages that hold every word, newest first.

    Case and accents do not matter. For a phrase, keep the double quotes from the shell: '"connection reset"'.

    Without --in, it looks in the text of messages and tool results. If that finds nothing, and neither --match nor
    --json is given, it looks everywhere, for parts of words too.
    """
    query = " ".join(words)
    wider_match: Mode | None = None
    async with connect(target, catch_up=given["sessionId"] is None) as gateway:
        if given["sessionId"] is None:
            await wait_for_index(gateway)
        else:
            given["sessionId"] = await resolve_id(gateway, given["sessionId"])
            await history_page(gateway, sessionId=given["sessionId"], limit=1)
        params = {name: value for name, value in (await resolve_filters(gateway, given)).items() if value is not None}
        search = partial(read_pages, gateway, "session.search", limit, query=query, **params)
        found = await search()
        is_default = not params.keys() & {"match", "in", "cursor"}
        may_widen = is_default and not as_json and not found["items"]
        if may_widen and (wider := await _widen(search, query)):
            wider_match, found = wider
    if as_json:
        return echo_json(found)
    flags = f"--in all --match {wider_match}" if wider_match else ""
    if wider_match:
        note(f"No whole words matched in the messages' text, so these are the hits of {flags}:\n")
    for hit in found["items"]:
        _print_hit(hit)
    note(_how_to_open(found["items"][0], query) if found["items"] else "No matches.")
    if is_default and found["items"] and not wider_match:
        note("For tool calls, reasoning and titles too, add --in all. For parts of words, add --match substring.")
    note_more(found, flags)


async def _widen(search: Callable[..., Awaitable[Any]], query: str) -> tuple[Mode, Any] | None:
    """The first wider way of matching that finds anything in any part, with what it finds."""
    is_one_word = len(query.split()) == 1 and '"' not in query  # A substring would have to hold the quotes too.
    matches: list[Mode] = ["substring"] if is_one_word else ["substring", "prefix"]
    with suppress(InvalidParams):  # A gateway of an earlier release has no wider search.
        for match in matches:
            if (found := await search(**{"match": match, "in": PARTS}))["items"]:
                return match, found
    return None


def _print_hit(hit: Any) -> None:
    """A gateway of an earlier release gives only the ids, the title and the snippet."""
    archived = "[archived] " if hit.get("archived") else ""
    echo((one_line(hit["sessionId"]), "cyan"), "  ", (archived + title_of(hit), "bold"))
    facts = (
        local_time(hit["time"]) if "time" in hit else None,
        *map(hit.get, ("in", "tool", "cwd")),
        hit["messageId"] and _at_option(hit["messageId"]),
        hit_count(hit["count"]) if "count" in hit else None,
    )
    echo("  ", (one_line("  ".join(filter(None, facts))), "dim"))
    echo("  ", *highlighted(one_line(hit["snippet"]), hit["matches"]))


def _at_option(message_id: str) -> str:
    try:
        return command_line(usual_shell(), ["--at", message_id], None)
    except Unquotable:
        return "(--json gives its id)"


def _how_to_open(hit: Any, query: str) -> str:
    session_id, message_id, context = hit["sessionId"], hit["messageId"], click.get_current_context()
    options = ["--at", message_id, "--mark", query] if message_id else []
    for name in ("data", "url"):
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            options += [f"--{name}", str(context.params[name])]
    arguments = [*options, "--", session_id] if session_id.startswith("-") else [session_id, *options]
    with_token = ", with your --token" if context.get_parameter_source("token") is ParameterSource.COMMANDLINE else ""
    try:
        return (
            f"\nTo open the first{with_token}: {command_line(usual_shell(), ['sessiongate', 'show', *arguments], None)}"
        )
    except Unquotable:
        return "\nTo open one: sessiongate show ID --at MESSAGE"
