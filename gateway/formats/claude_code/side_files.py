"""What Claude Code keeps in a session's folder, beside its transcript.

<session>.jsonl
<session>/custom-title.json
<session>/tool-results/<name>                  Output that was too large for the model
<session>/subagents/agent-<id>.jsonl
<session>/subagents/agent-<id>.meta.json       Which call, and which agent, started the subagent
"""

import re
from functools import cached_property

from gateway.formats.json_file import object_beside
from gateway.formats.json_lines import Json, string
from gateway.formats.saved_output import saved_output
from gateway.formats.source_file import SourceFile

# The path is that of the machine which wrote the line, so only the names of the session and the file are used.
_SAVED_OUTPUT = re.compile(
    r"(?:<persisted-output>|exceeds maximum allowed tokens)[^/\\]*saved to[^\n]*?"
    r"[/\\](?P<session>[\w-]+)[/\\]tool-results[/\\](?P<name>[\w-]+(?:\.[\w-]+)*)"
)
_NOTICE_LENGTH = 1500
_PREVIEW_END = "</persisted-output>"


class SideFiles:
    def __init__(self, file: SourceFile) -> None:
        self._file = file
        self._path = file.path.absolute()
        self._name = self._path.name.partition(".jsonl")[0]
        self.owner = next((each.parent for each in self._path.parents[:3] if each.name == "subagents"), None)
        self._folder = self.owner or self._path.parent / self._name

    def title(self) -> str | None:
        return string(object_beside(self._file, self._folder / "custom-title.json").get("customTitle"))

    def parent_agent(self) -> str | None:
        """The subagent that started this one."""
        return string(object_beside(self._file, self._path.with_name(f"{self._name}.meta.json")).get("parentAgentId"))

    @cached_property
    def agents(self) -> dict[str | None, str]:
        """The id of the subagent that each call started."""
        folder = self._file.beside(self._folder / "subagents").path  # A folder changes when it gains a file.
        return {
            string(object_beside(self._file, path).get("toolUseId")): path.name.removeprefix("agent-").removesuffix(
                ".meta.json"
            )
            for path in sorted(folder.glob("agent-*.meta.json"))
        }

    def restore_output(self, content: list[Json], line: int, session: str | None) -> None:
        """Put output that was saved to a file back in its text block. A fork finds it in the folder of `session`."""
        for block in content:
            text = block.get("text", "")
            if text.find("tool-results", 0, _NOTICE_LENGTH) < 0:
                continue
            if not (saved := _SAVED_OUTPUT.search(text, 0, _NOTICE_LENGTH)) or "\n" in text[: saved.start()]:
                continue
            folder = self._folder.with_name(saved["session"]) if session == saved["session"] else self._folder
            if (whole := saved_output(self._file, line, folder / "tool-results", saved["name"])) is None:
                continue
            _, previewed, after = text.rpartition(_PREVIEW_END)
            block["text"] = text[: saved.start()] + whole + after if previewed else f"{text}\n\n{whole}"
