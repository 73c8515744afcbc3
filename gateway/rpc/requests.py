"""From the bytes of a request to calls whose shape and limits have been checked."""

import asyncio
import codecs
import time
from typing import Any

import msgspec

from gateway.rpc.errors import InvalidRequest, ParseError
from gateway.rpc.table import METHODS
from persistence.errors import InvalidParams, MethodNotFound, SessionError
from persistence.schema.limits import (
    MAX_BATCH,
    MAX_ITEMS,
    MAX_NESTING,
    MAX_WEIGHT,
    check_values,
    check_values_in_steps,
    weigh_in_steps,
    weigh_roughly,
)
from persistence.schema.shapes import Object, parse

NOTIFICATION = object()  # The id of a call that has none.

_MEMBERS = frozenset(("jsonrpc", "id", "method", "params"))
_BYTES_PER_WEIGHT = 8  # A byte is copied about four times on its way to the log, and a unit of weight takes about 32.
_STEP_SECONDS = 0.005
_LONGEST_REST_SECONDS = 0.25


class Checked(msgspec.Struct):
    """One call. If it is refused, the fields that were not reached are left empty."""

    id: Any
    method: str | None = None
    sent: Object | None = None
    params: Any = None
    error: Exception | None = None


CheckedRequest = Checked | list[Checked]


class Pace:
    """Lets the event loop run between the steps of a long job."""

    def __init__(self) -> None:
        self._began = time.monotonic()

    async def step(self) -> None:
        """Another's call needs many turns of the loop. So after a long step, one turn is not enough of a rest."""
        if (took := time.monotonic() - self._began) > _STEP_SECONDS:
            await asyncio.sleep(min(took, _LONGEST_REST_SECONDS) if took > 4 * _STEP_SECONDS else 0)
            self._began = time.monotonic()


def cost_of_small(body: bytes) -> int:
    return len(body) + _BYTES_PER_WEIGHT * weigh_roughly(body)


async def cost_of_large(body: bytes) -> int:
    """The size of the plain text that would take as much memory. A request that would take too much is refused."""
    pace, weight = Pace(), 0
    for more in weigh_in_steps(body):
        if (weight := weight + more) > MAX_WEIGHT:
            raise InvalidRequest("the request holds too many values to decode; split it, or send the data as a string")
        await pace.step()
    return len(body) + _BYTES_PER_WEIGHT * weight


def check_small(body: bytes) -> CheckedRequest:
    try:
        request = decode(body)
    except SessionError as error:
        return Checked(None, error=error)
    return [check_call(call, body) for call in request] if isinstance(request, list) else check_call(request, body)


async def check_large(request: Any, pace: Pace, text: bytes | None) -> CheckedRequest:
    """This takes a decoded request, so that the caller can drop its text first.

    A request that does come with its `text` has its values checked in one step, which is much faster.
    """
    calls, items = [], 0
    for call in request if isinstance(request, list) else [request]:
        if (checked := _check_envelope(call)).error is None:
            try:
                if text:
                    check_values(call, text)
                else:
                    for _ in check_values_in_steps(call):
                        await pace.step()
                items += sum(len(value) for value in (checked.sent or {}).values() if isinstance(value, list))
                if items > MAX_ITEMS:
                    raise InvalidParams(f"a request holds at most {MAX_ITEMS:,} messages, events or ids; split it")
                _parse_params(checked)
            except Exception as error:
                checked.error = error
        calls.append(checked)
        await pace.step()
    return calls if isinstance(request, list) else calls[0]


def decode(body: bytes) -> Any:
    try:
        request = msgspec.json.decode(memoryview(body)[3:] if body.startswith(codecs.BOM_UTF8) else body)
    except RecursionError:
        raise ParseError(f"nesting is deeper than {MAX_NESTING} levels") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise ParseError(f"the request is not valid JSON with well-formed text: {error}") from None
    if isinstance(request, list) and not 0 < len(request) <= MAX_BATCH:
        raise InvalidRequest(f"a batch holds 1 to {MAX_BATCH} calls, not {len(request)}")
    return request


def check_call(call: Any, body: bytes | None = None) -> Checked:
    """One small call that is already decoded."""
    if (checked := _check_envelope(call)).error:
        return checked
    try:
        check_values(call, body)
        _parse_params(checked)
    except Exception as error:
        checked.error = error
    return checked


def _parse_params(checked: Checked) -> None:
    assert checked.method
    checked.params = parse(checked.sent, METHODS[checked.method].params)


def _check_envelope(call: Any) -> Checked:
    if not isinstance(call, dict):
        return Checked(None, error=InvalidRequest("a call must be an object"))
    id = call.get("id", NOTIFICATION)
    if isinstance(id, bool | list | dict):
        return Checked(None, error=InvalidRequest("`id` must be a string, a number or null"))
    if problem := _envelope_problem(call):
        return Checked(None if id is NOTIFICATION else id, error=InvalidRequest(problem))
    name, sent = call["method"], call.get("params", {})
    if name not in METHODS:
        return Checked(id, error=MethodNotFound(f"no method {name[:100]!r}"))
    if sent and isinstance(sent, list):
        return Checked(id, name, error=InvalidParams("parameters go by name, in an object"))
    return Checked(id, name, sent or {})


def _envelope_problem(call: Object) -> str | None:
    if call.get("jsonrpc") != "2.0":
        return '`jsonrpc` must be "2.0"'
    if not isinstance(call.get("method"), str):
        return "`method` must be a string"
    if not isinstance(call.get("params", {}), dict | list):
        return "`params` must be an object"
    if not call.keys() <= _MEMBERS:
        return f"a call has no member {min(call.keys() - _MEMBERS)[:100]!r}; parameters go in `params`"
    return None
