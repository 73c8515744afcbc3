"""Ranking and grouping a *window*: a run of matches, in the order written, that is short enough to read for one page.

Ranking every match of a common word would cost what the store costs. So a window is ranked on its own, and an older one
follows it. Where a window ends depends only on where it begins, so each of its pages finds it again.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from projections.paging import count_fitting
from projections.search.entries import LOWEST, Entry, Key, Selection
from projections.search.finder import BUDGET, Finder, Match

MOST_COUNTED = 1000  # of one session's matches
_MATCHES = 1000  # in a window
_FEWEST_SESSIONS, _MOST_SESSIONS = 20, 200  # in a window of groups
_SHORTLIST = 32  # A score favours short texts, so only a session's shortest matches are read to find its best.

Rank = tuple[int, int, int]  # a score and a key; the highest comes first


@dataclass
class Result:
    entry: Entry
    score: int = 0
    count: int | None = None  # of its session's matches, when grouped

    @property
    def rank(self) -> Rank:
        return self.score, *self.entry.key


class Window(NamedTuple):
    results: list[Result]
    newest: Key | None  # of its matches
    floor: Key  # The next window lies below this. It is LOWEST if there is none.


async def window_of_matches(finder: Finder, selection: Selection) -> Window:
    matches, work, floor = [], 0, None
    async for match in finder.matches(selection, _MATCHES):
        matches.append(match)
        work += finder.query.work(match.entry.size)
        if len(matches) == _MATCHES or work > BUDGET:
            floor = match.entry.key
            break
    results = [Result(*match) for match in await finder.scored(matches)]
    return Window(results, matches[0].entry.key if matches else None, floor or finder.gave_up_at or selection.floor)


@dataclass
class _Group:
    newest: Match
    count: int = 0
    shortlist: list[Match] = field(default_factory=list)

    def add(self, match: Match) -> None:
        self.count += 1
        self.shortlist.append(match)
        if len(self.shortlist) > 4 * _SHORTLIST:
            self.trim()

    def trim(self) -> list[Match]:
        self.shortlist.sort(key=lambda match: (-match.score, match.entry.size))
        del self.shortlist[_SHORTLIST:]
        return self.shortlist


class WindowOfGroups:
    """A session belongs to the window that has its newest match. Its older matches count too, wherever they lie."""

    def __init__(self, finder: Finder, top: Key) -> None:
        self._finder, self._top = finder, top  # Matches from `top` on were written after the first page was read.
        self._groups: dict[int, _Group] = {}
        self._done: set[int] = set()  # the sessions whose further matches are of no use

    async def read(self, selection: Selection) -> Window:
        floor = await self._fill(selection)
        while await self._drop_sessions_with_matches_from(selection.below):
            if floor == selection.floor or self._finder.gave_up_at:
                break
            floor = await self._fill(selection._replace(below=floor))  # The dropped sessions left room for more.
        if self._groups and floor != LOWEST:
            older = Selection(below=floor, only=self._groups, skip=self._done)
            async for match in self._finder.matches(older, _MATCHES):
                self._add(match)
        newest = max((group.newest.entry.key for group in self._groups.values()), default=None)
        return Window(await self._results(), newest, floor)

    async def _fill(self, selection: Selection) -> Key:
        """Add matches until the window is full. Returns how far down that took it."""
        matches = sum(group.count for group in self._groups.values())
        async for match in self._finder.matches(selection._replace(skip=self._done), _MATCHES):
            self._add(match)
            matches += 1
            if len(self._groups) >= (_FEWEST_SESSIONS if matches >= _MATCHES else _MOST_SESSIONS):
                return match.entry.key
        return self._finder.gave_up_at or selection.floor

    def _add(self, match: Match) -> None:
        if not (group := self._groups.get(session := match.entry.session)):
            group = self._groups[session] = _Group(match)
        group.add(match)
        if group.count == MOST_COUNTED:
            self._done.add(session)

    async def _drop_sessions_with_matches_from(self, key: Key) -> bool:
        """Earlier windows have shown those. False if there were none."""
        shown: set[int] = set()
        if self._groups and key < self._top:
            # One match settles a session, so the walk skips it from then on.
            newer = Selection(below=self._top, floor=key, only=self._groups, skip=shown)
            async for match in self._finder.matches(newer, _MOST_SESSIONS):
                shown.add(match.entry.session)
        for session in shown:
            del self._groups[session]
        self._done |= shown
        return bool(shown)

    async def _results(self) -> list[Result]:
        groups = self._groups
        if self._finder.query.order == "newest":
            return [Result(group.newest.entry, count=group.count) for group in groups.values()]
        matches = await self._finder.scored(
            [match for group in groups.values() for match in self._worth_reading(group)]
        )
        best = {match.entry.session: match for match in sorted(matches, key=lambda one: (one.score, one.entry.key))}
        return [Result(*match, groups[session].count) for session, match in best.items()]

    def _worth_reading(self, group: _Group) -> list[Match]:
        shortlist = group.trim()
        work = (0 if match.score else self._finder.query.work(match.entry.size) for match in shortlist)
        return shortlist[: count_fitting(work, _SHORTLIST, BUDGET // _MOST_SESSIONS)]
