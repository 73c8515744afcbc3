"""Putting a summary in the context in place of older turns. The history stays as it is."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import accumulate

from gateway.runners.clipping import clip_text, tokens_in
from gateway.runners.context import as_sent, read_tail
from gateway.runners.fitting import choose, is_summary, last_prompt_index, longest_message, room_for_system
from gateway.runners.model.errors import ServerError
from gateway.runners.model.size_errors import is_too_large
from gateway.runners.model.window import seems_cut
from gateway.runners.plain_text import as_text
from gateway.runners.reply import Reply
from gateway.runners.turn import RunningTurn, TurnFailure
from persistence.blobs import BlobStore
from persistence.errors import InvalidParams
from persistence.schema.events import ContextReplace
from persistence.schema.messages import Message, Text, new_id
from persistence.schema.shapes import Object
from persistence.schema.usage import chat_completions_usage, reply_meta
from projections.index import SessionIndex
from projections.token_estimate import tokens_in_text

Send = Callable[[str | None, list[Message], Reply, int], Awaitable[None]]

_MOST_CALLS = 3
_LONGEST_SUMMARY = 2000
_LONGEST_REPLY = 4096  # Reasoning counts too, and some models refuse a higher limit.

_REQUEST = """<conversation>
{lines}
</conversation>

Summarise that conversation in at most {words} words, in its own language, for an assistant who will go on with it. \
Keep goals, decisions, facts, names and open tasks, and what any earlier summary says. Write only the summary."""
_HEADING = "Summary of the earlier conversation:"
_PARTIAL_HEADING = "Summary of part of the earlier conversation. It was too long, so older messages were never read:"

logger = logging.getLogger(__name__)


def needs_summary(messages: list[Message], budget: int, *, is_whole: bool) -> bool:
    """Whether older messages would be left out. It is enough to clip one that is too long."""
    chosen = choose(messages, budget, is_whole=is_whole)
    older = enumerate(messages[: last_prompt_index(messages)])
    return not is_whole or any(at not in chosen and one.role != "system" and not is_summary(one) for at, one in older)


async def summarise(
    index: SessionIndex, blobs: BlobStore, turn: RunningTurn, budget: int, model: str, send: Send
) -> None:
    """If the model writes no summary, nothing is stored. Only a refusal of the request's size is raised."""
    tail = await read_tail(index, turn, budget, times=_MOST_CALLS)
    messages, summary_tokens = await as_sent(blobs, turn, tail.messages), min(budget // 6, _LONGEST_SUMMARY)
    system, cut = await asyncio.to_thread(_what_stays, messages, budget, summary_tokens)
    older = [message for at, message in enumerate(messages[:cut]) if at not in system]
    try:
        summary = await _summary_of(older, budget, summary_tokens, model, send, is_whole=tail.is_whole)
    except TurnFailure as failure:
        if isinstance(failure, ServerError) and is_too_large(failure):
            raise
        # The server's reason may quote the conversation, which has no place in a log.
        logger.warning("The model wrote no summary, so older turns are left out of this request")
        return
    if summary:
        context = [*(tail.messages[at] for at in sorted(system) if at < cut), summary, *tail.messages[cut:]]
        with suppress(InvalidParams):  # It may be too large for an event, with an old reply or with vast messages.
            await turn.replace_context(ContextReplace(context + tail.old_reply, "compaction"), tail.seq)


def _what_stays(messages: list[Message], budget: int, summary_tokens: int) -> tuple[set[int], int]:
    """The indexes of the system messages that stay in the context, and the index from which all messages do."""
    sizes = [min(tokens_in([message]), longest_message(budget)) for message in messages]
    system = _system_to_keep(messages, sizes, room_for_system(budget))
    taken = summary_tokens + min(tokens_in([messages[at] for at in system]), room_for_system(budget))
    return system, _first_to_keep(messages, sizes, budget - taken)


def _system_to_keep(messages: list[Message], sizes: list[int], room: int) -> set[int]:
    """Any others are summarised. If they stayed, they could fill the context for good."""
    indexes = [at for at, message in enumerate(messages) if message.role == "system"]
    return {at for at, total in zip(indexes, accumulate(sizes[at] for at in indexes), strict=True) if total <= room}


def _first_to_keep(messages: list[Message], sizes: list[int], room: int) -> int:
    """The newest whole turns stay. They take a third of the room at most, so that the next turns need no summary."""
    cut = last_prompt_index(messages)
    tokens = sum(sizes[cut:])
    for at in reversed(range(cut or 0)):
        if (tokens := tokens + sizes[at]) > room // 3:
            break
        if messages[at].is_prompt:
            cut = at
    return len(messages) - 1 if cut is None else cut


async def _summary_of(
    older: list[Message], budget: int, summary_tokens: int, model: str, send: Send, *, is_whole: bool
) -> Message | None:
    """Each request holds the summary so far and the next stretch of the conversation."""
    earlier = next((message for message in older if message.role != "system"), None)
    if earlier and is_summary(earlier):
        is_whole &= not (earlier.meta or {}).get("partial")
        summary, older = as_text(earlier.content), [message for message in older if message is not earlier]
    else:
        summary = ""
    longest = longest_message(budget)
    lines = [clip_text(f"{one.role}: {text}", longest) for one in older if (text := as_text(one.content))]
    stretches = _stretches(lines, budget - longest - tokens_in_text(_REQUEST))
    if not stretches:
        return None
    is_whole &= sum(map(len, stretches)) == len(lines)
    usage: Counter[str] = Counter()
    for stretch in stretches:
        so_far = [clip_text(f"earlier summary: {summary}", longest)] if summary else []
        request, reply = _REQUEST.format(lines="\n\n".join(so_far + stretch), words=summary_tokens // 2), Reply()
        await send(None, [Message(new_id(), "user", [Text(request)])], reply, min(budget // 3, _LONGEST_REPLY))
        if not (summary := as_text(reply.blocks()).strip()):
            raise TurnFailure("The summary is empty")
        usage.update(counted := chat_completions_usage(reply.usage or {}) or {})
        is_whole &= not seems_cut(tokens_in_text(request), counted.get("inputTokens", 0))
    text = f"{_HEADING if is_whole else _PARTIAL_HEADING}\n\n{clip_text(summary, summary_tokens)}"
    meta: Object = reply_meta(model, dict(usage)) | ({} if is_whole else {"partial": True})
    return Message(new_id(), "user", [Text(text)], source={"kind": "compaction"}, meta=meta)


def _stretches(lines: list[str], room: int) -> list[list[str]]:
    """The newest lines, in as many runs as there may be requests."""
    stretches: list[list[str]] = []
    left = 0
    for line in reversed(lines):
        if (size := tokens_in_text(line) + 1) > left:
            if len(stretches) == _MOST_CALLS:
                break
            stretches.append([])
            left = room
        stretches[-1].append(line)
        left -= size
    return [stretch[::-1] for stretch in reversed(stretches)]
