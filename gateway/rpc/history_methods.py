"""Methods that read, edit and search histories."""

from collections.abc import Awaitable
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, field

from gateway.access import CHAT, READ, WRITE
from gateway.rpc.table import Call, Guarded, Limit, OfSession, Reading, Seq, method, with_filters
from gateway.sessions import branching, writes
from gateway.sessions.annotations import annotate
from gateway.sessions.newest_turns import Omitted
from gateway.sessions.reads import PagesInTurns, spool_context, spool_newest_turns
from gateway.sessions.writes import Appended, Written
from persistence.errors import TurnOpen
from persistence.schema.events import Annotate, HistoryReplace, MessageIds, Retract, Upsert
from persistence.schema.messages import NewMessage
from persistence.schema.shapes import MAX_INT, Id, Natural, Object, Shape, Time, build
from projections.branches import Branches, list_branches
from projections.context import Native, OpenAI
from projections.filters import SEARCH_FILTERS, filters_in
from projections.history import Page, Versions
from projections.prompts import Prompts, list_prompts
from projections.search.hits import Hits
from projections.search.parts import Part
from projections.search.patterns import Mode, pattern_for
from projections.search.query import Order, Query

Reach = Annotated[int, Meta(ge=0, le=1000)]


class Context(Shape):
    seq: int
    messages: list[Any]  # of Message, or of objects in the format asked for
    tokens: int | UnsetType = UNSET
    omitted: Omitted | UnsetType | None = UNSET


class PageParams(Reading):
    limit: Limit = 50
    cursor: str | None = None
    as_of_seq: Seq | None = None
    oldest: bool = False
    marks: bool = False


class WindowParams(Reading):
    message_id: Id
    before: Reach = 25
    after: Reach = 25
    as_of_seq: Seq | None = None
    marks: bool = False


class ContextParams(Reading):
    format: Literal["native", "openai"] = "native"
    max_tokens: Annotated[int, Meta(ge=1, le=MAX_INT)] | None = None


class VersionsParams(Reading):
    message_id: Id
    cursor: str | None = None


class BranchesParams(OfSession):
    limit: Limit = 50
    cursor: str | None = None


class PromptsParams(OfSession):
    limit: Limit = 50
    cursor: str | None = None
    as_of_seq: Seq | None = None
    oldest: bool = False


class RestoreParams(Guarded):
    as_of_seq: Seq


class MessagesParams(Guarded):
    messages: list[NewMessage]


class ReplaceParams(MessagesParams):
    reason: str | UnsetType = UNSET
    source_sequences: list[Natural] | UnsetType = UNSET


class UpsertParams(Guarded):
    message: NewMessage
    reason: str | UnsetType = UNSET


class RetractParams(Guarded):
    message_ids: MessageIds
    reason: str | UnsetType = UNSET


class AnnotateParams(Guarded):
    message_id: Id
    annotations: Object


class _SearchParams(Shape):
    query: Annotated[str, Meta(max_length=10_000)]
    session_id: Id | None = None
    limit: Limit = 20
    cursor: str | None = None
    match: Mode = "words"
    parts: Annotated[list[Part], Meta(min_length=1)] | None = field(name="in", default=None)
    order: Order = "newest"
    group: bool = False
    after: Time | None = None
    before: Time | None = None


SearchParams: Any = with_filters(_SearchParams, SEARCH_FILTERS)


@method("history.page", needs=READ, read_only=True)
async def page(call: Call, params: PageParams) -> Page:
    """The newest page, the `oldest`, or the cursor's. `asOfSeq` shows the history as it was; a cursor keeps its own."""
    log = await call.find(params.session_id)
    history = call.history(log, params.attachments, marks=params.marks)
    return await history.page(log, params.limit, params.cursor, params.as_of_seq, oldest=params.oldest)


@method("history.window", needs=READ, read_only=True)
async def window(call: Call, params: WindowParams) -> Page:
    """The page centred on one message, with up to `before` older messages and `after` newer ones."""
    log = await call.find(params.session_id)
    history = call.history(log, params.attachments, marks=params.marks)
    return await history.window(log, params.message_id, params.before, params.after, params.as_of_seq)


@method("history.context", needs=READ, read_only=True)
async def context(call: Call, params: ContextParams) -> Context:
    """The flat list to send a model, with one result for every tool call. `openai` is Chat Completions' format.

    `maxTokens` keeps the system messages and the newest whole turns that fit. It adds `tokens` and `omitted`.
    """
    log, format = await call.find(params.session_id), OpenAI if params.format == "openai" else Native
    attachments = call.attachments(log, params.attachments)
    index, budget = call.gateway.index, call.gateway.budget
    if params.max_tokens is None:
        seq, messages = await spool_context(index, budget, attachments, format)
        return Context(seq, call.splice(messages))
    seq, messages, turns = await spool_newest_turns(index, budget, attachments, format, params.max_tokens)
    return Context(seq, call.splice(messages), turns.tokens, turns.omitted)


@method("history.versions", needs=READ, read_only=True)
async def versions(call: Call, params: VersionsParams) -> Versions:
    """Every version that a message has had, oldest first."""
    log = await call.find(params.session_id)
    return await call.history(log, params.attachments).versions(log, params.message_id, params.cursor)


@method("history.branches", needs=READ, read_only=True)
async def branches(call: Call, params: BranchesParams) -> Branches:
    """What edits, retries, removals and rewinds took out of the history, latest first. Each `seq` is an `asOfSeq`."""
    log, index = await call.find(params.session_id), call.gateway.index
    await index.complete_branches(log)
    return await list_branches(PagesInTurns(index, call.gateway.budget), log, params.limit, params.cursor)


@method("history.prompts", needs=READ, read_only=True)
async def prompts(call: Call, params: PromptsParams) -> Prompts:
    """The start of each prompt in the history, latest first or `oldest` first. A cursor keeps its order and its seq."""
    log, index = await call.find(params.session_id), PagesInTurns(call.gateway.index, call.gateway.budget)
    return await list_prompts(index, log, params.limit, params.cursor, params.as_of_seq, oldest=params.oldest)


@method("session.search", needs=READ, read_only=True)
async def search(call: Call, params: SearchParams) -> Hits:
    """Find messages and titles: by default, text that has every word and "quoted phrase", last written first."""
    query = Query(
        pattern_for(params.query, params.match),
        call.caller.scope,
        within=None if params.session_id is None else await call.find(params.session_id),
        filters=filters_in(params, SEARCH_FILTERS),
        named_parts=params.parts and set(params.parts),
        after=params.after,
        before=params.before,
        order=params.order,
        group=params.group,
        limit=params.limit,
        cursor=params.cursor,
    )
    return await call.gateway.index.search(query)


@method("history.append", needs=WRITE, queued=True, errors=[TurnOpen])
def append(call: Call, params: MessagesParams) -> Awaitable[Appended]:
    """Add whole messages to an idle session, as finished turns. One starts at the first message and at each prompt."""
    messages = [message.complete() for message in params.messages]
    return call.write(params, partial(writes.append_messages, messages), [message.id for message in messages])


@method("history.replace", needs=WRITE, queued=True, errors=[TurnOpen])
def replace(call: Call, params: ReplaceParams) -> Awaitable[Written]:
    """Make these messages the whole history of an idle session."""
    messages = [message.complete() for message in params.messages]
    data = build(HistoryReplace, messages, params.reason, params.source_sequences)
    return call.write(params, partial(writes.edit, data))


@method("history.upsert", needs=WRITE, queued=True, errors=[TurnOpen])
def upsert(call: Call, params: UpsertParams) -> Awaitable[Written]:
    """Write one message of an idle session: in place if its id is in the history, else at the end."""
    return call.write(params, partial(writes.edit, Upsert(params.message.complete(), params.reason)))


@method("history.retract", needs=WRITE, queued=True, errors=[TurnOpen])
def retract(call: Call, params: RetractParams) -> Awaitable[Written]:
    """Take messages out of an idle session's history. An unknown id is ignored."""
    return call.write(params, partial(writes.edit, build(Retract, params.message_ids, params.reason)))


@method("history.annotate", needs=CHAT, queued=True)
def annotate_message(call: Call, params: AnnotateParams) -> Awaitable[Written]:
    """Merge these keys into the annotations of a message or a draft, also during a turn. A null removes its key."""
    change = Annotate(params.message_id, params.annotations)
    return call.post(params.session_id, partial(annotate, change, call.op(params), params.base_seq))


@method("history.restore", needs=WRITE, queued=True, errors=[TurnOpen])
def restore(call: Call, params: RestoreParams) -> Awaitable[Written]:
    """Make the history of an idle session what it was at `asOfSeq`. What that takes out becomes a branch."""
    return call.write_planned(params, partial(branching.restore, params.as_of_seq))
