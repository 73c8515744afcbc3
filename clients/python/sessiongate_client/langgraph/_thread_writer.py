"""Writes to one thread, and remembers what saves the next write from reading it again."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from .._client import Client
from .._errors import Conflict, NotFound, TurnClosed, TurnOpen
from ._codec import Codec, Tree, digest, pack
from ._history import Fingerprint, change_to
from ._layout import ROOT, Json
from ._reader import Reader
from ._sharing import ItemIndex, Sharer, Source
from ._snapshot import Snapshot

_ATTEMPTS = 100


@dataclass
class Commit:
    """One attempt at a write, which is stored whole or not at all."""

    reader: Reader
    history: list[Fingerprint]
    latest: dict[str, str | None]  # the ids that it makes the latest, by namespace
    edits: list[tuple[str, Json]] = field(default_factory=list)
    events: list[Json] = field(default_factory=list)
    labels: Json = field(default_factory=dict)
    sharers: dict[int, Sharer] = field(default_factory=dict)  # by the index of their record in `events`


class ThreadWriter:
    """Every commit has a `baseSeq`, so if someone else changes the history, we learn it before we rely on ours."""

    def __init__(self, client: Client, codec: Codec, session_id: str) -> None:
        self.codec = codec
        self._client = client
        self._session_id = session_id
        self._writing = asyncio.Lock()
        self._item_index = ItemIndex()
        self._log_id: str | None = None
        self._created_at: int | None = None  # of the session that the run is in, to tell it from a later one
        self._snapshot: Snapshot | None = None  # as of our last commit
        self._history: list[Fingerprint] = []
        self._latest: dict[str, str | None] = {}
        self._seen_seq: int | None = None  # The run that is under way loaded or wrote the history up to here.
        self._unseen: dict[str, Tree] = {}  # the messages that others have added during that run, by id

    async def reader(self, thread_id: object, *, loads_root: bool = False, starts_run: bool = False) -> Reader | None:
        try:
            snapshot = await Snapshot.take(self._client, self.codec, self._session_id)
        except NotFound:
            snapshot = None
        async with self._writing:
            if not snapshot or snapshot.peek["logId"] != self._log_id:  # It is new to us, deleted or redacted.
                self._forget()
                self._log_id = snapshot.peek["logId"] if snapshot else None
            elif self._snapshot and self._snapshot.seq < snapshot.seq:  # Someone else has written to it.
                self._snapshot = None
            if starts_run:
                # Loading refills the index, so clearing it drops the items that the state no longer uses.
                self._item_index, self._latest = ItemIndex(), {}
            if loads_root:
                self._seen_seq, self._unseen = snapshot.seq if snapshot else -1, {}
                self._created_at = snapshot.created_at if snapshot else None
        return Reader(snapshot, self._item_index, thread_id) if snapshot else None

    async def write(self, prepare: Callable[[Commit], Awaitable[None]]) -> None:
        async with self._writing:
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    snapshot = self._snapshot or await self._catch_up()
                    await prepare(commit := Commit(Reader(snapshot, self._item_index, None), self._history, {}))
                    return await self._send(commit, snapshot)
                except NotFound:
                    self._forget()
                    if self._created_at is not None:  # To make it again would bring back all that was deleted.
                        raise
                    await self._client.session_create(self._session_id)
                except (Conflict, TurnOpen, TurnClosed):
                    self._snapshot = None
                    await asyncio.sleep(random.uniform(0, attempt / 200))
                except BaseException:  # The commit may have been stored.
                    self._snapshot = None
                    raise
        raise Conflict(f"others kept changing the session {self._session_id!r} while a checkpoint was being saved")

    def start_afresh(self) -> None:
        """The next write may create the session, even if it was deleted."""
        self._created_at = None

    async def latest(self, commit: Commit, namespace: str) -> str | None:
        if namespace not in self._latest:
            self._latest[namespace] = await commit.reader.snapshot.latest(namespace)
        return self._latest[namespace]

    async def set_history(self, commit: Commit, messages: list[Tree]) -> None:
        """Make these the history. Messages that the run has not seen stay at the end, for the next run."""
        unseen = [tree for tree in self._unseen.values() if tree not in messages]
        change = change_to([*messages, *unseen], commit.history, self.codec)
        commit.history = change.after
        if change.needs_replacement():
            commit.edits = change.replacement(await commit.reader.snapshot.stored_history())
        else:
            commit.edits = change.edits()
        if change.drops_start():  # A title that came from the first prompt would go with it.
            commit.labels["title"] = (await self._client.session_peek(self._session_id))["session"]["title"]

    def add_record(self, commit: Commit, event_type: str, fields: Callable[[Sharer], Json]) -> None:
        history_seq = None if commit.edits else commit.reader.snapshot.seq
        sharer = commit.sharers[len(commit.events)] = Sharer(self._item_index, history_seq, commit.history)
        record = fields(sharer) | {"name": sharer.name, "items": sharer.items}
        commit.events.append({"type": event_type, "data": self.codec.seal(record)})

    async def _catch_up(self) -> Snapshot:
        snapshot = await Snapshot.take(self._client, self.codec, self._session_id)
        if self._created_at not in (None, snapshot.created_at):
            raise NotFound(f"session {self._session_id!r} was deleted while a graph was running in it")
        self._created_at = snapshot.created_at
        if snapshot.peek["logId"] != self._log_id:
            self._forget()
        trees, unseen = await snapshot.trees(), await self._unseen_ids(snapshot)
        self._history = [Fingerprint(id, digest(pack(tree))) for id, tree in trees.items()]
        self._unseen = {id: tree for id, tree in trees.items() if id in unseen}
        self._snapshot, self._log_id, self._latest = snapshot, snapshot.peek["logId"], {}
        self._seen_seq = snapshot.seq
        return snapshot

    async def _unseen_ids(self, snapshot: Snapshot) -> set[str]:
        if self._seen_seq is None or self._seen_seq >= snapshot.seq:
            return set(self._unseen)
        if await snapshot.latest(ROOT) != await snapshot.as_of(self._seen_seq).latest(ROOT):
            return set()  # Another run has written, and the history follows whichever has the latest checkpoint.
        return self._unseen.keys() | await snapshot.ids_added_since(self._seen_seq)

    async def _send(self, commit: Commit, snapshot: Snapshot) -> None:
        if not commit.events:
            return
        turn, ending = snapshot.peek["turn"], []
        events = []
        # If someone has prompted through the gateway, we join their turn. A session with no turn would look blank.
        if not snapshot.peek["session"]["running"] and (commit.edits or (not turn and commit.latest.get(ROOT))):
            turn += 1
            events.append({"type": "turn/start", "turn": turn, "data": {}})
            ending.append({"type": "turn/end", "turn": turn, "data": {"status": "completed"}})
        events += [{"type": kind, "turn": turn, "data": data} for kind, data in commit.edits]
        if commit.labels:
            events.append({"type": "session/update", "data": commit.labels})
        # The records follow the messages but are inside their turn, so a fork at a message has its checkpoint.
        events += commit.events + ending
        written = await self._client.call(
            "session.append", sessionId=self._session_id, events=events, baseSeq=snapshot.seq
        )
        first_seq = written["seq"] - len(ending) - len(commit.events) + 1
        for index, sharer in commit.sharers.items():
            self._item_index.note(Source(sharer.name, first_seq + index), 0, sharer.digests)
        snapshot.peek |= {"seq": written["seq"], "turn": turn}
        snapshot.peek["session"] |= commit.labels
        self._history, self._seen_seq = commit.history, written["seq"]
        self._latest |= commit.latest

    def _forget(self) -> None:
        self._snapshot, self._item_index = None, ItemIndex()
        self._seen_seq, self._unseen = None, {}
