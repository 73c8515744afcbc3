"""The Python client's `_methods.py`: a typed method for each of the gateway's."""

import keyword
import re

from codegen.api import Api, Field, Method
from codegen.python_types import annotation, docstring

_MODULE = '''\
"""A typed method for each of the gateway's: `history.page` is `history_page`, and `asOfSeq` is `as_of_seq`."""

from collections.abc import AsyncGenerator, Sequence
from functools import partial
from types import EllipsisType
from typing import {typing}

from . import types as t
from ._calls import Calls
from ._paging import all_hits, all_items


class Methods(Calls):
    _READ_ONLY = frozenset({read_only})
    _TAKE_OP_ID = frozenset({take_op_id})

{methods}

    def sessions(self, *, {list_params}) -> AsyncGenerator[t.Summary, None]:
        """Every session that fits, most recently prompted first."""
        return all_items(partial(self.session_list, limit=200, {list_arguments}))

    async def search(self, query: str, *, {search_params}, wait: float = 10) -> AsyncGenerator[t.Hit, None]:
        """Every hit, by default latest first. Sessions that are not indexed after `wait` seconds are left out."""
        async for hit in all_hits(partial(self.session_search, query, limit=100, {search_arguments}), wait):
            yield hit
'''

# A required parameter is positional and an optional one is keyword-only, except that these methods were released with
# an optional `session_id` as their one positional parameter.
_SESSION_ID_ALONE_IS_POSITIONAL = {"session.create", "session.import", "trash.empty"}


def module(api: Api) -> str:
    # Subscribing needs a WebSocket, so `Client.subscribe` and `Client.subscribe_list` make those calls.
    methods = {method.name: method for method in api.methods if not method.name.endswith("subscribe")}
    source = "\n\n".join(map(_method, methods.values()))
    list_params, list_arguments = _filters(methods["session.list"])
    search_params, search_arguments = _filters(methods["session.search"])
    return _MODULE.format(
        typing="Any, Literal" if re.search(r"[\[ ]Any[],\s]", source) else "Literal",
        read_only=[name for name, method in methods.items() if method.read_only],
        take_op_id=[name for name, method in methods.items() if method.takes_op_id],
        methods=source,
        list_params=list_params,
        list_arguments=list_arguments,
        search_params=search_params,
        search_arguments=search_arguments,
    )


def _method(method: Method) -> str:
    if method.name in _SESSION_ID_ALONE_IS_POSITIONAL:
        positional = [param for param in method.params if param.name == "sessionId"]
    else:
        positional = [param for param in method.params if param.required]
    positional.sort(key=lambda param: param.name != "sessionId")
    keywords = [param for param in method.params if param not in positional]
    signature = ["self", *map(_parameter, positional), *(["*"] if keywords else []), *map(_parameter, keywords)]

    result = annotation(method.result, "t.")
    params = ", ".join(f"{param.name!r}: {_python_name(param.name)}" for param in positional + keywords)
    arguments = f"{result}, {method.name!r}, {{{params}}}"
    if nullable := [param.name for param in method.params if _null_differs_from_omitted(param)]:
        arguments += f", nullable={nullable!r}"
    return (
        f"    async def {_python_name(method.name)}({', '.join(signature)}) -> {result}:\n"
        f"{docstring(method.description, ' ' * 8)}\n"
        f"        return await self._call_typed({arguments})"
    )


def _filters(method: Method) -> tuple[str, str]:
    """The keyword parameters of the iterator over a paged method, and the arguments that pass them on."""
    filters = [param for param in method.params if not param.required and param.name not in ("limit", "cursor")]
    declared = [
        # The iterators were released with `False`, not None, as the default of a flag.
        f"{_python_name(param.name)}: bool = False" if param.schema.get("default") is False else _parameter(param)
        for param in filters
    ]
    return ", ".join(declared), ", ".join(f"{_python_name(one.name)}={_python_name(one.name)}" for one in filters)


def _parameter(param: Field) -> str:
    name, accepted = _python_name(param.name), annotation(param.schema, "t.")
    # A stored message may be sent back as it is. `list` is invariant, so only `Sequence` takes a list of either kind.
    accepted = re.sub(r"\bt\.NewMessage\b", "t.AnyMessage", accepted)
    accepted = re.sub(r"^list\[t\.", "Sequence[t.", accepted)
    if param.required:
        return f"{name}: {accepted}"
    accepted = accepted.removesuffix(" | None")
    if _null_differs_from_omitted(param):
        return f"{name}: {accepted} | EllipsisType | None = ..."
    return f"{name}: {accepted} | None = None"


def _null_differs_from_omitted(param: Field) -> bool:
    """True for a parameter such as the `title` of `session.update`, which null clears and omission leaves alone."""
    return {"type": "null"} in param.schema.get("anyOf", ()) and param.schema.get("default", ...) is not None


def _python_name(name: str) -> str:
    snake = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name).replace(".", "_")
    return f"{snake}_" if keyword.iskeyword(snake) else snake
