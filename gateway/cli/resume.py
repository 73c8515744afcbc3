"""`sessiongate resume`."""

import os
from typing import Any

import click

from gateway.cli.connect import connect
from gateway.cli.options import Target, client_options
from gateway.cli.output import note, report
from gateway.cli.shells import SHELLS, Unquotable, command_line, usual_shell
from gateway.formats.tools import TOOLS
from gateway.session_ids import resolve_id


@click.command("resume")
@click.argument("session_id", metavar="ID")
@click.option(
    "--shell",
    type=click.Choice(list(SHELLS)),
    default=usual_shell,
    help="Whose quoting to use; posix also suits fish and csh.  [default: posix, or on Windows the one in use]",
)
@client_options
async def resume_command(target: Target, as_json: bool, session_id: str, shell: str) -> None:
    """Print the command that carries on an imported session in its own tool.

    Nothing is run. The tool reads its own transcript, so it knows nothing of what was changed or added here.
    """
    async with connect(target) as gateway:
        session_id = await resolve_id(gateway, session_id)
        peek = await gateway.call("session.peek", sessionId=session_id)
    session = peek["session"]
    words, cwd = _resume_words(session, peek["projections"]), session["cwd"]
    try:
        line = command_line(shell, words, cwd)
    except Unquotable as error:
        raise click.ClickException(str(error)) from None
    report(as_json, {"tool": session["tool"], "cwd": cwd, "argv": words, "command": line}, line)
    if cwd and not (as_json or cwd.startswith(("\\\\", "//")) or os.path.isdir(cwd)):  # Looking at a share connects.
        note("The session's folder is not on this machine.")


def _resume_words(session: Any, projections: Any) -> list[str]:
    session_id, tool, source = session["sessionId"], session["tool"], projections.get("importSource") or {}
    # A session that an earlier release read as another format keeps that source, so the importer notes the right id.
    own_id = (projections.get("importProgress") or {}).get("ownId") or source.get("sessionId")
    parent = repr(session["parentSessionId"]) if session["parentSessionId"] else "which is not known"
    # A fork made here copies its parent's source. One that its tool made has a source of its own.
    is_own_source = source.get("sessionId") == session_id or source.get("createdAt") == session["createdAt"]
    if session["relation"] == "subagent":
        reason = f"is a subagent, which cannot be resumed by itself; resume its parent, {parent}"
    elif not (tool and own_id and isinstance(own_id, str)):
        reason = "was not imported from a tool's transcript, so no tool has it to resume"
    elif session["relation"] == "fork" and not is_own_source:
        reason = f"is a fork that was made here, so its tool does not have it; resume its parent, {parent}"
    elif not (tool in TOOLS and TOOLS[tool].resume):
        reason = f"came from {tool!r}, which has no command to resume a session"
    else:
        return _with_id(TOOLS[tool].resume.split(), own_id)
    raise click.ClickException(f"session {session_id!r} {reason}")


def _with_id(words: list[str], id: str) -> list[str]:
    """An id that begins with a dash must not be taken for an option, such as one that turns off the tool's checks."""
    at = words.index("{id}")
    before, after = words[:at], words[at + 1 :]
    if not id.startswith("-"):
        return [*before, id, *after]
    if before[-1].startswith("-"):
        return [*before[:-1], f"{before[-1]}={id}", *after]
    return [*before, *after, "--", id]
