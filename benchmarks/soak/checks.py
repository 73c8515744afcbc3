"""Reading through the API, and holding each answer against the ledger. A session is checked between its writes."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from typing import Any

from benchmarks.corpus import Json, WrongAnswer
from benchmarks.soak.ledger import Session, compare, id_at, of_event, of_message
from benchmarks.soak.proxy import PATIENCE_SECONDS, Proxy


class Checker:
    def __init__(self, proxy: Proxy, side: int, *, final: bool = False) -> None:
        """A list or search may lack something while it says that work is `pending`. A `final` check waits for that."""
        self._proxy, self._side, self._final = proxy, side, final

    async def everything(self, session: Session) -> None:
        await self.log(session)
        await self.history(session)
        await self.search(session, session.id, range(len(session.messages)))  # Each message has this word.
        for place, version in enumerate(session.versions):
            if version > 1:
                await self.search_for_message(session, place)
        for link in session.attachments:
            await self.attachment(session, link)
        verified = await self._call(session.owner, "session.verify", sessionId=session.id)
        if verified["problem"] or verified["badAttachments"] or verified["events"] != len(session.events):
            raise WrongAnswer(f"session.verify of {session}, which has {len(session.events)} events: {verified}")

    async def log(self, session: Session) -> None:
        events, more = list[Json](), True
        while more:
            page = await self._call(session.owner, "session.events", sessionId=session.id, afterSeq=len(events) - 1)
            events, more = events + page["events"], page["hasMore"]
        compare(f"the log of {session}", list(map(of_event, events)), session.events)
        compare(f"the seqs of {session}", [event["seq"] for event in events], range(len(events)))

    async def history(self, session: Session) -> None:
        page = await self._call(session.owner, "history.page", sessionId=session.id, limit=1000)
        compare(f"the history of {session}", [of_message(item["message"]) for item in page["items"]], session.messages)
        versions = [item["version"] for item in page["items"]]
        compare(f"the versions in {session}", versions, session.versions)

    async def search_for_message(self, session: Session, place: int) -> None:
        await self.search(session, session.word(place, version := session.versions[place]), [place])
        if version > 1:
            await self.search(session, session.word(place, version - 1), [])

    async def search(self, session: Session, word: str, places: Sequence[int]) -> None:
        hits, complete = await self._all_pages(session.owner, "session.search", query=word)
        found = [f"{hit['sessionId']}/{hit['messageId']}" for hit in hits]
        expected = [f"{session.id}/{id_at(place)}" for place in places]
        _same(f"a search by {session.owner} for {word}", found, expected, complete)

    async def search_for_common_word(self, owner: str, word: str) -> None:
        """Every message has the word, whoever owns it."""
        page = await self._call(owner, "session.search", query=word)
        _own_and_not_empty(f"a search for {word}", owner, page)

    async def first_page(self, owner: str) -> None:
        _own_and_not_empty("the first page of the list", owner, await self._call(owner, "session.list"))

    async def listed(self, sessions: Sequence[Session], **filters: Any) -> None:
        """These are all the sessions of one owner that pass the filters."""
        rows, complete = await self._all_pages(owner := sessions[0].owner, "session.list", **filters)
        _same(f"the list of {owner}", [row["sessionId"] for row in rows], [one.id for one in sessions], complete)

    async def attachment(self, session: Session, link: str) -> None:
        what = f"the attachment {link} of {session}"
        content = await self._proxy.persist(self._side, what, lambda to: to.request(session.owner, "GET", link))
        if link != link_to(content):
            raise WrongAnswer(f"{what} came back as {len(content):,} other bytes")

    async def _all_pages(self, owner: str, method: str, **params: Any) -> tuple[list[Json], bool]:
        items, complete, cursor = list[Json](), True, None
        while True:
            page = await self._call(owner, method, limit=1000, cursor=cursor, **params)
            items, complete = items + page["items"], complete and not page["pending"]
            if not (cursor := page["nextCursor"]):
                return items, complete

    async def _call(self, owner: str, method: str, **params: Any) -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            answer = await self._proxy.call(self._side, owner, method, **params)
            if answer.get("status") != "preparing" and not (self._final and answer.get("pending")):
                return answer
            await asyncio.sleep(0.2)
        raise WrongAnswer(f"{method} of {owner} was still waiting for the index after {PATIENCE_SECONDS} s")


def link_to(content: bytes) -> str:
    return f"/blobs/{hashlib.sha256(content).hexdigest()}"


def _same(what: str, found: list[str], expected: list[str], complete: bool) -> None:
    missing, extra = set(expected) - set(found), set(found) - set(expected)
    if (complete and missing) or extra or len(found) > len(set(found)):
        repeats = len(found) - len(set(found))
        raise WrongAnswer(f"{what} lacks {sorted(missing)[:5]}, adds {sorted(extra)[:5]} and repeats {repeats}")


def _own_and_not_empty(what: str, owner: str, page: Json) -> None:
    ids = [item["sessionId"] for item in page["items"]]
    if not (ids or page["pending"]) or not all(id.startswith(owner) for id in ids):
        raise WrongAnswer(f"{what} gave {owner} the sessions {ids}")
