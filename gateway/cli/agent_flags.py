"""Reading `serve --agent NAME=COMMAND`."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence

import click

from gateway.extras import require_extra
from gateway.settings import Agent


class AgentLine(click.types.StringParamType):
    """A command holds spaces and commas, so in the environment each agent has a line."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [line.strip() for line in rv.splitlines() if line.strip()]


def parse_agents(lines: Sequence[str], shared: Sequence[str]) -> tuple[Agent, ...]:
    agents: dict[str, Agent] = {}
    for line in lines:
        name, _, command = line.partition("=")
        if not (re.fullmatch(r"\w[\w.-]{0,63}", name) and command.strip()):
            raise _bad(f"{line!r} is not NAME=COMMAND, such as 'opencode=opencode acp'")
        if name in agents:
            raise _bad(f"the name {name!r} is given twice")
        agents[name] = Agent(name, _command(command), name in shared)
    if unknown := [name for name in shared if name not in agents]:
        raise click.BadParameter(f"no --agent is named {unknown[0]!r}", param_hint="--share-agent")
    if agents:
        require_extra("agents", "--agent")
    return tuple(agents.values())


def _command(text: str) -> tuple[str, ...]:
    """An agent starts in the session's folder. Paths are made absolute, so that no file there takes its place."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if os.name == "nt":
        words.escape = ""  # There a backslash is part of a path.
    try:
        program, *arguments = map(os.path.expanduser, words)
    except ValueError as error:
        raise _bad(f"cannot split {text!r} into words: {error}") from None
    if (found := shutil.which(program)) is None:
        raise _bad(f"the program {program!r} was not found, or is not executable")
    return os.path.abspath(found), *(os.path.abspath(one) if os.path.isfile(one) else one for one in arguments)


def _bad(cause: str) -> click.BadParameter:
    return click.BadParameter(cause, param_hint="--agent")
