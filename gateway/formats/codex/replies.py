"""Holds the messages of one model call until later lines have said what there is to say about them.

Those lines give the call's usage, name the subagents that it started, or show that it only wrote a summary.
"""

import re

from gateway.formats.codex.items import Said, text_of
from gateway.formats.json_lines import Json, mapping
from persistence.schema.usage import token_usage

_LONGEST_CALL = 32  # in messages. With no usage and no results, nothing else tells where a call ends.
_AGENT_ID = re.compile(r'\{\s*"agent_id"\s*:\s*"([^"\\]{1,200})"')


def usage_of(figures: object) -> Json | None:
    """Codex counts cached tokens in the input, and reasoning in the output."""
    count = mapping(figures).get
    return token_usage(
        count("input_tokens"),
        count("output_tokens"),
        cache_read=count("cached_input_tokens"),
        cache_write=count("cache_write_input_tokens"),
        reasoning=count("reasoning_output_tokens"),
    )


def _sum(usage: Json, other: Json | None) -> Json:
    return {name: count + (other or {}).get(name, 0) for name, count in usage.items()}


class Reply:
    def __init__(self, spare_usage: Json | None) -> None:
        self.held: list[Said] = []
        # Usage that came with no reply to take it. Older releases write it before the call's items.
        self.spare_usage = spare_usage
        self.over = True  # Whether the model's next message comes from another call.
        self._last: Json | None = None  # The model's last message, until it has been given the usage.

    def add(self, said: Said) -> None:
        self.held.append(said)
        message = said.message
        if message["role"] == "assistant":
            self._last, self.over = message, len(self.held) >= _LONGEST_CALL
        elif message["role"] == "tool":
            self.over = True
            result = message["content"][0]
            # In older releases, only this result names the subagent.
            if result["content"] and (found := _AGENT_ID.match(result["content"][0].get("text", ""))):
                self.link(result["callId"], found[1], only="spawn_agent")

    def count(self, usage: Json | None) -> None:
        if not usage:
            return
        if self._last:
            if self.spare_usage:  # That was this call's, so the new one is the next call's.
                usage, self.spare_usage = self.spare_usage, usage
            self._give(usage)
            self.over = True
        else:
            self.spare_usage = _sum(usage, self.spare_usage)

    def link(self, call_id: object, subagent_id: str, only: str | None = None) -> None:
        for said in self.held:
            block = said.message["content"][0]
            if block["type"] == "tool-call" and block["id"] == call_id and only in (None, block["name"]):
                block.setdefault("meta", {})["subagentSessionId"] = subagent_id

    def release(self) -> list[Said]:
        if self._last and self.spare_usage:
            self._give(self.spare_usage)
            self.spare_usage = None
        held, self.held, self._last, self.over = self.held, [], None, True
        return held

    def end_turn(self) -> None:
        """Give the last reply the usage of any call that left no message, so that the turn's total is right."""
        replies = [said.message for said in self.held if said.message["role"] == "assistant"]
        if replies and self.spare_usage:
            meta = replies[-1].setdefault("meta", {})
            meta["usage"] = _sum(self.spare_usage, meta.get("usage"))
        self.spare_usage = None

    def take_summary(self, summary: str) -> Json | None:
        """Drop the reply if it is this summary, which most releases do not mark. Returns the summary's usage."""
        last = self.held[-1].message if self.held else None
        if last and last["role"] == "assistant" and (text := text_of(last)) and f"\n{summary}".endswith(f"\n{text}"):
            return mapping(self.release()[-1].message.get("meta")).get("usage")
        if self._last:
            return None
        usage, self.spare_usage = self.spare_usage, None
        return usage

    def _give(self, usage: Json) -> None:
        if self._last:
            self._last.setdefault("meta", {})["usage"] = usage
            self._last = None
