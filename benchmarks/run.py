"""One run: its sizes, its stores and the figures gathered so far."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.agentsview import Agentsview
from benchmarks.corpus import Shape, check
from benchmarks.dsh import Dsh
from benchmarks.report import Row
from benchmarks.servers import Gateway
from benchmarks.stores import Store


@dataclass
class Run:
    work: Path
    scale: float
    dsh: Dsh | None
    database: str | None = None
    cases: list[str] = field(default_factory=list)  # of the bystander
    agentsview: Agentsview | None = None
    import_sizes: tuple[int, ...] = ()  # in sessions, if not the usual ones
    runs: int = 3  # of each side
    earlier: Path | None = None  # The `sessiongate` program of an earlier release
    rows: list[Row] = field(default_factory=list)
    curves: dict[str, dict[int, list[float]]] = field(default_factory=dict)  # Samples by size

    def scaled(self, count: int, least: int = 2) -> int:
        """An even number, as messages come in pairs."""
        return max(least, round(count * self.scale / 2) * 2)

    def many(self, sessions: int, messages: int = 4) -> Shape:
        return Shape(self.scaled(sessions), messages)

    def long(self, messages: int) -> Shape:
        return Shape(1, self.scaled(messages, least=100))

    def store(self, shape: Shape) -> Store:
        return Store(self.work, shape)

    def indexed(self, shape: Shape) -> Gateway:
        """A gateway on that store, with nothing left to index."""
        gateway = Gateway(self.store(shape).path)
        gateway.drain()
        check("sessions", gateway.call("gateway.status")["sessions"], shape.sessions)
        return gateway

    def add(self, row: Row) -> None:
        self.rows.append(row)
        print(row, file=sys.stderr)
