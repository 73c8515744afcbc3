"""Search on the table `words`, which holds each current message's tokens between spaces."""

from functools import partial
from typing import Any

from persistence.postgres.database import Fetch
from persistence.schema.shapes import MAX_INT
from projections.listing import decode_listing
from projections.postgres.history import read_bodies
from projections.postgres.queries import SQL, conditions_of
from projections.search import Found, Match, Query
from projections.tokens import spaced_tokens


async def search(fetch: Fetch, query: Query, sid: int | None) -> Found:
    phrases = list(filter(None, (spaced_tokens(" ".join(phrase)) for phrase in query.phrases)))
    if not phrases:
        return Found()
    conditions, values = conditions_of(query.filters)
    values["time"], values["id"] = query.before or (MAX_INT, MAX_INT)
    values["tokens"] = list({token for phrase in phrases for token in phrase.split(" ") if token})
    # Tokens hold none of LIKE's special characters, so they need no escaping.
    values["phrases"] = [f"%{phrase}%" for phrase in phrases if phrase.count(" ") > 2]

    async def find(candidates: str) -> list[Any]:
        sql = SQL.search.format(candidates=candidates, conditions=conditions)
        return await fetch(sql, scope=query.scope, sid=sid, count=query.limit + 1, **values)

    await fetch("SET LOCAL plan_cache_mode = force_custom_plan")
    # The planner cannot tell a rare word from a common one, and walks the whole table for it. So we first look among
    # the newest messages, where a common word fills its page, and only then collect all matches by their tokens.
    rows = await find(SQL.among_newest.format(within="scope = :scope" if sid is None else "sid = :sid"))
    if len(rows) <= query.limit:
        rows = await find(SQL.by_token if sid is None else SQL.in_session)
    found = [Match((row["time"], row["id"]), decode_listing(row["listing"]), row["id"], row["size"]) for row in rows]
    return await query.page(found, partial(read_bodies, fetch))
