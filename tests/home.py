"""A scratch home folder, so that no test reads the transcripts of whoever runs it."""

from gateway.formats.tools import TOOLS


def move_home(monkeypatch, home):
    moving = [name for tool in TOOLS.values() for name in (tool.home_variable, tool.fallback_variable) if name]
    for name in ("XDG_CACHE_HOME", *moving):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(home))
    return home
