"""The client: typed methods, and the iterators and the turn helper that are built on them."""

from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Literal

from . import types as t
from ._attachments import Source, download, upload
from ._errors import Damaged, InvalidParams
from ._feeds import follow_list, follow_session
from ._methods import Methods
from ._prompts import take_prompts
from ._turn import Turn, run_turn

_PAGE = 1000
_Attachments = Literal["inline", "links"] | None


class Client(Methods):
    """With no `url`: SESSIONGATE_URL, else the gateway that runs on SESSIONGATE_DATA or on the default folder."""

    async def history(
        self,
        session_id: str,
        *,
        newest_first: bool = False,
        as_of_seq: int | None = None,
        attachments: _Attachments = None,
    ) -> AsyncGenerator[t.Item, None]:
        """The messages of one snapshot. If the log is damaged, `Damaged` follows those that can be read."""
        fetch = partial(self.history_page, session_id, limit=100 if newest_first else _PAGE, attachments=attachments)
        try:
            page = await fetch(as_of_seq=as_of_seq, oldest=None if newest_first else True)
        except InvalidParams:  # A gateway of an earlier release has no `oldest`, so the loop below walks back to it.
            page = await fetch(as_of_seq=as_of_seq)
        damage = page.get("damage")
        while not newest_first and page["olderCursor"]:
            page = await fetch(cursor=page["olderCursor"])
        while True:
            for item in reversed(page["items"]) if newest_first else page["items"]:
                yield item
            if not (cursor := page["olderCursor"] if newest_first else page["newerCursor"]):
                break
            page = await fetch(cursor=cursor)
        if damage := damage or page.get("damage"):
            raise Damaged(damage["cause"])

    async def events(
        self,
        session_id: str,
        after_seq: int = -1,
        *,
        before_seq: int | None = None,
        types: list[str] | None = None,
        newest: bool = False,
        attachments: _Attachments = None,
    ) -> AsyncGenerator[t.Event, None]:
        """The stored events between two seqs, or only those of some `types`, oldest first or `newest` first.

        If the log is damaged, `Damaged` follows those that can be read.
        """
        fetch = partial(self.session_events, session_id, types=types, newest=newest or None, attachments=attachments)
        limit = 1 if newest else _PAGE  # Whoever reads from the end mostly wants few, so those pages start short.
        while True:
            page = await fetch(after_seq=after_seq, before_seq=before_seq, limit=limit)
            limit = min(10 * limit, _PAGE)
            for event in page["events"]:
                after_seq, before_seq = (after_seq, event["seq"]) if newest else (event["seq"], before_seq)
                yield event
            if "damage" in page:
                raise Damaged(page["damage"]["cause"])
            if not page["hasMore"]:
                return

    def subscribe(
        self, session_id: str, after_seq: int = -1, *, attachments: _Attachments = None, log_id: str | None = None
    ) -> AsyncGenerator[t.Event, None]:
        """Every event after `after_seq`, stored or yet to come, once and in order.

        Raises `NotFound` once the log is deleted or replaced, as by a redaction. To learn of a replacement since
        `session_open`, pass its `logId` as `log_id`.
        """
        return follow_session(self, self._link, session_id, after_seq, attachments, log_id)

    def subscribe_list(self) -> AsyncGenerator[t.ListChange, None]:
        """Changes to the list. A `reset` comes first and after each reconnect: load the list then."""
        return follow_list(self._link)

    def waiting_prompts(self) -> AsyncGenerator[t.WaitingPrompt, None]:
        """Every owner's prompts that nobody has begun to answer, oldest first. This needs the shared token.

        Each is claimed as you ask for it, so no other worker gets it. Answer it through `as_owner`, with `turn` and the
        prompt's `turn` as its `number`.
        """
        return take_prompts(self, self._link.retry_for)

    async def upload(self, source: Source) -> str:
        """Store bytes, the file at a path, a binary file or an async iterable of bytes. Returns the URL for a block."""
        return await upload(self._link, source)

    def download(self, url: str, *, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes, None]:
        """The bytes `[start:end]` of a link or a `data:` URL, in pieces. Any other URL raises `InvalidParams`."""
        return download(self._link, url, start, end)

    def turn(
        self,
        session_id: str,
        prompt: t.Content | None = None,
        *,
        number: int | None = None,
        timeout: float = 120,
        heartbeat: float = 5,
    ) -> AbstractAsyncContextManager[Turn]:
        """Run a turn for the length of the block: a new one, or with no `prompt` the open one that awaits an agent.

        `number` takes over that open turn, even from another agent. A new turn is closed by the gateway after
        `timeout` seconds with no sign of life; one is sent every `heartbeat` seconds, or oftener if that needs it.
        """
        return run_turn(self, session_id, prompt, number, timeout, heartbeat)
