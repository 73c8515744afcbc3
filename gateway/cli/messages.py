"""Prints a session's messages for a person to read."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import msgspec

from gateway.cli.highlights import find_ranges, highlighted
from gateway.cli.output import echo, local_time, one_line
from gateway.cli.terminal import plain_json
from gateway.formats.gaps import describe_gap
from persistence.schema.gaps import Gap
from projections.search.parts import decoded_arguments

_ROLE_STYLES = {"user": "bold green", "assistant": "bold blue"}
_HIT_STYLE = "bold magenta"


def print_gap(gap: Any) -> None:
    if gap:
        echo("\n", (describe_gap(msgspec.convert(gap, Gap)), "bold red"))


def print_message(message: Any, running: Collection[str]) -> None:
    echo("\n", *_heading(message))
    for text, style in _paragraphs(message["content"], running):
        # The text is indented, so that no stored line can be mistaken for a heading.
        echo(("  " + _tidied(text).replace("\n", "\n  "), style))


def print_hit(message: Any, running: Collection[str], query: str) -> None:
    """A message with `>` before each line that holds the query, or before all of them if none does."""
    echo("\n", *_heading(message), ("  <- hit", _HIT_STYLE))
    paragraphs = _paragraphs([_with_readable_arguments(block) for block in message["content"]], running)
    lines = [(line, style) for text, style in paragraphs for line in _tidied(text).split("\n")]
    ranges = find_ranges([line for line, _ in lines], query)
    marks_all = not any(ranges)
    for (line, style), found in zip(lines, ranges, strict=True):
        echo(("> " if found or marks_all else "  ", _HIT_STYLE), *highlighted(line, found, style))


def print_approval(approval: Any) -> None:
    echo("\n", ("waiting for permission", "bold yellow"), (one_line(f"  approvalId {approval['id']}"), "dim"))
    echo("  " + _tidied(approval["title"]).replace("\n", "\n  "))
    for option in approval["options"]:
        echo((one_line(f"  optionId {option['id']}: {option['name']}"), "dim"))


def block_text(block: Any) -> str:
    """A block as whole lines, with no styles."""
    return "".join(f"{text}\n" for text, _ in _paragraphs([_with_readable_arguments(block)]))


def injected_kind(message: Any) -> str | None:
    """The kind of its source, if it has the user's role but is not the user's words."""
    kind = message.get("source", {}).get("kind")
    return kind if message["role"] == "user" and kind != "user" else None


def heading_facts(message: Any, show_kind: Callable[[str], str] = str) -> list[str]:
    """What follows the role in a message's heading."""
    kind = injected_kind(message)
    facts = (
        local_time(message["time"]) if "time" in message else None,
        kind and show_kind(kind),
        show_kind(agent) if isinstance(agent := message.get("source", {}).get("agent"), str) else None,
        "interrupted" if message.get("interrupted") else None,
    )
    return list(filter(None, facts))


def _heading(message: Any) -> list[tuple[str, str]]:
    role = (message["role"], _ROLE_STYLES.get(message["role"], "bold yellow"))
    return [role, (one_line("".join(f"  {fact}" for fact in heading_facts(message))), "dim")]


def _tidied(text: str) -> str:
    return text.replace("\r\n", "\n").rstrip("\n")


def _with_readable_arguments(block: Any) -> Any:
    """Search matches the decoded text of a call's arguments, so a hit shows that, and not JSON's escapes."""
    return block | {"arguments": decoded_arguments(block["arguments"])} if block["type"] == "tool-call" else block


def _paragraphs(blocks: list[Any], running: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    for block in blocks:
        match block["type"]:
            case "text":
                yield block["text"], ""
            case "reasoning":
                yield f"[reasoning] {block['text']}", "dim italic"
            case "tool-call":
                yield f"[call {block['name']}] {block['arguments']}", "yellow"
                if isinstance(subagent := block.get("meta", {}).get("subagentSessionId"), str):
                    yield one_line(f"[subagent] {subagent}"), "cyan"
                if block["id"] in running:
                    yield "[running]", "bold yellow"
            case "tool-result":
                if block.get("isError"):
                    yield f"[error {block['code']}]" if "code" in block else "[error]", "red"
                yield from _paragraphs(block["content"])
            case "image":
                yield f"[image] {_without_bytes(block['url'])}", "dim"
            case "file":
                facts = filter(None, (block.get("name"), block["mediaType"], _without_bytes(block["url"])))
                yield one_line(f"[file] {'  '.join(facts)}"), "dim"
            case _:
                yield f"[{block['type']}] {plain_json(block.get('value'))}", "dim"


def _without_bytes(url: str) -> str:
    return url.partition(",")[0] if url.startswith("data:") else url
