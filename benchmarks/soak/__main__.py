"""Mixed load on two replicas, through a rolling upgrade and a failover, with every answer checked."""

import argparse
import math
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.cluster import find_programs, temporary_cluster
from benchmarks.corpus import WrongAnswer
from benchmarks.soak.report import report
from benchmarks.soak.run import Plan, Soak
from benchmarks.sockets import run_loop


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--earlier", metavar="PROGRAM", required=True, help="the sessiongate to upgrade from")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=float, default=300, help="writes a second, in all; the reads follow from it")
    parser.add_argument("--writers", type=int, default=40, help="sessions that are written to at once")
    parser.add_argument("--owners", type=int, default=8)
    parser.add_argument("--logs", type=Path, metavar="DIR", help="for the servers' logs; by default a new folder")
    options = parser.parse_args()
    if not all(0 < number < math.inf for number in (options.minutes, options.rate, options.writers, options.owners)):
        parser.error("--minutes, --rate, --writers and --owners must be above 0")
    if options.owners > options.writers:
        parser.error("each owner needs a writer")
    if not (earlier := shutil.which(options.earlier)):
        parser.error(f"--earlier: {options.earlier} is not a program")
    if not (programs := find_programs()):
        parser.error("PostgreSQL's initdb was not found: name its folder in POSTGRES_BIN")

    logs = options.logs or Path(tempfile.mkdtemp(prefix="sessiongate-soak-"))
    logs.mkdir(parents=True, exist_ok=True)
    print(f"The servers' logs are in {logs}", file=sys.stderr)
    plan = Plan(Path(earlier), options.minutes * 60, options.rate, options.writers, options.owners, logs)
    try:
        with temporary_cluster(programs) as primary, temporary_cluster(programs, primary) as standby:
            primary.make_synchronous()
            try:
                print(report(plan, run_loop(Soak(plan, primary, standby).run())))
            finally:
                for name, server in ("primary", primary), ("standby", standby):
                    shutil.copyfile(server.data.with_name("log"), logs / f"{name}.log")
    except* WrongAnswer as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        sys.exit(f"error: {first}")


if __name__ == "__main__":
    main()
