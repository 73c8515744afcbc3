"""The table of methods and routes, and what a handler is written with: common parameters, and its `Call`."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Protocol, TypeVar

import msgspec
from msgspec import Meta

from gateway.access import ANYONE, CHAT, OPERATOR, READ, WRITE, Access
from gateway.caller import Caller
from gateway.core import Gateway
from gateway.sessions.actor import Request
from gateway.sessions.attachments import Attachments, Form
from gateway.sessions.commit import Commit
from gateway.sessions.plans import Planner, commit_plan
from gateway.sessions.reads import PagesInTurns, PagesWithAttachments
from gateway.sessions.subscriptions import Feed
from gateway.sessions.writes import CLAIM_PREFIX, Op, Write
from persistence.errors import NotFound, SessionError
from persistence.names import is_hashed, name_of
from persistence.schema.shapes import MAX_INT, Id, Object, Shape
from persistence.spool import SpooledList
from persistence.store import Log
from projections.filters import Filter
from projections.history import History

Limit = Annotated[int, Meta(ge=1, le=1000)]
Seq = Annotated[int, Meta(ge=-1, le=MAX_INT - 1)]

SPLICE = b"\0"  # No JSON text holds this byte.


class NoParams(Shape):
    pass


class OfSession(Shape):
    session_id: Id


class Reading(OfSession, kw_only=True):
    """A read that can give a link in place of each large `data:` URL."""

    attachments: Form = "inline"


class Guarded(OfSession, kw_only=True):
    """A write that can be retried safely, and made to depend on what its caller has seen."""

    op_id: Id | None = None
    base_seq: Seq | None = None


def with_filters(params: type[Shape], filters: Sequence[Filter]) -> Any:
    """These parameters, and one more for each filter."""
    fields = [(one.name, one.type | None if one.default is None else one.type, one.default) for one in filters]
    return msgspec.defstruct(params.__name__.lstrip("_"), fields, bases=(params,))


class Subscriptions(Protocol):
    """A connection that can be sent notifications."""

    def start(self, key: str, feed: Feed, stop: Callable[[], object] | None = None) -> None:
        """Run a feed in place of any other with that key, once the present request has been answered."""

    def stop(self, key: str) -> None: ...


@dataclass(slots=True)
class Call:
    gateway: Gateway
    method: str
    sent: Object  # the parameters as they came
    subscriptions: Subscriptions | None
    caller: Caller
    spliced: SpooledList | None = None

    def splice(self, items: SpooledList) -> Any:
        """What to put in the result in place of a list that may be too large for memory."""
        self.spliced = items
        return msgspec.Raw(SPLICE)

    def post(self, session_id: str, request: Request) -> asyncio.Future[Any]:
        return self.gateway.actors.post(session_id, request, self.caller.scope)

    async def find(self, session_id: str) -> Log:
        """The caller's session, for reading. This starts no actor."""
        log = await self.gateway.store.find(name_of(session_id, self.caller.scope))
        listing = await self.gateway.index.listing(log.name) if log and is_hashed(session_id) else None
        if log is None or (listing and listing.is_alias(session_id)):
            raise NotFound(f"no session {session_id!r}")
        return log

    def attachments(self, log: Log, form: Form) -> Attachments:
        return Attachments(self.gateway.store.blobs, log, form)

    def history(self, log: Log, form: Form, *, marks: bool = False) -> History:
        pages = PagesWithAttachments(self.gateway.index, self.attachments(log, form))
        return History(PagesInTurns(pages, self.gateway.budget), marks=marks)

    def write(self, params: Guarded, decide: Callable[[Commit], Any], ids: list[str] | None = None) -> Awaitable[Any]:
        return self.post(params.session_id, Write(decide, ids or (), self.op(params), params.base_seq))

    def write_planned(self, params: Guarded, planner: Planner) -> Awaitable[Any]:
        """A write that has to read the history first."""
        operation = partial(commit_plan, planner, self.op(params), params.base_seq, self.gateway.budget)
        return self.post(params.session_id, operation)

    def op(self, params: Guarded) -> Op | None:
        if params.op_id is None:
            return None
        if params.op_id.startswith(CLAIM_PREFIX):
            self.caller.require(WRITE, f"an opId that begins with {CLAIM_PREFIX!r}")
        request = msgspec.json.encode([self.method, self.sent], order="sorted")
        return Op(params.op_id, hashlib.blake2b(request, digest_size=12).hexdigest())


Handler = Callable[[Call, Any], Awaitable[Any]]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Method:
    handler: Handler
    params: type[Shape]
    needs: Access
    queued: bool
    read_only: bool
    finishes_later: bool
    errors: Sequence[type[SessionError]]


METHODS: dict[str, Method] = {}

# What each HTTP route needs. A call that comes through /rpc also needs what its method does.
ROUTES = {
    "POST /rpc": READ,
    "GET /rpc": READ,
    "GET /export": READ,
    "POST /import": WRITE,
    "POST /blobs": CHAT,
    "GET /blobs/{name}": READ,
    "GET /owners/export": OPERATOR,
    "GET /metrics": OPERATOR,
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /": ANYONE,
    "GET /static/{name}": ANYONE,
    "GET /client/{name}": ANYONE,
}


def method(
    name: str,
    *,
    needs: Access,
    queued: bool = False,
    read_only: bool = False,
    finishes_later: bool = False,
    errors: Sequence[type[SessionError]] = (),
) -> Callable[[H], H]:
    """Add a method. Its handler's annotations are its schema, and its docstring is its description.

    `needs` is the least access that may call it.
    `errors` lists the refusals that are particular to this method, beyond those that its parameters imply.
    `read_only` tells the generated clients that they may send the call again when its reply is lost.

    A `queued` handler is not a coroutine: it posts to the session's actor before it returns. That is what keeps
    pipelined writes in the order sent. One that `finishes_later` returns a coroutine, which gathers a large result
    and is awaited only when the client is ready for it.
    """

    def add(handler: H) -> H:
        params = handler.__annotations__["params"]
        METHODS[name] = Method(handler, params, needs, queued, read_only, finishes_later, errors)
        return handler

    return add
