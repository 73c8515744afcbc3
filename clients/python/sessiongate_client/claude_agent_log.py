"""How a Claude transcript is laid out in a gateway session. No I/O.

Entries are kept as JSON text in `x-claude-entries` events, which alone are loaded. Text escapes the gateway's limits
on depth, integers and surrogates. Large Base64 is stored as links, whose places are in the event's `attached`.
Messages, the title and the list's data are derived, in the same commit.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from claude_agent_sdk import SessionKey, SessionSummaryEntry, fold_session_summary

from sessiongate_client.claude_agent_attachments import detach
from sessiongate_client.claude_agent_messages import Json, clean, messages_of

__all__: list[str] = []

ENTRIES = "x-claude-entries"
META = "claudeAgent"
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}  # Best first.
_EVENTS = {"user": "user/message", "assistant": "assistant/message", "tool": "tool/result"}
_PART_BYTES = 4 * 2**20
_SHOWN_BYTES = 16 * 2**20  # A larger entry and its readable copy might not fit in one request.


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def gateway_id(key: SessionKey) -> str:
    subpath = key.get("subpath")
    if subpath == "":
        raise ValueError("subpath is empty; leave it out for the main transcript")
    hint = re.sub(r"[^a-z0-9]", "", key["session_id"].lower())[:8]
    return f"claude-{hint}-{digest(key['project_key'], key['session_id'], subpath)}"


def tag_of(project_key: str, parent: str | None = None) -> str:
    """The tag of a project's sessions, or of one session's subagents. Keys are checked too, so it can be short."""
    return f"claude:{digest(project_key, parent)[:12]}"


def uuid_of(entry: Json) -> str | None:
    uuid = entry.get("uuid")
    return uuid if isinstance(uuid, str) and uuid else None


def parts(lines: list[str]) -> Iterator[list[str]]:
    """Runs of lines that fit in a request."""
    start = size = 0
    for at, line in enumerate(lines):
        if size and size + len(line) > _PART_BYTES:
            yield lines[start:at]
            start, size = at, 0
        size += len(line)
    yield lines[start:]


def to_line(entry: object) -> str:
    return json.dumps(entry, separators=(",", ":"))


def stored_form(lines: list[str]) -> tuple[Json, set[bytes]]:
    """The fields of the event that holds these entries, and the attachments that must be uploaded before it."""
    entries = [json.loads(line) for line in lines]
    found = [(at, path, content) for at, entry in enumerate(entries) for path, content in detach(entry)]
    if not found:
        return {"lines": lines}, set()
    attached = json.dumps([[at, path] for at, path, _ in found])  # As text, because a key may hold a lone surrogate.
    return {"lines": list(map(to_line, entries)), "attached": attached}, {content for _, _, content in found}


@dataclass
class Log:
    """What a writer must know of a session's events up to `seq`."""

    key: SessionKey
    origin: str | None = None  # The first batch's nonce, which tells this log from a deleted one with its id.
    log_id: str | None = None  # A redaction changes this, and what we remember may then hold the text that it removed.
    seq: int = -1
    summary: SessionSummaryEntry | None = None
    batches: set[str] = field(default_factory=set)
    uuids: set[str] = field(default_factory=set)
    lines: set[str] = field(default_factory=set)  # Digests of the entries that have a uuid.
    titles: dict[str, str] = field(default_factory=dict)

    def take(self, data: Json) -> None:
        entries = [json.loads(line) for line in data["lines"]]
        self.origin = self.origin or data["nonce"]
        self.batches.add(data["batch"])
        self.summary = self._fold(entries)
        self.titles |= _titles(entries)
        for entry in entries:
            if uuid := uuid_of(entry):
                self.uuids.add(uuid)
                self.lines.add(_identity(entry))

    def unseen(self, lines: list[str]) -> list[str]:
        fresh, met = [], set()
        for line in lines:
            entry = json.loads(line)
            if uuid_of(entry):
                if (identity := _identity(entry)) in self.lines or identity in met:
                    continue
                met.add(identity)
            fresh.append(line)
        return fresh

    def commit(self, batch: str, lines: list[str], stored: Json, peek: Json, mtime: int) -> list[Json]:
        """The events that store `lines`, the entries first. They fail if another writer came after `peek`."""
        entries = [json.loads(line) for line in lines]
        data = {"batch": batch, "nonce": secrets.token_hex(8), **stored}
        shown = list(self._shown(entries, lines))
        if peek["session"]["running"]:
            # Someone prompted through the gateway. Join that turn; an edit makes a rival's `baseSeq` fail.
            turn = peek["turn"]
            shown.append(("message/retract", {"messageIds": [data["nonce"]]}))
        else:
            # Two writers cannot both start the same turn.
            turn = peek["turn"] + 1
            shown = [("turn/start", {}), *shown, ("turn/end", {"status": "completed"})]
        labels = self._labels(entries, peek["session"], self.origin or data["nonce"], mtime)
        return [
            {"type": ENTRIES, "data": data},
            *({"type": kind, "turn": turn, "data": body} for kind, body in shown),
            {"type": "session/update", "data": labels},
        ]

    def _fold(self, entries: list[Any]) -> SessionSummaryEntry | None:
        return None if self.key.get("subpath") else fold_session_summary(self.summary, self.key, entries)

    def _shown(self, entries: list[Json], lines: list[str]) -> Iterator[tuple[str, Json]]:
        met = set()
        for entry, line in zip(entries, lines, strict=True):
            uuid = uuid_of(entry) or secrets.token_hex(16)
            # An id that ends in "-text" could be that of another entry's second message.
            message_id = uuid if re.fullmatch(r"[\w-]{1,100}(?<!-text)", uuid, re.ASCII) else f"#{digest(uuid)}"
            for message in messages_of(entry, message_id, subagent=bool(self.key.get("subpath"))):
                if len(line) > _SHOWN_BYTES:
                    message |= {"role": "user", "source": {"kind": "context"}, "content": "[Too large to show]"}
                again = uuid in self.uuids or uuid in met
                yield "message/upsert" if again else _EVENTS[message["role"]], {"message": message}
            met.add(uuid)

    def _labels(self, entries: list[Json], session: Json, origin: object, mtime: int) -> Json:
        """Changes no more than it must, so that labels set in the gateway stay."""
        key, summary = self.key, self._fold(entries)
        listed = {"key": key, "mtime": mtime, "data": summary and summary["data"]}
        labels: Json = {"meta": session["meta"] | {META: {"origin": origin, "listed": json.dumps(listed)}}}
        tag = tag_of(key["project_key"], key["session_id"] if key.get("subpath") else None)
        if tag not in session["tags"]:
            labels["tags"] = [*session["tags"], tag]
        if (title := _best(self.titles | _titles(entries))) != _best(self.titles):
            labels["title"] = title
        folders = (entry["cwd"] for entry in entries if isinstance(entry.get("cwd"), str))
        if session["cwd"] is None and (cwd := next(filter(None, folders), None)):
            labels["cwd"] = clean(cwd)
        return labels


def _identity(entry: Json) -> str:
    """The same for an entry and for its stored form."""
    detach(entry := json.loads(to_line(entry)))
    return digest(json.dumps(entry, sort_keys=True))


def _titles(entries: list[Json]) -> dict[str, str]:
    return {
        kind: clean(entry[name]).strip()[:500]
        for entry in entries
        for kind, name in _TITLES.items()
        if entry.get("type") == kind and isinstance(entry.get(name), str)
    }


def _best(titles: dict[str, str]) -> str | None:
    return next(filter(None, map(titles.get, _TITLES)), None)
