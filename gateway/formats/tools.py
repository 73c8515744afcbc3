"""The table of tools whose transcripts can be imported. To add one, write its module and list it here."""

import os
from pathlib import Path
from typing import NamedTuple

# Raise this when a reader comes to give something else for the same file. The next import then mends the sessions.
READERS_VERSION = 2


class Tool(NamedTuple):
    # The module that has `recognises(file)` and `read(file)`. It is named and not imported, because an import that
    # finds nothing new should not pay for loading it.
    reader: str
    home: str = ""  # The tool's folder in the user's home,
    home_variable: str = ""  # the environment variable that moves that folder,
    places: tuple[str, ...] = ()  # and glob patterns for the transcripts' folders and files, in it or from "~/".
    resume: str = ""  # The command that carries on the session `{id}`.
    fallback_variable: str = ""  # It moves the tool's folder if `home_variable` is not set.

    def folder(self) -> Path:
        moved = os.environ.get(self.home_variable) or os.environ.get(self.fallback_variable)
        return Path(moved).expanduser() if moved else Path.home() / self.home


# VS Code and its forks each have a folder, in the place that Linux, macOS, Windows or a remote host has for those.
_CLINE_TASKS = tuple(
    f"~/{editor}/User/globalStorage/saoudrizwan.claude-dev/tasks"
    for editor in (".config/*", "Library/Application Support/*", "AppData/Roaming/*", ".*-server/data")
)
_REASONIX_STORES = (
    "sessions",
    "sessions-v4",
    "projects/*/sessions",
    "projects/*/sessions-v4",
    "desktop-sessions-v5/by-id",
)

# The first tool that recognises a file reads it, so those with the loosest checks come last.
TOOLS = {
    "opencode": Tool(
        "opencode.reader",
        ".local/share",
        "XDG_DATA_HOME",
        ("opencode/opencode*.db", "opencode/storage/session"),
        "opencode -s {id}",
    ),
    "chatgpt": Tool("chatgpt"),
    "claude-ai": Tool("claude_ai"),
    "gemini-cli": Tool("gemini_cli.reader", "", "GEMINI_CLI_HOME", (".gemini/tmp/*/chats",), "gemini --resume {id}"),
    "copilot-cli": Tool("copilot_cli.reader", ".copilot", "COPILOT_HOME", ("session-state",), "copilot --resume {id}"),
    "pi": Tool("pi.reader", ".pi/agent", "PI_CODING_AGENT_DIR", ("sessions",), "pi --session {id}"),
    "reasonix": Tool(
        "reasonix.reader",
        ".reasonix",
        "REASONIX_STATE_HOME",
        (*_REASONIX_STORES, *(f"~/AppData/Roaming/reasonix/{store}" for store in _REASONIX_STORES)),
        "reasonix --resume {id}",
        fallback_variable="REASONIX_HOME",
    ),
    "cline": Tool(
        "cline.reader", ".cline", "CLINE_DIR", ("data/sessions", "data/tasks", *_CLINE_TASKS), "cline --id {id}"
    ),
    "dsh": Tool("dsh.reader", ".dsh", "DSH_HOME", ("sessions",)),
    "claude-code": Tool("claude_code.reader", ".claude", "CLAUDE_CONFIG_DIR", ("projects",), "claude --resume {id}"),
    "codex": Tool("codex.reader", ".codex", "CODEX_HOME", ("sessions", "archived_sessions"), "codex resume {id}"),
    "openai": Tool("openai_list"),
}
