"""How far `serve --watch` has got, as `gateway.status` shows it."""

from typing import Literal

from persistence.schema.shapes import Shape


class WatchFailure(Shape):
    path: str
    cause: str


class WatchStatus(Shape):
    """Each file that was `found` is either `done`, `waiting` or `failed`."""

    state: Literal["starting", "importing", "watching"]
    found: int
    done: int
    waiting: int
    failed: int
    failures: list[WatchFailure]
    folders: list[str]
    problem: str | None
    restarts: int


def starting(problem: str | None = None, restarts: int = 0) -> WatchStatus:
    return WatchStatus("starting", 0, 0, 0, 0, [], [], problem, restarts)
