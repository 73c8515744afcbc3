# Generated from the methods in gateway/rpc by `make generate`. Do not edit.
"""A typed method for each of the gateway's: `history.page` is `history_page`, and `asOfSeq` is `as_of_seq`."""

from collections.abc import AsyncGenerator, Sequence
from functools import partial
from types import EllipsisType
from typing import Literal

from . import types as t
from ._calls import Calls
from ._paging import all_hits, all_items


class Methods(Calls):
    _READ_ONLY = frozenset(
        [
            "gateway.stats",
            "gateway.status",
            "gateway.usage",
            "history.branches",
            "history.context",
            "history.page",
            "history.prompts",
            "history.versions",
            "history.window",
            "markdown.render",
            "owner.list",
            "prompt.list",
            "rpc.discover",
            "session.events",
            "session.ids",
            "session.list",
            "session.open",
            "session.orphans",
            "session.peek",
            "session.search",
            "session.verify",
            "transcript.scan",
            "trash.events",
            "trash.list",
            "workspace.list",
        ]
    )
    _TAKE_OP_ID = frozenset(
        [
            "history.annotate",
            "history.append",
            "history.replace",
            "history.restore",
            "history.retract",
            "history.upsert",
            "session.append",
            "session.approve",
            "session.prompt",
            "session.retry",
        ]
    )

    async def gateway_prune(
        self,
        older_than_ms: int,
        *,
        dry_run: bool | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        cwd: str | None = None,
        no_cwd: bool | None = None,
        hide_blank: bool | None = None,
        top_level: bool | None = None,
        subagents: bool | None = None,
        archived: bool | None = None,
        pinned: bool | None = None,
        tag: str | None = None,
        tool: str | None = None,
        model: str | None = None,
        parent_session_id: str | None = None,
        meta: t.Object | None = None,
        after: int | None = None,
        before: int | None = None,
    ) -> t.Pruned:
        """Move to the trash the sessions whose logs have had no event for `olderThanMs`, archived ones too.

        A call looks at up to `limit` sessions whose last prompt is that old, so repeat it until `nextCursor` is
        null. `items` are those that were moved, or with `dryRun` would be. `spared` says why each of the others
        stays.
        """
        return await self._call_typed(
            t.Pruned,
            "gateway.prune",
            {
                "olderThanMs": older_than_ms,
                "dryRun": dry_run,
                "limit": limit,
                "cursor": cursor,
                "cwd": cwd,
                "noCwd": no_cwd,
                "hideBlank": hide_blank,
                "topLevel": top_level,
                "subagents": subagents,
                "archived": archived,
                "pinned": pinned,
                "tag": tag,
                "tool": tool,
                "model": model,
                "parentSessionId": parent_session_id,
                "meta": meta,
                "after": after,
                "before": before,
            },
        )

    async def gateway_redact(self, text: str) -> t.Redacted:
        """Do what `session.redact` does for all of the caller's sessions, and remove unused uploads that hold the
        text.
        """
        return await self._call_typed(t.Redacted, "gateway.redact", {"text": text})

    async def gateway_reindex(self) -> t.Status:
        """Make the list, history and search indexes again from the logs. It is done when `pending` is 0.

        The shared token does this for every user's sessions, and a user's token for their own.
        """
        return await self._call_typed(t.Status, "gateway.reindex", {})

    async def gateway_stats(self, *, limit: int | None = None) -> t.Stats:
        """Bytes on disk, and the largest sessions. A session's `bytes` leaves out attachments, which sessions
        share.
        """
        return await self._call_typed(t.Stats, "gateway.stats", {"limit": limit})

    async def gateway_status(self) -> t.Status:
        """The version, the model, and counts of sessions: all, those with an actor, and those whose indexes are
        behind.

        These are `sessions`, `live` and `pending`. `pendingRows` counts those whose row in the list may not be
        exact yet. `unfinishedRedactions` has the session id of each redaction that began and has not ended, or null
        for one of all. `watch` is the progress of `serve --watch`. It is null without that flag, and for a user's
        token. `agents` has the names that the caller may give `session.prompt`. `transcriptImport` is the progress
        of `transcript.import`. It is null for a caller who may not use that method. `scope` is the highest that the
        caller's token has, or `operator` for the shared token.
        """
        return await self._call_typed(t.Status, "gateway.status", {})

    async def gateway_usage(
        self,
        *,
        by: Literal["cwd", "day", "model", "session", "tool"] | None = None,
        time_zone: str | None = None,
        after: int | None = None,
        before: int | None = None,
        model: str | None = None,
        session_id: str | None = None,
        with_models: bool | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        cwd: str | None = None,
        no_cwd: bool | None = None,
        top_level: bool | None = None,
        subagents: bool | None = None,
        archived: bool | None = None,
        pinned: bool | None = None,
        tag: str | None = None,
        tool: str | None = None,
        parent_session_id: str | None = None,
        meta: t.Object | None = None,
    ) -> t.UsageReport:
        """Tokens and their cost in US dollars, in groups: the latest day first, or else the highest known cost.

        `total` covers all pages. `after`, `before` and `model` choose replies, and the other filters choose
        sessions. A reply that forks share counts once, in the earliest of them. `timeZone` is an IANA name or an
        offset like `+05:30`. `cost` is null if any of the replies has no known price, and `knownCost` is then that
        of the others. `withModels` gives each group its `models`, with the share of each.
        """
        return await self._call_typed(
            t.UsageReport,
            "gateway.usage",
            {
                "by": by,
                "timeZone": time_zone,
                "after": after,
                "before": before,
                "model": model,
                "sessionId": session_id,
                "withModels": with_models,
                "limit": limit,
                "cursor": cursor,
                "cwd": cwd,
                "noCwd": no_cwd,
                "topLevel": top_level,
                "subagents": subagents,
                "archived": archived,
                "pinned": pinned,
                "tag": tag,
                "tool": tool,
                "parentSessionId": parent_session_id,
                "meta": meta,
            },
        )

    async def history_annotate(
        self,
        session_id: str,
        message_id: str,
        annotations: t.Object,
        *,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Written:
        """Merge these keys into the annotations of a message or a draft, also during a turn. A null removes its
        key.
        """
        return await self._call_typed(
            t.Written,
            "history.annotate",
            {
                "sessionId": session_id,
                "messageId": message_id,
                "annotations": annotations,
                "opId": op_id,
                "baseSeq": base_seq,
            },
        )

    async def history_append(
        self,
        session_id: str,
        messages: Sequence[t.AnyMessage],
        *,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Appended:
        """Add whole messages to an idle session, as finished turns. One starts at the first message and at each
        prompt.
        """
        return await self._call_typed(
            t.Appended,
            "history.append",
            {"sessionId": session_id, "messages": messages, "opId": op_id, "baseSeq": base_seq},
        )

    async def history_branches(
        self, session_id: str, *, limit: int | None = None, cursor: str | None = None
    ) -> t.Branches:
        """What edits, retries, removals and rewinds took out of the history, latest first. Each `seq` is an
        `asOfSeq`.
        """
        return await self._call_typed(
            t.Branches, "history.branches", {"sessionId": session_id, "limit": limit, "cursor": cursor}
        )

    async def history_context(
        self,
        session_id: str,
        *,
        format: Literal["native", "openai"] | None = None,
        max_tokens: int | None = None,
        attachments: Literal["inline", "links"] | None = None,
    ) -> t.Context:
        """The flat list to send a model, with one result for every tool call. `openai` is Chat Completions' format.

        `maxTokens` keeps the system messages and the newest whole turns that fit. It adds `tokens` and `omitted`.
        """
        return await self._call_typed(
            t.Context,
            "history.context",
            {"sessionId": session_id, "format": format, "maxTokens": max_tokens, "attachments": attachments},
        )

    async def history_page(
        self,
        session_id: str,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        as_of_seq: int | None = None,
        oldest: bool | None = None,
        marks: bool | None = None,
        attachments: Literal["inline", "links"] | None = None,
    ) -> t.Page:
        """The newest page, the `oldest`, or the cursor's. `asOfSeq` shows the history as it was; a cursor keeps its
        own.
        """
        return await self._call_typed(
            t.Page,
            "history.page",
            {
                "sessionId": session_id,
                "limit": limit,
                "cursor": cursor,
                "asOfSeq": as_of_seq,
                "oldest": oldest,
                "marks": marks,
                "attachments": attachments,
            },
        )

    async def history_prompts(
        self,
        session_id: str,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        as_of_seq: int | None = None,
        oldest: bool | None = None,
    ) -> t.Prompts:
        """The start of each prompt in the history, latest first or `oldest` first. A cursor keeps its order and its
        seq.
        """
        return await self._call_typed(
            t.Prompts,
            "history.prompts",
            {"sessionId": session_id, "limit": limit, "cursor": cursor, "asOfSeq": as_of_seq, "oldest": oldest},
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
        """Make these messages the whole history of an idle session."""
        return await self._call_typed(
            t.Written,
            "history.replace",
            {
                "sessionId": session_id,
                "messages": messages,
                "reason": reason,
                "sourceSequences": source_sequences,
                "opId": op_id,
                "baseSeq": base_seq,
            },
        )

    async def history_restore(
        self, session_id: str, as_of_seq: int, *, op_id: str | None = None, base_seq: int | None = None
    ) -> t.Written:
        """Make the history of an idle session what it was at `asOfSeq`. What that takes out becomes a branch."""
        return await self._call_typed(
            t.Written,
            "history.restore",
            {"sessionId": session_id, "asOfSeq": as_of_seq, "opId": op_id, "baseSeq": base_seq},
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
        """Take messages out of an idle session's history. An unknown id is ignored."""
        return await self._call_typed(
            t.Written,
            "history.retract",
            {"sessionId": session_id, "messageIds": message_ids, "reason": reason, "opId": op_id, "baseSeq": base_seq},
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
        """Write one message of an idle session: in place if its id is in the history, else at the end."""
        return await self._call_typed(
            t.Written,
            "history.upsert",
            {"sessionId": session_id, "message": message, "reason": reason, "opId": op_id, "baseSeq": base_seq},
        )

    async def history_versions(
        self,
        session_id: str,
        message_id: str,
        *,
        cursor: str | None = None,
        attachments: Literal["inline", "links"] | None = None,
    ) -> t.Versions:
        """Every version that a message has had, oldest first."""
        return await self._call_typed(
            t.Versions,
            "history.versions",
            {"sessionId": session_id, "messageId": message_id, "cursor": cursor, "attachments": attachments},
        )

    async def history_window(
        self,
        session_id: str,
        message_id: str,
        *,
        before: int | None = None,
        after: int | None = None,
        as_of_seq: int | None = None,
        marks: bool | None = None,
        attachments: Literal["inline", "links"] | None = None,
    ) -> t.Page:
        """The page centred on one message, with up to `before` older messages and `after` newer ones."""
        return await self._call_typed(
            t.Page,
            "history.window",
            {
                "sessionId": session_id,
                "messageId": message_id,
                "before": before,
                "after": after,
                "asOfSeq": as_of_seq,
                "marks": marks,
                "attachments": attachments,
            },
        )

    async def markdown_render(self, texts: list[str]) -> t.Rendered:
        """Each text as HTML that is safe to put in a page. One that is too long or too slow comes as escaped text.

        LaTeX between `$`, `$$`, `\\(` or `\\[` and its match becomes MathML, with the source in an `annotation`.
        Bare URLs become links. A `<think>` or `<thinking>` block that begins a line becomes `<details
        class="think">`.
        """
        return await self._call_typed(t.Rendered, "markdown.render", {"texts": texts})

    async def owner_erase(self, *, owner: str | None = None, owner_hash: str | None = None) -> t.Erased:
        """Remove for good all that one user has: sessions, trash, originals, attachments and their text in the
        index.

        Give `owner` or `ownerHash`. If the call fails or is cut off, the same call finishes the job. `erased` is
        what there was still to remove, or null if there was nothing.
        """
        return await self._call_typed(t.Erased, "owner.erase", {"owner": owner, "ownerHash": owner_hash})

    async def owner_list(self, *, limit: int | None = None, cursor: str | None = None) -> t.OwnerList:
        """Each user who has anything stored, in order of `ownerHash`. `bytes` is the sum of the four other sizes.

        `owner` is the `sub` of their tokens. It is null if they have no log whose header can be read.
        """
        return await self._call_typed(t.OwnerList, "owner.list", {"limit": limit, "cursor": cursor})

    async def prompt_claim(
        self, session_id: str, log_id: str, turn: int, claim_id: str, *, owner: str | None = None
    ) -> t.Claimed:
        """Take a prompt that `prompt.list` gave. `claimed` is false if it is no longer waiting.

        Only one claim succeeds. Make up a `claimId` for each, and send the same one again if the answer is lost.
        """
        return await self._call_typed(
            t.Claimed,
            "prompt.claim",
            {"sessionId": session_id, "logId": log_id, "turn": turn, "claimId": claim_id, "owner": owner},
        )

    async def prompt_list(self, *, limit: int | None = None, wait_ms: int | None = None) -> t.PromptList:
        """The oldest prompts and retries that nobody has begun to answer, of every owner and of none.

        If there are none, it waits up to `waitMs` for one.
        """
        return await self._call_typed(t.PromptList, "prompt.list", {"limit": limit, "waitMs": wait_ms})

    async def rpc_discover(self) -> t.Object:
        """This API as an OpenRPC document. What the gateway sends to subscribers is under `x-notifications`.

        Each method has the scope that it needs as `x-scope`, and `x-routes` gives that of each HTTP route.
        """
        return await self._call_typed(t.Object, "rpc.discover", {})

    async def session_append(
        self, session_id: str, events: Sequence[t.NewEvent], *, op_id: str | None = None, base_seq: int | None = None
    ) -> t.Written:
        """Store events as one commit: all of them or none.

        `seq` is that of the last event stored. An event that needs an idle session gets `turn_open` during a turn,
        and one whose turn is not open gets `turn_closed`.
        """
        return await self._call_typed(
            t.Written, "session.append", {"sessionId": session_id, "events": events, "opId": op_id, "baseSeq": base_seq}
        )

    async def session_approve(
        self,
        session_id: str,
        approval_id: str,
        option_id: str,
        *,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Written:
        """Answer one of the `approvals` that `session.open` gives. The first answer wins; a later one is a
        `conflict`.
        """
        return await self._call_typed(
            t.Written,
            "session.approve",
            {
                "sessionId": session_id,
                "approvalId": approval_id,
                "optionId": option_id,
                "opId": op_id,
                "baseSeq": base_seq,
            },
        )

    async def session_compact(self, session_id: str, *, upgrade: bool | None = None) -> t.Compacted:
        """Repack an idle log into large frames now. Its events, and cursors into it, stay the same.

        With `upgrade`, a log of format version 1 is first stored again in the present format, which stores each
        thing once. Its events stay the same, but its cursors and subscriptions end.
        """
        return await self._call_typed(t.Compacted, "session.compact", {"sessionId": session_id, "upgrade": upgrade})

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
        """Make a session. The same id again returns it unchanged, or is a `conflict` if it comes with another
        `cwd`.
        """
        return await self._call_typed(
            t.OneSession,
            "session.create",
            {
                "sessionId": session_id,
                "cwd": cwd,
                "title": title,
                "meta": meta,
                "createdAt": created_at,
                "parentSessionId": parent_session_id,
            },
        )

    async def session_delete(self, session_id: str, *, purge: bool | None = None) -> t.Deleted:
        """Move a session to the trash. `purge` instead removes its text from the data folder, trash and caches
        included.

        An open turn is stopped. A purge also works on a session in the trash.
        """
        return await self._call_typed(t.Deleted, "session.delete", {"sessionId": session_id, "purge": purge})

    async def session_events(
        self,
        session_id: str,
        *,
        after_seq: int | None = None,
        limit: int | None = None,
        before_seq: int | None = None,
        types: list[str] | None = None,
        newest: bool | None = None,
        attachments: Literal["inline", "links"] | None = None,
    ) -> t.EventPage:
        """The log itself, a page at a time. `damage` says why, if it ends before the log does.

        It gives the events with `afterSeq < seq < beforeSeq` that have one of the `types`, oldest first or `newest`
        first.
        """
        return await self._call_typed(
            t.EventPage,
            "session.events",
            {
                "sessionId": session_id,
                "afterSeq": after_seq,
                "limit": limit,
                "beforeSeq": before_seq,
                "types": types,
                "newest": newest,
                "attachments": attachments,
            },
        )

    async def session_fork(
        self, session_id: str, *, at_seq: int | None = None, new_session_id: str | None = None
    ) -> t.OneSession:
        """Copy a session through `atSeq` and the rest of that turn; by default, all but an open turn.

        The copy is unpinned and unarchived. An `atSeq` in the open turn is `turn_open`. One past the log's end, or
        a `newSessionId` that is in use, is a `conflict`.
        """
        return await self._call_typed(
            t.OneSession, "session.fork", {"sessionId": session_id, "atSeq": at_seq, "newSessionId": new_session_id}
        )

    async def session_ids(self, prefix: str, *, limit: int | None = None) -> t.Ids:
        """The session ids that begin with `prefix`, in order: up to `limit` in use, and up to `limit` in the trash.

        Case matters. This completes an id that was typed in part, because every other method takes only whole ids.
        """
        return await self._call_typed(t.Ids, "session.ids", {"prefix": prefix, "limit": limit})

    async def session_import(
        self,
        session_id: str | None = None,
        *,
        source: t.Object,
        messages: Sequence[t.AnyMessage],
        goal: t.Object | None = None,
        model_ref: str | None = None,
        model_identity: str | None = None,
        once: str | None = None,
        cwd: str | None = None,
        title: str | None = None,
        meta: t.Object | None = None,
        created_at: int | None = None,
        parent_session_id: str | None = None,
    ) -> t.Imported:
        """Make a session from whole messages, and record where they came from. An id with messages is a `conflict`.

        `once` names the source: if a session imported under that name has since been deleted, the answer is
        `not_found`.
        """
        return await self._call_typed(
            t.Imported,
            "session.import",
            {
                "sessionId": session_id,
                "source": source,
                "messages": messages,
                "goal": goal,
                "modelRef": model_ref,
                "modelIdentity": model_identity,
                "once": once,
                "cwd": cwd,
                "title": title,
                "meta": meta,
                "createdAt": created_at,
                "parentSessionId": parent_session_id,
            },
        )

    async def session_list(
        self,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        cwd: str | None = None,
        no_cwd: bool | None = None,
        hide_blank: bool | None = None,
        top_level: bool | None = None,
        subagents: bool | None = None,
        archived: bool | None = None,
        pinned: bool | None = None,
        tag: str | None = None,
        tool: str | None = None,
        model: str | None = None,
        parent_session_id: str | None = None,
        meta: t.Object | None = None,
        after: int | None = None,
        before: int | None = None,
    ) -> t.SessionList:
        """A page of sessions, most recently prompted first. Filters apply before paging.

        `archived: true` gives archived sessions alone. `after` and `before` ask for `after <= updatedAt < before`.
        """
        return await self._call_typed(
            t.SessionList,
            "session.list",
            {
                "limit": limit,
                "cursor": cursor,
                "cwd": cwd,
                "noCwd": no_cwd,
                "hideBlank": hide_blank,
                "topLevel": top_level,
                "subagents": subagents,
                "archived": archived,
                "pinned": pinned,
                "tag": tag,
                "tool": tool,
                "model": model,
                "parentSessionId": parent_session_id,
                "meta": meta,
                "after": after,
                "before": before,
            },
        )

    async def session_open(
        self,
        session_id: str,
        *,
        limit: int | None = None,
        marks: bool | None = None,
        attachments: Literal["inline", "links"] | None = None,
    ) -> t.Opened:
        """All that is needed to show a session, as of one moment. Subscribe from its `seq` to follow it."""
        return await self._call_typed(
            t.Opened,
            "session.open",
            {"sessionId": session_id, "limit": limit, "marks": marks, "attachments": attachments},
        )

    async def session_orphans(self, *, limit: int | None = None, cursor: str | None = None) -> t.SessionList:
        """The unarchived subagents whose parent is missing, deleted or blank, in the order of the list.

        A call looks at up to 500 subagents, so follow `nextCursor` until it is null, even after an empty page.
        """
        return await self._call_typed(t.SessionList, "session.orphans", {"limit": limit, "cursor": cursor})

    async def session_peek(self, session_id: str) -> t.Peeked:
        """A session's exact summary, `seq`, turn and projections. Unlike `session.open` it writes nothing."""
        return await self._call_typed(t.Peeked, "session.peek", {"sessionId": session_id})

    async def session_prompt(
        self,
        session_id: str,
        content: t.Content,
        *,
        message_id: str | None = None,
        replaces: str | None = None,
        agent: str | EllipsisType | None = ...,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Prompted:
        """Start a turn with a prompt, in one commit. The gateway's model or agent answers, or else an outside agent
        may.

        `agent` chooses who answers this prompt and later ones, and null goes back to the default. With `replaces`,
        the same commit withdraws that prompt and all after it.
        """
        return await self._call_typed(
            t.Prompted,
            "session.prompt",
            {
                "sessionId": session_id,
                "content": content,
                "messageId": message_id,
                "replaces": replaces,
                "agent": agent,
                "opId": op_id,
                "baseSeq": base_seq,
            },
            nullable=["agent"],
        )

    async def session_redact(self, session_id: str, text: str) -> t.Redacted:
        """Put `[redacted]` in place of a text in a session and its forks, and in their copies in the trash.

        Seqs and versions stay, and followers get `session.closed`. `items` has each log that was rewritten, and
        `left` each place where the text may still be. The text must have at least 4 bytes, and at most 8,192
        characters.
        """
        return await self._call_typed(t.Redacted, "session.redact", {"sessionId": session_id, "text": text})

    async def session_repair(self, session_id: str) -> t.Repaired:
        """Keep a damaged log aside, and make a new one of all that can be saved. A sound log is left alone.

        Bad stretches are filled from the index, or else from what still decodes. `lost` describes each one.
        """
        return await self._call_typed(t.Repaired, "session.repair", {"sessionId": session_id})

    async def session_restore(self, session_id: str, *, deleted_at: int | None = None) -> t.OneSession:
        """Bring a session back from the trash: the one deleted at `deletedAt`, or else the last with this id.

        It is a `conflict` if the id is in use. A session that was idle for over an hour is resumed, as by
        `session.open`, so that it counts as used when old sessions are pruned.
        """
        return await self._call_typed(
            t.OneSession, "session.restore", {"sessionId": session_id, "deletedAt": deleted_at}
        )

    async def session_retry(
        self,
        session_id: str,
        *,
        agent: str | EllipsisType | None = ...,
        op_id: str | None = None,
        base_seq: int | None = None,
    ) -> t.Prompted:
        """Start a turn that answers the last prompt again. The old reply stays until there is a new one."""
        return await self._call_typed(
            t.Prompted,
            "session.retry",
            {"sessionId": session_id, "agent": agent, "opId": op_id, "baseSeq": base_seq},
            nullable=["agent"],
        )

    async def session_search(
        self,
        query: str,
        *,
        session_id: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        match: Literal["fragments", "prefix", "substring", "words"] | None = None,
        in_: list[Literal["context", "prompt", "reasoning", "reply", "summary", "title", "tool-call", "tool-result"]]
        | None = None,
        order: Literal["newest", "relevance"] | None = None,
        group: bool | None = None,
        after: int | None = None,
        before: int | None = None,
        cwd: str | None = None,
        top_level: bool | None = None,
        tag: str | None = None,
        tool: str | None = None,
        model: str | None = None,
        parent_session_id: str | None = None,
        meta: t.Object | None = None,
    ) -> t.Hits:
        """Find messages and titles: by default, text that has every word and "quoted phrase", last written first."""
        return await self._call_typed(
            t.Hits,
            "session.search",
            {
                "query": query,
                "sessionId": session_id,
                "limit": limit,
                "cursor": cursor,
                "match": match,
                "in": in_,
                "order": order,
                "group": group,
                "after": after,
                "before": before,
                "cwd": cwd,
                "topLevel": top_level,
                "tag": tag,
                "tool": tool,
                "model": model,
                "parentSessionId": parent_session_id,
                "meta": meta,
            },
        )

    async def session_stop(self, session_id: str, *, turn: int | None = None, discard: bool | None = None) -> t.Stopped:
        """Close the open turn as cancelled, keeping what was streamed. `discard` also retracts what the turn added."""
        return await self._call_typed(
            t.Stopped, "session.stop", {"sessionId": session_id, "turn": turn, "discard": discard}
        )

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
        merge_meta: t.Object | None = None,
    ) -> t.OneSession:
        """Set the given fields and leave the rest. A null `title` goes back to the first prompt.

        A null `cwd` clears it. `meta` sets all of it, whereas `mergeMeta` sets only its own keys, and removes null
        ones.
        """
        return await self._call_typed(
            t.OneSession,
            "session.update",
            {
                "sessionId": session_id,
                "title": title,
                "cwd": cwd,
                "pinned": pinned,
                "archived": archived,
                "tags": tags,
                "meta": meta,
                "mergeMeta": merge_meta,
            },
            nullable=["title", "cwd"],
        )

    async def session_verify(self, session_id: str) -> t.Verified:
        """Read a whole log, checking every checksum and event, and that it was not cut short. It writes nothing.

        `badAttachments` has the first 1,000 of its attachments that are missing, or whose bytes have changed. They
        are no `problem` of the log. Uploading the same bytes again heals one.
        """
        return await self._call_typed(t.Verified, "session.verify", {"sessionId": session_id})

    async def transcript_import(self, tools: list[str]) -> t.ImportStatus:
        """Start importing these tools' transcripts in the background. `gateway.status` follows it as
        `transcriptImport`.

        It is for the same callers as `transcript.scan`. It is a `conflict` while an import runs, and under `serve
        --watch`.
        """
        return await self._call_typed(t.ImportStatus, "transcript.import", {"tools": tools})

    async def transcript_scan(self) -> t.TranscriptScan:
        """Count the transcripts in each tool's usual place on the gateway's machine. A tool that has none is left
        out.

        It is `forbidden` unless the caller came straight to a gateway on loopback.
        """
        return await self._call_typed(t.TranscriptScan, "transcript.scan", {})

    async def trash_empty(self, session_id: str | None = None) -> t.Emptied:
        """Purge what is in the trash: all of it, or what has this id. A session that now has the id is not touched.

        `purged` is how many were removed.
        """
        return await self._call_typed(t.Emptied, "trash.empty", {"sessionId": session_id})

    async def trash_events(
        self,
        session_id: str,
        deleted_at: int,
        *,
        attachments: Literal["inline", "links"] | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> t.TrashedEvents:
        """What `session.events` gives, for a session in the trash. A cursor from before a redaction is a
        `conflict`.
        """
        return await self._call_typed(
            t.TrashedEvents,
            "trash.events",
            {
                "sessionId": session_id,
                "deletedAt": deleted_at,
                "attachments": attachments,
                "limit": limit,
                "cursor": cursor,
            },
        )

    async def trash_list(self, *, limit: int | None = None, cursor: str | None = None) -> t.TrashList:
        """Deleted sessions, most recently deleted first. They stay until they are restored or purged.

        `trashDays` is after how many days this gateway purges them by itself, or null if it never does.
        """
        return await self._call_typed(t.TrashList, "trash.list", {"limit": limit, "cursor": cursor})

    async def workspace_list(
        self, *, limit: int | None = None, cursor: str | None = None, archived: bool | None = None
    ) -> t.WorkspaceList:
        """A page of the folders that sessions have as their `cwd`, most recently prompted first.

        `count` and `updatedAt` are of the sessions that `session.list` gives for that `cwd` and the same
        `archived`.
        """
        return await self._call_typed(
            t.WorkspaceList, "workspace.list", {"limit": limit, "cursor": cursor, "archived": archived}
        )

    def sessions(
        self,
        *,
        cwd: str | None = None,
        no_cwd: bool = False,
        hide_blank: bool = False,
        top_level: bool = False,
        subagents: bool = False,
        archived: bool = False,
        pinned: bool | None = None,
        tag: str | None = None,
        tool: str | None = None,
        model: str | None = None,
        parent_session_id: str | None = None,
        meta: t.Object | None = None,
        after: int | None = None,
        before: int | None = None,
    ) -> AsyncGenerator[t.Summary, None]:
        """Every session that fits, most recently prompted first."""
        return all_items(
            partial(
                self.session_list,
                limit=200,
                cwd=cwd,
                no_cwd=no_cwd,
                hide_blank=hide_blank,
                top_level=top_level,
                subagents=subagents,
                archived=archived,
                pinned=pinned,
                tag=tag,
                tool=tool,
                model=model,
                parent_session_id=parent_session_id,
                meta=meta,
                after=after,
                before=before,
            )
        )

    async def search(
        self,
        query: str,
        *,
        session_id: str | None = None,
        match: Literal["fragments", "prefix", "substring", "words"] | None = None,
        in_: list[Literal["context", "prompt", "reasoning", "reply", "summary", "title", "tool-call", "tool-result"]]
        | None = None,
        order: Literal["newest", "relevance"] | None = None,
        group: bool = False,
        after: int | None = None,
        before: int | None = None,
        cwd: str | None = None,
        top_level: bool = False,
        tag: str | None = None,
        tool: str | None = None,
        model: str | None = None,
        parent_session_id: str | None = None,
        meta: t.Object | None = None,
        wait: float = 10,
    ) -> AsyncGenerator[t.Hit, None]:
        """Every hit, by default latest first. Sessions that are not indexed after `wait` seconds are left out."""
        async for hit in all_hits(
            partial(
                self.session_search,
                query,
                limit=100,
                session_id=session_id,
                match=match,
                in_=in_,
                order=order,
                group=group,
                after=after,
                before=before,
                cwd=cwd,
                top_level=top_level,
                tag=tag,
                tool=tool,
                model=model,
                parent_session_id=parent_session_id,
                meta=meta,
            ),
            wait,
        ):
            yield hit
