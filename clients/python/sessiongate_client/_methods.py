"""A typed method for each of the gateway's: `history.page` is `history_page`, and `asOfSeq` is `as_of_seq`."""

import asyncio
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, TypeVar, cast

from . import types as t
from ._calls import Calls

_Result = TypeVar("_Result")


class Methods(Calls):
    async def rpc_discover(self) -> t.Object:
        """The OpenRPC document."""
        return await self._typed(t.Object, "rpc.discover")

    async def gateway_status(self) -> t.Status:
        """The version, the model and counts of sessions."""
        return await self._typed(t.Status, "gateway.status")

    async def gateway_reindex(self) -> t.Status:
        """Start rebuilding the cache from the logs."""
        return await self._typed(t.Status, "gateway.reindex")

    async def gateway_stats(self, *, limit: int | None = None) -> t.Stats:
        """Bytes on disk, and the largest sessions."""
        return await self._typed(t.Stats, "gateway.stats", limit=limit)

    async def session_list(
        self,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        cwd: str | None = None,
        tag: str | None = None,
        pinned: bool | None = None,
        hide_blank: bool | None = None,
        archived: bool | None = None,
    ) -> t.SessionList:
        """One page of the list. `sessions` goes through them all."""
        return await self._typed(
            t.SessionList,
            "session.list",
            limit=limit,
            cursor=cursor,
            cwd=cwd,
            tag=tag,
            pinned=pinned,
            hideBlank=hide_blank,
            archived=archived,
        )

    async def session_create(
        self,
        session_id: str | None = None,
        *,
        cwd: str | None = None,
        title: str | None = None,
        meta: t.Object | None = None,
        created_at: int | None = None,
        parent_session_id: str | None = None,
    ) -> t.OneSession:
        """Make a session, or return the one with this id."""
        return await self._typed(
            t.OneSession,
            "session.create",
            sessionId=session_id,
            cwd=cwd,
            title=title,
            meta=meta,
            createdAt=created_at,
            parentSessionId=parent_session_id,
        )

    async def session_import(
        self,
        session_id: str | None = None,
        *,
        source: t.Object,
        messages: Sequence[t.AnyMessage],
        cwd: str | None = None,
        title: str | None = None,
        meta: t.Object | None = None,
        created_at: int | None = None,
        parent_session_id: str | None = None,
        goal: t.Object | None = None,
        model_ref: str | None = None,
        model_identity: str | None = None,
        once: str | None = None,
    ) -> t.Imported:
        """Make a session from whole messages, and record their origin."""
        return await self._typed(
            t.Imported,
            "session.import",
            sessionId=session_id,
            source=source,
            messages=messages,
            cwd=cwd,
            title=title,
            meta=meta,
            createdAt=created_at,
            parentSessionId=parent_session_id,
            goal=goal,
            modelRef=model_ref,
            modelIdentity=model_identity,
            once=once,
        )

    async def session_fork(
        self, session_id: str, *, at_seq: int | None = None, new_session_id: str | None = None
    ) -> t.OneSession:
        """Copy a session through `at_seq` and the rest of that turn."""
        return await self._typed(
            t.OneSession, "session.fork", sessionId=session_id, atSeq=at_seq, newSessionId=new_session_id
        )

    async def session_delete(self, session_id: str, *, purge: bool | None = None) -> t.Deleted:
        """Move a session to the trash, or with `purge` erase it."""
        return await self._typed(t.Deleted, "session.delete", sessionId=session_id, purge=purge)

    async def session_restore(self, session_id: str, *, deleted_at: int | None = None) -> t.OneSession:
        """Bring a session back from the trash."""
        return await self._typed(t.OneSession, "session.restore", sessionId=session_id, deletedAt=deleted_at)

    async def session_verify(self, session_id: str) -> t.Verified:
        """Check a whole log."""
        return await self._typed(t.Verified, "session.verify", sessionId=session_id)

    async def session_repair(self, session_id: str) -> t.Repaired:
        """Keep a damaged log aside, and salvage its good commits."""
        return await self._typed(t.Repaired, "session.repair", sessionId=session_id)

    async def session_compact(self, session_id: str) -> t.Compacted:
        """Repack an idle log."""
        return await self._typed(t.Compacted, "session.compact", sessionId=session_id)

    async def session_open(self, session_id: str, *, limit: int | None = None) -> t.Opened:
        """The summary, newest page and drafts, as of one `seq`."""
        return await self._typed(t.Opened, "session.open", sessionId=session_id, limit=limit)

    async def session_peek(self, session_id: str) -> t.Peeked:
        """The summary, `seq` and turn number, with no write."""
        return await self._typed(t.Peeked, "session.peek", sessionId=session_id)

    async def session_update(
        self,
        session_id: str,
        *,
        title: str | EllipsisType | None = ...,
        cwd: str | EllipsisType | None = ...,
        pinned: bool | None = None,
        archived: bool | None = None,
        tags: list[str] | None = None,
        meta: t.Object | None = None,
    ) -> t.OneSession:
        """Set the fields given. None clears `title` or `cwd`."""
        clearable = {name: value for name, value in [("title", title), ("cwd", cwd)] if value is not ...}
        params = _given(sessionId=session_id, pinned=pinned, archived=archived, tags=tags, meta=meta)
        return cast(t.OneSession, await self.call("session.update", **params, **clearable))

    async def session_append(
        self, session_id: str, events: Sequence[t.NewEvent], *, op_id: str | None = None, base_seq: int | None = None
    ) -> t.Written:
        """Store events as one commit."""
        return await self._typed(
            t.Written, "session.append", sessionId=session_id, events=events, opId=op_id, baseSeq=base_seq
        )

    async def session_events(
        self, session_id: str, *, after_seq: int | None = None, limit: int | None = None
    ) -> t.EventPage:
        """One page of the log. `events` goes through them all."""
        return await self._typed(t.EventPage, "session.events", sessionId=session_id, afterSeq=after_seq, limit=limit)

    async def session_prompt(
        self,
        session_id: str,
        content: t.Content,
        *,
        message_id: str | None = None,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Prompted:
        """Open a turn with a prompt, for the gateway's model or an agent to answer."""
        return await self._typed(
            t.Prompted,
            "session.prompt",
            sessionId=session_id,
            content=content,
            messageId=message_id,
            opId=op_id,
            baseSeq=base_seq,
        )

    async def session_stop(self, session_id: str, *, turn: int | None = None, discard: bool | None = None) -> t.Stopped:
        """Cancel the open turn, keeping what was streamed unless `discard`."""
        return await self._typed(t.Stopped, "session.stop", sessionId=session_id, turn=turn, discard=discard)

    async def session_search(
        self,
        query: str,
        *,
        session_id: str | None = None,
        cwd: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> t.Hits:
        """One page of matches. `search` goes through them all."""
        return await self._typed(
            t.Hits, "session.search", query=query, sessionId=session_id, cwd=cwd, limit=limit, cursor=cursor
        )

    async def trash_list(self, *, limit: int | None = None, cursor: str | None = None) -> t.TrashList:
        """One page of deleted sessions."""
        return await self._typed(t.TrashList, "trash.list", limit=limit, cursor=cursor)

    async def trash_empty(self, session_id: str | None = None) -> t.Emptied:
        """Erase what is in the trash: all of it, or what has this id."""
        return await self._typed(t.Emptied, "trash.empty", sessionId=session_id)

    async def history_page(
        self, session_id: str, *, limit: int | None = None, cursor: str | None = None, as_of_seq: int | None = None
    ) -> t.Page:
        """The newest page, or the cursor's, once it is prepared."""
        return await self._typed(
            t.Page, "history.page", sessionId=session_id, limit=limit, cursor=cursor, asOfSeq=as_of_seq
        )

    async def history_window(
        self,
        session_id: str,
        message_id: str,
        *,
        before: int | None = None,
        after: int | None = None,
        as_of_seq: int | None = None,
    ) -> t.Page:
        """The page around a message, once it is prepared."""
        return await self._typed(
            t.Page,
            "history.window",
            sessionId=session_id,
            messageId=message_id,
            before=before,
            after=after,
            asOfSeq=as_of_seq,
        )

    async def history_context(self, session_id: str, *, format: Literal["native", "openai"] | None = None) -> t.Context:
        """The messages to send a model."""
        return await self._typed(t.Context, "history.context", sessionId=session_id, format=format)

    async def history_versions(self, session_id: str, message_id: str, *, cursor: str | None = None) -> t.Versions:
        """One page of a message's versions, oldest first."""
        return await self._typed(
            t.Versions, "history.versions", sessionId=session_id, messageId=message_id, cursor=cursor
        )

    async def history_append(
        self,
        session_id: str,
        messages: Sequence[t.AnyMessage],
        *,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Appended:
        """Add whole messages to an idle session."""
        return await self._typed(
            t.Appended, "history.append", sessionId=session_id, messages=messages, opId=op_id, baseSeq=base_seq
        )

    async def history_replace(
        self,
        session_id: str,
        messages: Sequence[t.AnyMessage],
        *,
        reason: str | None = None,
        source_sequences: list[int] | None = None,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Written:
        """Make these messages the whole history."""
        return await self._typed(
            t.Written,
            "history.replace",
            sessionId=session_id,
            messages=messages,
            reason=reason,
            sourceSequences=source_sequences,
            opId=op_id,
            baseSeq=base_seq,
        )

    async def history_upsert(
        self,
        session_id: str,
        message: t.AnyMessage,
        *,
        reason: str | None = None,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Written:
        """Overwrite the message with this id, or add it last."""
        return await self._typed(
            t.Written,
            "history.upsert",
            sessionId=session_id,
            message=message,
            reason=reason,
            opId=op_id,
            baseSeq=base_seq,
        )

    async def history_retract(
        self,
        session_id: str,
        message_ids: list[str],
        *,
        reason: str | None = None,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Written:
        """Take messages out of the history."""
        return await self._typed(
            t.Written,
            "history.retract",
            sessionId=session_id,
            messageIds=message_ids,
            reason=reason,
            opId=op_id,
            baseSeq=base_seq,
        )

    async def markdown_render(self, texts: list[str]) -> t.Rendered:
        """Each text as safe HTML."""
        return await self._typed(t.Rendered, "markdown.render", texts=texts)

    async def _typed(self, _: type[_Result], method: str, /, **params: Any) -> _Result:
        while (result := await self.call(method, **_given(**params))).get("status") == "preparing":
            await asyncio.sleep(0.05)  # The gateway itself has waited before saying so.
        return cast(_Result, result)


def _given(**params: Any) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}
