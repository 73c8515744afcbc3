"""The table, the plot and the description of the machine."""

import math
import os
import platform
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import product
from pathlib import Path
from statistics import median

import psutil

START, END = "<!-- figures -->", "<!-- /figures -->"
_COLOURS = ["#0072b2", "#009e73", "#56b4e9", "#000000", "#d55e00", "#e69f00", "#cc79a7"]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(samples: Sequence[float], unit: str) -> str:
    """The median, and the range if the runs differ. The unit comes with its space, if it takes one."""
    low, high = _number(min(samples)), _number(max(samples))
    return f"{_number(median(samples))}{unit}" + (f" ({low} to {high})" if low != high else "")


def _samples(figure: float | Sequence[float] | None) -> Sequence[float]:
    return [figure] if isinstance(figure, float | int) else figure or []


@dataclass
class Row:
    """`figure` and `other` hold a sample from each run, or one number if it does not vary.

    `faster` is the least speed-up over `other` that meets the target; `within` the largest multiple of it.
    `under` is a target for the figure itself. The verdict goes by the median.
    """

    work: str
    figure: float | Sequence[float]
    unit: str = "ms"
    against: str = "dsh"
    other: float | Sequence[float] | None = None
    faster: float | None = None
    within: float | None = None
    under: float | None = None

    def ratios(self) -> list[float]:
        """One for each run, since the sides of a run were measured closest together."""
        ours, theirs = _samples(self.figure), _samples(self.other)
        pairs = zip(ours, theirs, strict=True) if min(len(ours), len(theirs)) > 1 else product(ours, theirs)
        less_is_faster = self.faster and not self.unit.endswith("/s")
        return [other / figure if less_is_faster else figure / other for figure, other in pairs]

    def __str__(self) -> str:
        target = f"at least {self.faster:g}x" if self.faster else f"at most {self.within:g}x" if self.within else ""
        figure, unit = _samples(self.figure), f" {self.unit}"
        other = ratio = verdict = ""
        if ratios := self.ratios():
            other = f"{self.against}: {spread(_samples(self.other), unit)}"
            ratio = spread(ratios, "x as fast" if self.faster else "x")
            if target:
                verdict = "met" if (self.faster or 0) <= median(ratios) <= (self.within or math.inf) else "**missed**"
        elif target:
            verdict = "not compared"
        if self.under:
            target = f"under {_number(self.under)}{unit}"
            verdict = "met" if median(figure) < self.under else "**missed**"
        return f"| {self.work} | {spread(figure, unit)} | {other} | {ratio} | {target} | {verdict} |"


def figures(rows: list[Row], runs: int) -> str:
    """The table, and under it how and where it was measured."""
    return f"{table(rows)}\n\n{legend(runs)}\n{machine()}"


def table(rows: list[Row]) -> str:
    return "\n".join(["| Work | Figure | Against | Ratio | Target | Result |", "|---" * 6 + "|", *map(str, rows)])


def legend(runs: int) -> str:
    if runs == 1:
        return "Each side was run once, so the ratios may be far from typical."
    return f"Each figure that varies is the median of {runs} interleaved runs, with their range in brackets."


def machine() -> str:
    cpu = platform.processor()
    if (info := Path("/proc/cpuinfo")).exists():
        cpu = info.read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    return (
        f"Machine: {os.cpu_count()} cores ({cpu or platform.machine()}), {psutil.virtual_memory().total / 2**30:.0f} "
        f"GiB, {platform.system()}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}."
    )


def plot(curves: dict[str, dict[int, float]]) -> str:
    """Milliseconds against size, both logarithmic."""

    def axis(values: list[float], start: int, end: int) -> tuple[range, float, float]:
        low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values) * 0.999)) + 1
        step = (end - start) / max(1, high - low)
        return range(low, high + 1), start - low * step, step

    def label(x: float, y: float, text: str, anchor: str = "middle", colour: str = "#333") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'

    xs, x0, dx = axis([size for curve in curves.values() for size in curve], 80, 560)
    ys, y0, dy = axis([cost for curve in curves.values() for cost in curve.values()], 350, 20)
    parts = ['<rect width="860" height="410" fill="#fff"/>', label(320, 398, "Size: sessions or messages")]
    for power in xs:
        x = x0 + power * dx
        parts += [f'<path d="M{x:.0f} 20V350" stroke="#ddd"/>', label(x, 372, f"{10**power:,}")]
    for power in ys:
        y = y0 + power * dy
        parts += [f'<path d="M80 {y:.0f}H560" stroke="#ddd"/>', label(72, y + 4, f"{10**power:,} ms", "end")]
    for index, (name, curve) in enumerate(curves.items()):
        colour = _COLOURS[index % len(_COLOURS)]
        points = [(round(x0 + math.log10(n) * dx), round(y0 + math.log10(ms) * dy)) for n, ms in sorted(curve.items())]
        line = " ".join(f"{x},{y}" for x, y in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>' for x, y in points]
        parts.append(label(585, 34 + 22 * index, f"● {name}", "start", colour))
    opening = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 410" font-family="sans-serif" font-size="13">'
    return "\n".join([opening, "<title>Cost against size</title>", *parts, "</svg>\n"])


def write(page: Path, section: str, curves: dict[str, dict[int, list[float]]]) -> None:
    text = page.read_text("utf-8")
    if curves:
        medians = {name: {size: median(times) for size, times in curve.items()} for name, curve in curves.items()}
        page.with_suffix(".svg").write_text(plot(medians), "utf-8")
        section += f"\n\n![Cost against size]({page.stem}.svg)"
    page.write_text(f"{text[: text.index(START)]}{START}\n{section}\n{text[text.index(END) :]}", "utf-8")
