"""`python -m benchmarks`, which `make bench` runs."""

import tempfile
import time
from pathlib import Path

import click

from benchmarks import (
    checkpoints,
    commands,
    continuing,
    finding,
    imports,
    lists,
    pages,
    report,
    searches,
    streams,
    usage,
    writes,
)
from benchmarks.agentsview import Agentsview, why_not_isolated
from benchmarks.bystander.cases import CASES
from benchmarks.bystander.measure import bystander
from benchmarks.disk import disk
from benchmarks.dsh import Dsh
from benchmarks.postgres.appends import appends
from benchmarks.postgres.owners import many_owners
from benchmarks.postgres.replicas import two_replicas
from benchmarks.postgres.space import space
from benchmarks.run import Run
from benchmarks.servers import ROOT

SECTIONS = {
    "list": lists.whole_list,
    "growth": lists.first_page,
    "filters": lists.filtered_pages,
    "open": pages.long_session,
    "continue": continuing.continuing,
    "search": searches.small_store,
    "rebuild": searches.large_store,
    "append": writes.appends,
    "replace": writes.replace,
    "subscribers": streams.subscribers,
    "import": imports.whole_home,
    "find": finding.in_a_home,
    "usage": usage.totals,
    "watch": imports.new_line,
    "commands": commands.start_to_exit,
    "disk": disk,
    "langgraph": checkpoints.langgraph,
    "bystander": bystander,
    "commits": appends,
    "space": space,
    "replicas": two_replicas,
    "owners": many_owners,
}


def prepare_stores(run: Run) -> None:
    compared = [run.many(1000, 20), run.many(10_000), run.long(100), run.long(100_000)]
    ours = [*compared, run.long(10_000), run.many(1000), run.many(100_000)]
    for shape in [*ours, run.many(50_000, 20)]:
        run.store(shape)
    if run.dsh:
        for shape in compared:
            run.dsh.home(shape)
    for shape in ours:
        with run.indexed(shape):
            click.echo(f"Prepared {shape}", err=True)


@click.command()
@click.option("--peer", type=click.Path(exists=True, resolve_path=True, path_type=Path), help="Where dsh is installed.")
@click.option("--node", default="node", help="Node 24, for dsh.")
@click.option(
    "--agentsview", type=click.Path(exists=True, resolve_path=True, path_type=Path), help="For import and find."
)
@click.option(
    "--earlier",
    metavar="PROGRAM",
    type=click.Path(exists=True, dir_okay=False, executable=True, resolve_path=True, path_type=Path),
    help="The `sessiongate` program of an earlier release, to compare with.",
)
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True, help="How often each side is measured.")
@click.option("--sessions", multiple=True, type=click.IntRange(2), help="Import this many.  [default: 400 and 4000]")
@click.option("--work", type=Path, default=Path(tempfile.gettempdir(), "sessiongate-bench"), help="Keeps the stores.")
@click.option("--only", default=",".join(SECTIONS), show_default=True, help="The sections to run.")
@click.option("--case", "cases", multiple=True, type=click.Choice(list(CASES)), help="Only these bystander cases.")
@click.option("--database", metavar="URL", help="Also run the sections that can on this PostgreSQL server.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the sizes.")
@click.option("--prepare", is_flag=True, help="Generate and index the stores, and measure nothing.")
@click.option("--write", is_flag=True, help="Put the figures in docs/performance.md.")
def main(
    peer: Path | None,
    node: str,
    agentsview: Path | None,
    earlier: Path | None,
    runs: int,
    sessions: tuple[int, ...],
    work: Path,
    only: str,
    cases: tuple[str, ...],
    database: str | None,
    scale: float,
    prepare: bool,
    write: bool,
) -> None:
    """Measure the gateway, beside other session stores."""
    names = only.split(",")
    if unknown := [name for name in names if name not in SECTIONS]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(SECTIONS)}", param_hint="--only")
    if agentsview and (cause := why_not_isolated()):
        raise click.BadParameter(f"it must run in a network namespace, but {cause}", param_hint="--agentsview")
    work = work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    run = Run(work, scale, Dsh(peer, node, work) if peer else None, database, list(cases), runs=runs, earlier=earlier)
    run.agentsview, run.import_sizes = Agentsview(agentsview) if agentsview else None, sessions
    if prepare:
        prepare_stores(run)
        return
    for name in names:
        start = time.perf_counter()
        SECTIONS[name](run)
        click.echo(f"{name} took {time.perf_counter() - start:.0f} s", err=True)
    figures = report.figures(run.rows, runs)
    click.echo(figures)
    if write:
        report.write(ROOT / "docs" / "performance.md", figures, run.curves)


if __name__ == "__main__":
    main()
