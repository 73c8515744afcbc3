"""The method that totals tokens and their cost."""

import asyncio
import importlib
from typing import Annotated, Any, Literal

from msgspec import Meta

from gateway.access import READ
from gateway.rpc.table import Call, Limit, method, with_filters
from gateway.usage.report import By, Place, ReportRequest, UsageReport
from gateway.usage.zones import zone_named
from persistence.schema.shapes import MAX_INT, Id, Shape, Time
from projections.filters import USAGE_FILTERS, filters_in
from projections.paging import read_cursor
from projections.usage import UsageQuery


class _UsageParams(Shape):
    by: By = "day"
    time_zone: Annotated[str, Meta(max_length=100)] = "UTC"
    after: Time | None = None
    before: Time | None = None
    model: str | None = None
    session_id: Id | None = None
    with_models: bool = False
    limit: Limit = 50
    cursor: str | None = None


UsageParams: Any = with_filters(_UsageParams, USAGE_FILTERS)


@method("gateway.usage", needs=READ, read_only=True)
async def usage(call: Call, params: UsageParams) -> UsageReport:
    """Tokens and their cost in US dollars, in groups: the latest day first, or else the highest known cost.

    `total` covers all pages. `after`, `before` and `model` choose replies, and the other filters choose sessions. A
    reply that forks share counts once, in the earliest of them. `timeZone` is an IANA name or an offset like `+05:30`.
    `cost` is null if any of the replies has no known price, and `knownCost` is then that of the others.
    `withModels` gives each group its `models`, with the share of each.
    """
    scope, zone = call.caller.scope, zone_named(params.time_zone)
    cursor: Any = tuple[Literal["usage"], Literal[params.by], Place]  # type: ignore[valid-type]
    start = None if params.cursor is None else read_cursor(params.cursor, cursor)[2]
    within = None if params.session_id is None else (await call.find(params.session_id)).name
    filters = filters_in(params, USAGE_FILTERS)
    request = ReportRequest(
        params.by, zone, filters, params.model, params.session_id, params.limit, start, params.with_models
    )
    async with call.gateway.budget.usage_reports.slot(scope):
        prices = await asyncio.to_thread(importlib.import_module, "gateway.usage.prices")
        times = params.after or 0, MAX_INT if params.before is None else params.before
        sums = await call.gateway.index.usage(UsageQuery(scope, *times, prices.TIERS, within))
        return await asyncio.to_thread(request.report, sums, prices.PriceList())
