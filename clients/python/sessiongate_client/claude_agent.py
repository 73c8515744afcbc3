"""A session store for the Claude Agent SDK: `ClaudeAgentOptions(session_store=GatewayStore(client))`."""

import asyncio
import json
import secrets
import time
from contextlib import suppress
from weakref import WeakValueDictionary

from claude_agent_sdk import (
    SessionKey,
    SessionListSubkeysKey,
    SessionStore,
    SessionStoreEntry,
    SessionStoreListEntry,
    SessionSummaryEntry,
)

from sessiongate_client import Client, Conflict, NotFound, TurnClosed, TurnOpen
from sessiongate_client.claude_agent_attachments import attach
from sessiongate_client.claude_agent_log import (
    ENTRIES,
    META,
    Log,
    digest,
    gateway_id,
    parts,
    stored_form,
    tag_of,
    to_line,
    uuid_of,
)
from sessiongate_client.claude_agent_messages import Json, written_at

__all__ = ["GatewayStore"]

_REMEMBERED_LOGS = 128
_STUCK_SECONDS = 60


class GatewayStore(SessionStore):
    """Keeps each transcript, a subagent's too, as a gateway session that people can read and search."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._logs: dict[str, Log] = {}  # Least recently used first.
        self._failed: dict[str, tuple[str, str]] = {}  # By session: the digest and id of a batch that may be stored.
        self._mtime = 0

    @staticmethod
    def gateway_id(key: SessionKey) -> str:
        """The id of the gateway session that holds this transcript."""
        return gateway_id(key)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        session_id = gateway_id(key)
        lines = list(map(to_line, entries))
        if not lines:
            return
        content = digest(lines)
        # With a uuid in it, the same batch again is a retry. Without one, it is a retry only after a failure.
        batch = content if any(uuid_of(dict(entry)) for entry in entries) else secrets.token_hex(16)
        async with self._locks.setdefault(session_id, asyncio.Lock()):
            if (failed := self._failed.get(session_id)) and failed[0] == content:
                batch = failed[1]
            self._failed[session_id] = content, batch
            for number, part in enumerate(parts(lines)):
                await self._write(key, f"{batch}.{number}", part)
            del self._failed[session_id]

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        entries: dict[str | int, SessionStoreEntry] = {}
        try:
            async for event in self._client.events(gateway_id(key), attachments="links"):
                if event["type"] == ENTRIES:
                    batch = [json.loads(line) for line in event["data"]["lines"]]
                    for at, path in json.loads(event["data"].get("attached", "[]")):
                        await attach(self._client, batch[at], path)
                    for entry in batch:
                        entries[uuid_of(entry) or len(entries)] = entry
        except NotFound:
            return None
        return list(entries.values()) or None

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        summaries = await self.list_session_summaries(project_key)
        return [{"session_id": each["session_id"], "mtime": each["mtime"]} for each in summaries]

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        return [
            {"session_id": each["key"]["session_id"], "mtime": each["mtime"], "data": each["data"]}
            for each in await self._listed(project_key)
        ]

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        return sorted(each["key"]["subpath"] for each in await self._listed(key["project_key"], key["session_id"]))

    async def delete(self, key: SessionKey) -> None:
        """Move a transcript to the gateway's trash, and with a main transcript those of its subagents."""
        children = [] if key.get("subpath") is not None else await self._listed(key["project_key"], key["session_id"])
        # The parent goes last, so a delete that fails half way leaves something in the list to delete again.
        for session_id in [*(gateway_id(each["key"]) for each in children), gateway_id(key)]:
            async with self._locks.setdefault(session_id, asyncio.Lock()):
                self._logs.pop(session_id, None)
                with suppress(NotFound):
                    await self._client.call("session.delete", sessionId=session_id)

    async def _write(self, key: SessionKey, batch: str, lines: list[str]) -> None:
        refused_at = None
        while True:
            peek = await self._peek(key, lines[0])
            try:
                return await self._commit(key, batch, lines, peek)
            except (Conflict, NotFound, TurnClosed, TurnOpen):
                # Each refusal should mean that another writer got on. If none did, trying again cannot help.
                if refused_at == (refused_at := (peek["seq"], peek["session"]["meta"])):
                    raise

    async def _peek(self, key: SessionKey, first_line: str) -> Json:
        session_id = gateway_id(key)
        with suppress(NotFound):
            return await self._client.call("session.peek", sessionId=session_id)
        now = time.time_ns() // 10**6
        params: Json = {"createdAt": min(written_at(json.loads(first_line)) or now, now)}
        if key.get("subpath"):
            params["parentSessionId"] = gateway_id({"project_key": key["project_key"], "session_id": key["session_id"]})
        await self._client.call("session.create", sessionId=session_id, **params)
        return await self._client.call("session.peek", sessionId=session_id)

    async def _commit(self, key: SessionKey, batch: str, lines: list[str], peek: Json) -> None:
        log = await self._caught_up(key, peek)
        if batch in log.batches or not (lines := log.unseen(lines)):
            return
        fields, attachments = stored_form(lines)
        for content in attachments:
            await self._client.upload(content)
        self._mtime = max(time.time_ns() // 10**6, self._mtime + 1)
        events = log.commit(batch, lines, fields, peek, self._mtime)
        stored = await self._client.call(
            "session.append", sessionId=gateway_id(key), events=events, baseSeq=peek["seq"]
        )
        log.take(events[0]["data"])
        log.seq = stored["seq"]

    async def _caught_up(self, key: SessionKey, peek: Json) -> Log:
        session_id = gateway_id(key)
        log = self._logs.pop(session_id, None)
        origin = peek["session"]["meta"].get(META, {}).get("origin")
        if log is None or log.seq > peek["seq"] or (log.origin, log.log_id) != (origin, peek.get("logId")):
            log = Log(key.copy(), log_id=peek.get("logId"))
        if log.seq < peek["seq"]:
            async for event in self._client.events(session_id, after_seq=log.seq, attachments="links"):
                if event["seq"] > peek["seq"]:
                    break
                if event["type"] == ENTRIES:
                    log.take(event["data"])
                log.seq = event["seq"]
        self._logs[session_id] = log
        if len(self._logs) > _REMEMBERED_LOGS:
            del self._logs[next(iter(self._logs))]
        return log

    async def _listed(self, project_key: str, parent: str | None = None) -> list[Json]:
        """The list data of a project's transcripts, or of those below one of them."""
        await self._await_index()
        tag = tag_of(project_key, parent)
        rows = await self._rows(tag, archived=False) | await self._rows(tag, archived=True)
        found = []
        for session_id, row in rows.items():
            if META not in row["meta"]:
                continue
            listed = json.loads(row["meta"][META]["listed"])
            key = listed["key"]
            scope = key["project_key"], key["session_id"] if key.get("subpath") else None
            # A fork made in the gateway has the same tag and meta, under another id.
            if scope == (project_key, parent) and gateway_id(key) == session_id:
                found.append(listed)
        return found

    async def _await_index(self) -> None:
        """A cold session that awaits indexing may lack its tag, and a resume would then go on without it."""
        fewest, since = None, 0.0
        while pending := (await self._client.call("gateway.status"))["pendingRows"]:
            if fewest is None or pending < fewest:
                fewest, since = pending, time.monotonic()
            if time.monotonic() - since > _STUCK_SECONDS:
                raise TimeoutError(
                    f"the gateway is not indexing its {pending} pending sessions, so lists are incomplete"
                )
            await asyncio.sleep(0.02)

    async def _rows(self, tag: str, *, archived: bool) -> dict[str, Json]:
        async def page_at(cursor: str | None) -> Json:
            return await self._client.call("session.list", tag=tag, archived=archived, limit=1000, cursor=cursor)

        page = await page_at(None)
        rows = page["items"]
        if page["nextCursor"]:
            while page["nextCursor"]:
                page = await page_at(page["nextCursor"])
                rows += page["items"]
            rows += (await page_at(None))["items"]  # A session prompted meanwhile has moved to the top.
        return {row["sessionId"]: row for row in rows}
