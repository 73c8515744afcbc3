"""A session for the OpenAI Agents SDK, kept in a gateway."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, cast
from uuid import uuid4

from agents import SessionSettings, TResponseInputItem
from agents.memory import await_session_mutation

from sessiongate_client import Client, Conflict, Damaged, NotFound, TurnClosed, TurnOpen
from sessiongate_client.openai_agents_attachments import with_bytes
from sessiongate_client.openai_agents_items import Json, to_items, to_message, without_last_item

__all__ = ["GatewaySession"]

_MAX_PAGE = 1000
_EVENT_BY_ROLE = {
    "user": "user/message",
    "system": "user/message",
    "assistant": "assistant/message",
    "tool": "tool/result",
}
_EVENT_BY_METHOD = {
    "history.retract": "message/retract",
    "history.upsert": "message/upsert",
    "history.replace": "history/replace",
}


class GatewaySession:
    """Pass it to `Runner.run` as `session`. The gateway's session is created by the first item added.

    As with the SDK's own sessions, a cancelled write finishes before the cancellation is raised.
    """

    def __init__(self, session_id: str, client: Client, *, session_settings: SessionSettings | None = None) -> None:
        self.session_id = session_id
        self.session_settings: SessionSettings | None = SessionSettings().resolve(session_settings)
        self._client = client

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The latest `limit` items, oldest first. The default is the limit in `session_settings`, or else all."""
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        if limit is not None and limit <= 0:
            return []
        items: list[Json] = []
        async for message, _ in self._newest_first(min(limit or _MAX_PAGE, _MAX_PAGE)):
            items += reversed(to_items(await with_bytes(self._client, message)))
            if limit and len(items) >= limit:
                break
        return cast("list[TResponseInputItem]", items[:limit][::-1])

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Store all of the items or none."""
        if items:
            await await_session_mutation(self._add([{"id": str(uuid4()), **to_message(item)} for item in items]))

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove and return the latest item. No two callers get the same one."""
        return cast("TResponseInputItem | None", await await_session_mutation(self._pop()))

    async def clear_session(self) -> None:
        """Empty the history. The log keeps the earlier versions."""
        with suppress(NotFound):
            await await_session_mutation(self._write("history.replace", {"messages": []}))

    async def _add(self, messages: list[Json]) -> None:
        try:
            await self._write("history.append", {"messages": messages})
        except NotFound:
            await self._call("session.create")
            await self._write("history.append", {"messages": messages})

    async def _pop(self) -> Json | None:
        while True:
            # Either error means that another writer got in first, so look again.
            with suppress(Conflict, NotFound):
                async for message, seq in self._newest_first(1):
                    if items := to_items(await with_bytes(self._client, message)):
                        if left := without_last_item(message):
                            await self._write("history.upsert", {"message": left}, baseSeq=seq)
                        else:
                            await self._write("history.retract", {"messageIds": [message["id"]]}, baseSeq=seq)
                        return items[-1]
                return None

    async def _newest_first(self, page_size: int) -> AsyncIterator[tuple[Json, int]]:
        """Each message of one snapshot, with that snapshot's `seq`."""
        cursor = None
        while True:
            try:
                page = await self._call("history.page", limit=page_size, cursor=cursor)
            except NotFound:
                if cursor:
                    raise
                return
            if page["status"] == "preparing":
                continue
            if page["status"] == "damaged":  # A model must not take a part of the conversation for the whole.
                raise Damaged(f"Session {self.session_id!r} is damaged: {page['damage']['cause']}")
            for item in reversed(page["items"]):
                yield item["message"], page["seq"]
            if not (cursor := page["olderCursor"]):
                return

    async def _write(self, method: str, data: Json, **guards: int) -> None:
        """Call a `history.*` method, or if a turn is open, make the same change inside that turn."""
        while True:
            with suppress(TurnOpen):
                await self._call(method, **data, **guards)
                return
            turn = (await self._call("session.peek"))["turn"]
            if method in _EVENT_BY_METHOD:
                events = [{"type": _EVENT_BY_METHOD[method], "turn": turn, "data": data}]
            else:
                events = [
                    {"type": _EVENT_BY_ROLE[m["role"]], "turn": turn, "data": {"message": m}} for m in data["messages"]
                ]
            with suppress(TurnClosed):
                await self._call("session.append", events=events, **guards)
                return

    async def _call(self, method: str, **params: Any) -> Json:
        return await self._client.call(method, sessionId=self.session_id, **params)
