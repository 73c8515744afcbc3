"""Scratch databases on the PostgreSQL server that a run was given."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import asyncpg


@contextmanager
def scratch_database(url: str | None) -> Iterator[list[str]]:
    """The flags for a new database on that server, which is dropped afterwards. With no URL there are none."""
    if url is None:
        yield []
        return
    name = f"sessiongate_bench_{secrets.token_hex(6)}"
    query(url, f"CREATE DATABASE {name}")
    try:
        yield ["--database", urlsplit(url)._replace(path=f"/{name}").geturl()]
    finally:
        query(url, f"DROP DATABASE {name} WITH (FORCE)")


def query(url: str, statement: str) -> Any:
    """The first value that the statement gives."""

    async def run() -> Any:
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetchval(statement)
        finally:
            await connection.close()

    return asyncio.run(run())
