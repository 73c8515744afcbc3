"""The ids of the messages read so far, for rollbacks, reverts and compactions."""

from bisect import bisect_left
from collections import deque

from gateway.formats.codex.items import is_prompt, starts_turn, text_of
from gateway.formats.errors import CannotResume
from gateway.formats.json_lines import Json

_KEPT_PROMPT_LENGTH = 80_000  # About the 20,000 tokens of prompts that Codex keeps beside a summary.


class History:
    """Unless it is `whole`, it began at a bookmark, and raises CannotResume when asked about what came before."""

    def __init__(self, *, whole: bool) -> None:
        self._whole = whole
        self._taken: set[str] = set()
        self._ids: list[str] = []  # These three leave out what was withdrawn.
        self._ordinals: list[int] = []
        self._turns: list[tuple[int, int]] = []  # The place of each turn's first message, and a hash of its text.
        self._prompts: deque[Json] = deque()
        self._prompt_length = 0

    def add(self, message: Json, spare_id: str, ordinal: int) -> None:
        """Record a message, and give it another id if its own is taken."""
        while message["id"] in self._taken:
            message["id"], spare_id = spare_id, spare_id + "~"
        if message["role"] == "user" and starts_turn(message):
            self._turns.append((len(self._ids), hash(text := text_of(message))))
            if text and is_prompt(message):
                self._keep_prompt(message, len(text))
        self._taken.add(message["id"])
        self._ids.append(message["id"])
        self._ordinals.append(ordinal)

    def roll_back(self, turns: int) -> list[str]:
        """Withdraw the last turns, and return their ids."""
        if turns > len(self._turns) and not self._whole:
            raise CannotResume
        return self._withdraw(self._turns[-turns:][0][0]) if turns > 0 and self._turns else []

    def revert(self, ordinal: int) -> list[str]:
        """Withdraw the messages from this ordinal on, and return their ids."""
        return self._withdraw(bisect_left(self._ordinals, ordinal))

    def link(self, kept: list[Json]) -> None:
        """Give the prompts that a compaction keeps their ids in the history, so that one removal takes both copies."""
        before = len(self._turns)
        for message in reversed(kept):
            # Only the text counts, because a compaction drops images and joins the parts.
            wanted = hash(text_of(message))
            found = next((turn for turn in reversed(range(before)) if self._turns[turn][1] == wanted), None)
            if found is not None:
                before, message["id"] = found, self._ids[self._turns[found][0]]
            elif self._whole:
                message.setdefault("source", {"kind": "compaction"})
            else:
                raise CannotResume

    def latest_prompts(self) -> list[Json]:
        if not self._whole:
            raise CannotResume
        return list(self._prompts)

    def _keep_prompt(self, message: Json, length: int) -> None:
        self._prompts.append(message | {"content": [block for block in message["content"] if block["type"] == "text"]})
        self._prompt_length += length
        while self._prompt_length > _KEPT_PROMPT_LENGTH and len(self._prompts) > 1:
            self._prompt_length -= len(text_of(self._prompts.popleft()))

    def _withdraw(self, start: int) -> list[str]:
        ids = self._ids[start:]
        del self._ids[start:], self._ordinals[start:], self._turns[bisect_left(self._turns, (start,)) :]
        gone = set(ids)
        while self._prompts and self._prompts[-1]["id"] in gone:
            self._prompt_length -= len(text_of(self._prompts.pop()))
        return ids
