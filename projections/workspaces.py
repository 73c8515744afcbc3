"""Windows has many spellings for one folder. These functions bring them together, on any system."""

import re

_EXTENDED = re.compile(r"[\\/]{2}[?.][\\/](?:(?=[a-z]:)|(?P<share>UNC[\\/]))", re.IGNORECASE)
# A share that is written `//server/share` is also a POSIX path, and so is left alone.
_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\[^\\/?.]")


def usual_spelling(cwd: str) -> str:
    r"""`c:/Plots/Garden/` and `\\?\C:\Plots\Garden` give `C:\Plots\Garden`. Other systems' paths do not change."""
    return _windows_folder(cwd) or cwd


def windows_workspace(cwd: str) -> str | None:
    """A text that is the same for every spelling of a Windows folder, in any case. None for any other path."""
    folder = _windows_folder(cwd)
    return folder and folder.lower()


def workspace_of(cwd: str) -> str:
    return windows_workspace(cwd) or cwd


def _windows_folder(cwd: str) -> str | None:
    if extended := _EXTENDED.match(cwd):
        cwd = ("\\\\" if extended["share"] else "") + cwd[extended.end() :]
    if not _WINDOWS.match(cwd):
        return None
    root = cwd[0].upper() + ":\\" if cwd[1] == ":" else "\\\\"
    return root + "\\".join(filter(None, cwd[2:].replace("/", "\\").split("\\")))
