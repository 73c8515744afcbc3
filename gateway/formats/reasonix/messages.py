"""What Reasonix adds to a message in the style of OpenAI's, which both of its stores hold."""

import re

from gateway.formats.json_lines import Json, string
from gateway.formats.messages import said, text_blocks
from gateway.formats.values import milliseconds
from persistence.schema.usage import reply_meta

SUMMARY = "<compaction-summary>"
_TAGS = (
    "active-goal|autoresearch-runtime|available-skills|background-jobs|capability-route|completion-contract|"
    "context-budget|delivery-runtime|execution-policy|hook-context|interrupted-turn-recovery|memory-recall|"
    "memory-update|project-instructions|reasoning-language|response-language|session-context|subagent-context|"
    "workspace|workspace-context"
)
# An unclosed tag takes the rest of the text, so that many of them do not each search to its end.
_ADDED = re.compile(rf"^<({_TAGS})(?: [^>\n]*)?>.*?(?:(</\1>)|\Z)", re.DOTALL | re.MULTILINE)
_TASK = re.compile(r"## Task\n(.*)\nDo not copy or reconstruct [^\n]*", re.DOTALL)
_REFERENCE = re.compile(r"Subagent reference[^:\n]*: (sa_\w+)")
_FAILED = ("failed", "cancelled", "not_started", "unknown")


def as_seen(message: Json, model: str | None, time: int | None, *, in_subagent: bool = False) -> list[Json]:
    """Takes what `message_of` gives, which has Reasonix's own fields in `meta`."""
    fields, id, role, content = message.get("meta", {}), message["id"], message["role"], message["content"]
    time = milliseconds(fields.get("createdAt")) or time
    urls = fields["images"] if isinstance(fields.get("images"), list) else ()
    images = [{"type": "image", "url": url} for url in urls if string(url)]
    whole = string(fields.get("raw_content"))  # What was typed or printed, before it was padded or cut for the model.
    if role == "system":
        return []
    if role == "user":
        # In a subagent that field can hold the prompt of its parent.
        return _prompt(id, content, images, None if in_subagent else whole, fields.get("origin"), time)
    if role == "tool" and not fields.get("local_only"):
        result = next(block for block in content if block["type"] == "tool-result")
        result["content"] = (text_blocks(whole) or result["content"]) + images
        failed = fields.get("tool_run_state") in _FAILED or _text(result["content"]).startswith("error: ")
        return [said(id, role, [result | {"isError": True} if failed else result], time)]
    reply = said(id, "assistant", content, time) | {"meta": reply_meta(model and model.split("/", 1)[-1], None)}
    if role == "tool":  # What a cancelled reply had got to is kept as a result that the model is never shown.
        reply |= {"content": [each for block in content for each in block.get("content", [block])], "interrupted": True}
    return [reply] if reply["content"] else []


def subagent_in(result: Json) -> str | None:
    found = _REFERENCE.match(_text(result["content"]))
    return found[1] if found else None


def _prompt(
    id: str, content: list[Json], images: list[Json], typed: str | None, origin: object, time: int | None
) -> list[Json]:
    text, others = _text(content), [block for block in content if block["type"] != "text"] + images
    if not typed:
        typed = _ADDED.sub(lambda block: "" if block[2] else block[0], text).strip()
        typed = task[1] if (task := _TASK.fullmatch(typed)) else typed
    if text.startswith(SUMMARY) or origin == "host" or not (typed or others):
        source = "compaction" if text.startswith(SUMMARY) else "context"
        return [said(id, "user", content + images, time, source)] if content else []
    before, _, after = text.rpartition(typed) if typed else (text, "", "")
    prompt = said(id, "user", text_blocks(typed) + others, time)
    if added := (before + after).strip():
        return [prompt, said(f"{id}~context", "user", text_blocks(added), time, "context")]
    return [prompt]


def _text(blocks: list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")
