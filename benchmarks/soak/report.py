"""What a run that passed its checks has to say, as Markdown."""

from statistics import median

import psutil

from benchmarks.report import machine
from benchmarks.soak.run import Outcome, Plan
from benchmarks.soak.waits import CALM, FAILOVER, SUBSCRIBER, UPGRADE, WRITE

_FLAT = 1.05
_COLUMNS = 9

Samples = list[tuple[float, float]]


def report(plan: Plan, outcome: Outcome) -> str:
    sessions, waits = outcome.sessions, outcome.load.waits
    writes, times = waits.counts[WRITE], (UPGRADE, FAILOVER, CALM)
    longest = {who: " | ".join(_seconds(waits.longest[who, when]) for when in times) for who in (WRITE, SUBSCRIBER)}
    lines = [
        f"{writes:,} writes in {outcome.seconds / 60:.1f} minutes, by {plan.writers} writers of {plan.owners} "
        f"owners: {writes / outcome.seconds:,.0f} a second, of {plan.rate:,.0f} asked for.",
        f"Each is there once: {len(sessions):,} sessions, {sum(len(one.events) for one in sessions):,} events, "
        f"{sum(len(one.messages) for one in sessions):,} messages and "
        f"{sum(len(one.attachments) for one in sessions):,} attachments. No subscriber had a gap or a repeat.",
        f"\n| The longest wait | {' | '.join(times)} |\n|---|---|---|---|",
        *(f"| {who} | {cells} |" for who, cells in longest.items()),
        "\n| Attempts that were made again | Cause | Count |\n|---|---|---|",
        *(f"| {name} | {cause} | {count:,} |" for (name, cause), count in sorted(outcome.load.proxy.refusals.items())),
        *_memory(outcome.memory),
        f"\nFailed starts of a new replica: {outcome.failed_starts}. "
        f"The checker itself ended at {psutil.Process().memory_info().rss / 1e6:.0f} MB.",
        machine(),
    ]
    return "\n".join(lines)


def _seconds(longest: float) -> str:
    return f"{longest:.2f} s" if longest else "none was timed"


def _growth(samples: Samples) -> float:
    """The last third over the middle third. The first is left out as the warm-up."""
    _, middle, last = (median(megabytes for _, megabytes in part) for part in _parts(samples, 3))
    return last / middle


def _memory(memory: dict[str, Samples]) -> list[str]:
    if not memory or min(map(len, memory.values())) < _COLUMNS:
        return ["\nThe run ended too soon after the upgrade to say anything about memory."]
    minutes = [f"{part[-1][0] / 60:.1f}" for part in _parts(next(iter(memory.values())), _COLUMNS)]
    rows = [["Resident MB, up to minute", *minutes, "Last third over middle third"], ["---"] * (_COLUMNS + 2)]
    for name, samples in memory.items():
        sizes = [f"{median(megabytes for _, megabytes in part):.0f}" for part in _parts(samples, _COLUMNS)]
        rows.append([name, *sizes, f"{_growth(samples):.3f}: {'flat' if _growth(samples) <= _FLAT else 'NOT FLAT'}"])
    return ["", *(f"| {' | '.join(row)} |" for row in rows)]


def _parts(samples: Samples, count: int) -> list[Samples]:
    return [samples[len(samples) * n // count : len(samples) * (n + 1) // count] for n in range(count)]
