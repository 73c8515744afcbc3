"""Writing a command line for the user to paste into a shell. Every word may come from an untrusted transcript."""

import os
import re
from collections.abc import Callable, Sequence

from gateway.cli.output import one_line
from gateway.cli.terminal import plain

_BARE = re.compile(r"[A-Za-z0-9_/-][A-Za-z0-9_./=-]*")
# Inside single quotes, csh still acts on `!`, and fish on some backslashes, so `shlex.quote` is not enough.
_OUTSIDE_QUOTES = re.compile(r"['!]|\\(?=['!\\]|\Z)")
_BARE_IN_POWERSHELL = re.compile(r"-{0,2}[A-Za-z][A-Za-z0-9_-]*")  # It would turn `007` or `1e3` into a number.
# cmd acts on these even inside quotes. It also reads the arguments of a batch file, which is how npm installs a tool.
_UNSAFE_IN_CMD = re.compile('["%!]')
_UNSAFE_FOR_BATCH_FILES = re.compile(r'["%!&|<>^\\]')


class Unquotable(Exception):
    def __init__(self, word: str) -> None:
        super().__init__(f"{word!r} has a character that cannot be put safely in a command for this shell")


def usual_shell() -> str:
    if os.name != "nt" or "SHELL" in os.environ:
        return "posix"
    return "cmd" if "PROMPT" in os.environ else "powershell"  # Only cmd sets that variable.


def command_line(shell: str, words: Sequence[str], folder: str | None) -> str:
    """A line that runs the words, and only once the change to the folder has succeeded."""
    for word in (*words, folder or ""):
        if plain(one_line(word)) != word:
            raise Unquotable(word)
    if folder and not re.match(r"[/\\]|[A-Za-z]:", folder):
        folder = "./" + folder  # This keeps `cd` from taking it for an option.
    return SHELLS[shell](words, folder)


def _posix(words: Sequence[str], folder: str | None) -> str:
    def quoted(word: str) -> str:
        return word if _BARE.fullmatch(word) else "'" + _OUTSIDE_QUOTES.sub(r"'\\\g<0>'", word) + "'"

    command = " ".join(map(quoted, words))
    return f"cd {quoted(folder)} && {command}" if folder else command


def _powershell(words: Sequence[str], folder: str | None) -> str:
    def quoted(word: str) -> str:
        # PowerShell takes the typographic single quotes for quotes too.
        return (
            word if _BARE_IN_POWERSHELL.fullmatch(word) else "'" + re.sub("['\u2018-\u201b]", r"\g<0>" * 2, word) + "'"
        )

    _refuse(_UNSAFE_FOR_BATCH_FILES, words)
    command = " ".join(map(quoted, words))
    return f"Set-Location -LiteralPath {quoted(folder)}; if ($?) {{ {command} }}" if folder else command


def _cmd(words: Sequence[str], folder: str | None) -> str:
    _refuse(_UNSAFE_FOR_BATCH_FILES, words)
    _refuse(_UNSAFE_IN_CMD, [folder or ""])
    command = " ".join(word if _BARE.fullmatch(word) else f'"{word}"' for word in words)
    return f'pushd "{folder}" && {command}' if folder else command  # Unlike `cd`, this reaches other drives and shares.


def _refuse(unsafe: re.Pattern[str], words: Sequence[str]) -> None:
    for word in filter(unsafe.search, words):
        raise Unquotable(word)


SHELLS: dict[str, Callable[[Sequence[str], str | None], str]] = {
    "posix": _posix,
    "powershell": _powershell,
    "cmd": _cmd,
}
