"""The jobs on recipes: nothing to do, a small build, configure, and a sandbox over ROCm."""

import itertools
import os
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers.bench import Bench, Row, quoted, store, time_of, times_of

_PROGRAM = """
name = "program"
version = "1"
build-requires = ["{compiler}"]
source = [{{ path = "main.c" }}]
build.script = "mkdir $out/bin; gcc main.c -o $out/bin/main"
"""
_EXAMPLE_RECIPES = Path(__file__).parents[2] / "examples/stack/recipes"
# Prints the seconds of each run: with the compiler's wrapper on PATH, and then without.
_CONFIGURE = """
TIMEFORMAT=%R
for run in $(seq {runs}); do
    for search in $PATH /usr/bin; do
        cd $(mktemp -d) && {{ time PATH=$search sh /build/src/configure &>log; }} 2>&1 || exit
    done
done
"""
_numbers = itertools.count(os.getpid() * 1000)


def nothing(bench: Bench) -> Iterator[Row]:
    bench.once("py3-torch", store("ready/built", "realise py3-torch"))
    commands = {
        "store": store("ready/built", "realise py3-torch"),
        "`python -c pass`": f"{quoted(sys.executable)} -c pass",
    }
    times = bench.race(commands, 10 * bench.runs + 1)
    ratio = times["store"] / times["`python -c pass`"]
    cells = time_of(times["store"]), times_of(times), f"{ratio:.1f} starts"
    yield Row("`realise py3-torch`, nothing to do", *cells, "at most 8", ratio <= 8)


def small(bench: Bench) -> Iterator[Row]:
    write_program(bench, "gcc")
    build = store("ready/built", "--recipes ready/program realise program")
    bench.run(build)
    bench.once("gcc", store("ready/built", "export gcc --link --to ready/gcc"))
    commands = {"store": build, "gcc alone": "ready/gcc/bin/gcc ready/program/main.c -o ready/main"}
    times = bench.race(commands, 3 * bench.runs, lambda: write_program(bench, "gcc"))
    more = times["store"] - times["gcc alone"]
    cells = time_of(times["store"]), times_of(times), f"{time_of(more)} on top"
    yield Row("A one-file gcc build", *cells, "under 0.5 s", more < 0.5)


def configure(bench: Bench) -> Iterator[Row]:
    """libmd's configure script, which calls the compiler about 90 times."""
    script = quoted(_CONFIGURE.format(runs=2 * bench.runs + 1))
    for platform in ("el8_amd64_gcc13", "deb13_amd64_gcc14"):
        words = f"--platform {platform} --recipes {quoted(_EXAMPLE_RECIPES)} shell libmd --fresh"
        printed = bench.run(store("ready/built", f"{words} -- bash -c {script}"))
        times = list(map(float, printed.split()))
        ours, bare = statistics.median(times[::2]), statistics.median(times[1::2])
        cells = time_of(ours), f"with the bare compiler {time_of(bare)}", f"{ours / bare:.2f} times"
        job = f"A configure script in the sandbox, on {platform.partition('_')[0]}"
        yield Row(job, *cells, "at most 1.1", ours <= 1.1 * bare)


def staging(bench: Bench) -> Iterator[Row]:
    """Two builds of one file that see hipcc's closure."""
    build = store(
        "out/store", "--platform deb13_amd64_gcc14 --recipes ready/program realise program"
    )
    bench.settle()
    write_program(bench, "hipcc", "gcc")
    bench.run(build)
    seen, before = bench.run("du -sb out/store").split()[0], _views(bench)
    write_program(bench, "hipcc", "gcc")
    took, new = bench.seconds(build), len(_views(bench) - before)
    ours = f"{time_of(took)}, {new} files staged"
    others = f"the first staged {len(before):,}, of a {int(seen) / 1e9:.1f} GB store"
    yield Row("A second build over hipcc", ours, others, "", "nothing staged", not new)


def _views(bench: Bench) -> set[str]:
    return set(bench.run("find out/store/.store/views -type f -printf '%i %p\\n'").splitlines())


def write_program(bench: Bench, *tools: str) -> None:
    """Each call gives another program, so that no cache has it."""
    (folder := bench.folder / "ready/program").mkdir(exist_ok=True)
    (folder / "program.toml").write_text(_PROGRAM.format(compiler='", "'.join(tools)))
    (folder / "main.c").write_text(f"int main(void) {{ return {next(_numbers)} < 0; }}\n")


JOBS = {job.__name__: job for job in (nothing, small, configure, staging)}
