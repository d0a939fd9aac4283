"""Time `store` and its peers in one run, and print Markdown tables.

example: python -m benchmarks.peers /var/tmp/bench --only add verify
"""

import argparse
import os

from benchmarks.peers import (
    builds,
    daily,
    growth,
    images,
    imports,
    pins,
    small_paths,
    stacks,
    trees,
)
from benchmarks.peers.bench import Bench, print_rows
from benchmarks.peers.tools import describe_tools

JOBS = (
    trees.JOBS
    | builds.JOBS
    | imports.JOBS
    | daily.JOBS
    | pins.JOBS
    | growth.JOBS
    | stacks.JOBS
    | small_paths.JOBS
)
JOBS |= images.JOBS


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.peers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", help="where to work; it needs 40 GB, and is kept for next time")
    parser.add_argument("--only", nargs="+", choices=JOBS, metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--runs", type=int, default=3, help="how often to time each command")
    args = parser.parse_args()
    bench = Bench(os.path.abspath(args.folder), max(1, args.runs))
    print(describe_tools(bench), end="\n\n")
    print("| Job | `store` | Beside it | Ratio | Goal | Met |\n|---|---|---|---|---|---|")
    print_rows(bench, (JOBS[name](bench) for name in args.only or JOBS))


main()
