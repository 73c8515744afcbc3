"""Turning an index's sums into a page of priced totals. It blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from operator import add
from typing import TYPE_CHECKING, Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from persistence.schema.events import encode
from persistence.schema.shapes import Shape
from projections.filters import Filters, matches
from projections.listing import Listing
from projections.paging import count_fitting, make_cursor
from projections.usage import PERIOD_MS, UsageSums
from projections.usage_rows import Tokens
from projections.workspaces import workspace_of

if TYPE_CHECKING:
    from gateway.usage.prices import PriceList, Rates

By = Literal["day", "model", "tool", "cwd", "session"]
Place = tuple[float, int, str]  # sorts the groups, highest first, and is what a cursor holds

_EPOCH = datetime.fromtimestamp(0, UTC)
_MODELS_NAMED = 20


class UsageTotal(Shape):
    replies: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    cost: float | None
    known_cost: float
    unpriced_replies: int


class ModelUsage(UsageTotal):
    model: str | None


class UsageGroup(UsageTotal, kw_only=True):
    key: str | None
    title: str | UnsetType | None = UNSET
    models: list[ModelUsage] | UnsetType = UNSET


class UsageReport(Shape):
    items: list[UsageGroup]
    next_cursor: str | None
    total: UsageTotal
    unpriced_models: list[str | None]
    pending: int


class _Tally:
    def __init__(self) -> None:
        self._replies, self._tokens = 0, Tokens(0, 0, 0, 0, 0)
        self._known_cost, self._unpriced = Decimal(0), 0

    def add(self, replies: int, tokens: Tokens, cost: Decimal | None) -> None:
        self._replies += replies
        self._tokens = Tokens._make(map(add, self._tokens, tokens))
        self._known_cost += cost or 0
        self._unpriced += replies if cost is None else 0

    def total(self) -> UsageTotal:
        return UsageTotal(
            replies=self._replies,
            input_tokens=self._tokens.input,
            output_tokens=self._tokens.output,
            cache_read_tokens=self._tokens.cache_read,
            cache_write_tokens=self._tokens.cache_write,
            reasoning_tokens=self._tokens.reasoning,
            cost=None if self._unpriced else float(self._known_cost),
            known_cost=float(self._known_cost),
            unpriced_replies=self._unpriced,
        )


def _listed(tallies: dict[str, _Tally]) -> list[ModelUsage] | UnsetType:
    return [ModelUsage(**asdict(tallies[model].total()), model=model or None) for model in sorted(tallies)] or UNSET


@dataclass(frozen=True)
class ReportRequest:
    by: By
    zone: tzinfo | None
    filters: Filters
    model: str | None
    session_id: str | None
    limit: int
    start: Place | None  # The page holds the groups that follow this place.
    with_models: bool

    def report(self, sums: UsageSums, prices: "PriceList") -> UsageReport:
        overall, tallies, unpriced = _Tally(), defaultdict[str, _Tally](_Tally), set[str]()
        of_models = defaultdict[str, defaultdict[str, _Tally]](lambda: defaultdict(_Tally))
        for (key, model, rates), (replies, *counts) in self._by_rates(sums, prices).items():
            tokens = Tokens._make(counts)
            cost = rates.cost(replies, tokens) if rates else None
            overall.add(replies, tokens, cost)
            tallies[key].add(replies, tokens, cost)
            if self.with_models:
                of_models[key][model].add(replies, tokens, cost)
            if cost is None:
                unpriced.add(model)
        titles = {session.id: session.title for session in sums.sessions} if self.by == "session" else {}
        groups = (
            UsageGroup(
                **asdict(tally.total()), key=key or None, title=titles.get(key, UNSET), models=_listed(of_models[key])
            )
            for key, tally in tallies.items()
        )
        models = [model or None for model in sorted(unpriced)[:_MODELS_NAMED]]
        return UsageReport(*self._page(groups), overall.total(), models, sums.pending)

    def _by_rates(self, sums: UsageSums, prices: "PriceList") -> dict[tuple[str, str, "Rates | None"], list[int]]:
        """Working out a price is slow, so whatever has the same group, model and rates is summed first."""
        wanted = [self.session_id in (None, one.id) and matches(one, self.filters) for one in sums.sessions]
        key_of = self._grouping(sums.sessions)
        summed: dict[tuple[str, str, Rates | None], list[int]] = {}
        for session, name, period, tier, *counts in sums.rows:
            model = name.decode()
            if wanted[session] and self.model in (None, model):
                when = _EPOCH + timedelta(milliseconds=period * PERIOD_MS)
                key = key_of(sums.sessions[session], model, when), model, prices.rates(model, when, tier)
                summed[key] = list(map(add, earlier, counts)) if (earlier := summed.get(key)) else counts
        return summed

    def _grouping(self, sessions: Sequence[Listing]) -> Callable[[Listing, str, datetime], str]:
        """What gives a group's key, which is empty where there is none."""
        match self.by:
            case "day":
                return lambda session, model, when: when.astimezone(self.zone).date().isoformat()
            case "model":
                return lambda session, model, when: model
            case "tool":
                return lambda session, model, when: session.tool or ""
            case "session":
                return lambda session, model, when: session.id
            case "cwd":  # A Windows folder has many spellings, and is shown in the latest.
                spellings = {workspace_of(one.cwd or ""): one.cwd or "" for one in sessions}
                return lambda session, model, when: spellings[workspace_of(session.cwd or "")]

    def _page(self, groups: Iterable[UsageGroup]) -> tuple[list[UsageGroup], str | None]:
        rest = [group for group in groups if not self.start or self._place(group) < self.start]
        rest.sort(key=self._place, reverse=True)
        taken = rest[: count_fitting(map(len, map(encode, rest)), self.limit)]
        return taken, make_cursor("usage", self.by, self._place(taken[-1])) if len(rest) > len(taken) else None

    def _place(self, group: UsageGroup) -> Place:
        if self.by == "day":
            return 0, 0, group.key or ""
        return group.known_cost, group.input_tokens + group.output_tokens, group.key or ""
