"""Time this installation of `store` and another one by turns, and print a Markdown table.

Install both without -e, each in a virtual environment. Each uses its own catalogue.

example: python -m benchmarks.releases /var/tmp/bench --other /var/tmp/old --only tree stack
"""

import argparse
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import msgspec

from benchmarks.peers import growth
from benchmarks.peers.bench import Bench, Row, print_rows, quoted, time_of, touch_memory
from benchmarks.peers.builds import write_program
from benchmarks.peers.stacks import disk_used, write_stack
from benchmarks.peers.tools import torch_tree

_MOST = 1.1
_SHORT_CHAIN, _LONG_CHAIN = 64, 640
_FILES = 200_000
# `patch` fails if a release has no such function, where an assignment would leave the checks on.
_UNCHECKED = """
import cli, importlib.util, sys, unittest.mock
names = ("store.build.make_store_path", "store.build.make")
with unittest.mock.patch(next(filter(importlib.util.find_spec, names)) + ".run_check"):
    sys.exit(cli.main())
"""
# The figures of one run, by their units.
_Cost = Mapping[str, float]


class Release(msgspec.Struct, frozen=True):
    """`ready` is its directory for this run. `kept` is that for its long chain of packages."""

    environment: str
    ready: str
    kept: str

    def store(self, root: str, words: str) -> str:
        return f"STORE_ROOT={root} {quoted(self.environment)}/bin/store {words}"

    def built(self, words: str) -> str:
        """The command, in a store that all jobs share."""
        return self.store(f"{self.ready}/built", words)


class Turns:
    """Runs each command with one release and then with the other."""

    def __init__(self, bench: Bench, ours: Release, other: Release) -> None:
        self.bench, self.releases = bench, (ours, other)
        self.prepare(lambda release: f"mkdir -p {release.ready} {release.kept}")

    def prepare(self, command: Callable[[Release], str]) -> None:
        for release in self.releases:
            self.bench.run(command(release))

    def time(
        self,
        job: str,
        command: Callable[[Release], str],
        runs: int = 0,
        before: Callable[[], object] = lambda: None,
    ) -> Row:
        commands = {release.ready: command(release) for release in self.releases}
        return _row(job, *({"s": s} for s in self.bench.race(commands, runs, before).values()))

    def compare(self, job: str, cost: Callable[[Release, int], _Cost], runs: int = 0) -> Row:
        """`cost` is given the number of the turn."""
        found: dict[Release, list[_Cost]] = defaultdict(list)
        for turn in range(runs or self.bench.runs):
            for release in self.releases:
                self.bench.settle()
                found[release].append(cost(release, turn))
        return _row(job, *map(_medians, found.values()))


def tree(turns: Turns) -> Iterator[Row]:
    bench, add = turns.bench, f"add {torch_tree(turns.bench)} --name tree --version 1"
    warm = partial(bench.warm, "torch")
    yield turns.time("Add a tree", lambda r: r.store("out/store", add), before=warm)
    turns.prepare(lambda r: f"{r.built(add)}; {r.built('verify tree')}")
    yield turns.time("Verify", lambda r: r.built("verify tree"), 3 * bench.runs)

    def push(release: Release, to: str) -> str:
        return release.built(f"push tree --to {to} --key {_key(bench, release)}")

    def pushing(release: Release, _: int) -> _Cost:
        bench.warm(bench.run(f"echo {release.ready}/built/*/*/tree"))
        seconds = bench.seconds(push(release, "out/cache"))
        return {"s": seconds, "MB of disk": disk_used(bench, "out") / 1e6}

    def pulling(release: Release, _: int) -> _Cost:
        bench.warm(cache := f"{release.ready}/cache")
        words = f"pull tree --from {cache} --trust {_key(bench, release)}.pub"
        return {"s": bench.seconds(release.store("out/store", words))}

    turns.prepare(lambda r: push(r, f"{r.ready}/cache"))
    yield turns.compare("Push to a directory", pushing)
    yield turns.compare("Pull", pulling)
    yield turns.time("Export with `--link`", lambda r: r.built("export tree --link --to out/x"))


def conda(turns: Turns) -> Iterator[Row]:
    turns.prepare(lambda r: r.built("fetch py3-torch"))
    yield turns.time("`realise py3-torch`", lambda r: r.store("out/store", "realise py3-torch"))


def warm(turns: Turns) -> Iterator[Row]:
    runs, realise = turns.bench.runs, "realise py3-torch"
    run = "run py3-torch -- python3 -c 'import torch'"
    turns.prepare(lambda r: f"{r.built(run)}; {r.built(run)}")
    yield turns.time(f"`{realise}`, nothing to do", lambda r: r.built(realise), 10 * runs + 1)
    yield turns.time("`store run`, to import torch", lambda r: r.built(run), 2 * runs + 1)


def small(turns: Turns) -> Iterator[Row]:
    write = partial(write_program, turns.bench, "gcc")
    build = "--recipes ready/program realise program"
    write()
    turns.prepare(lambda r: r.built(build))
    yield turns.time("A one-file gcc build", lambda r: r.built(build), 5 * turns.bench.runs, write)


def wheels(turns: Turns) -> Iterator[Row]:
    """What is not from PyPI, such as Python, is there already."""

    def cost(release: Release, _: int) -> _Cost:
        words = f"realise py3-torch-cuda --reference {release.ready}/built"
        command = release.store("out/store", words)
        return _from_downloads(turns.bench, release, "py3-torch-cuda", command)

    turns.prepare(lambda r: r.built("realise py3-numpy torch-self-test"))
    yield turns.compare("The CUDA torch's wheels", cost, runs=1)


def rocm(turns: Turns) -> Iterator[Row]:
    def cost(release: Release, _: int) -> _Cost:
        python = f"{quoted(release.environment)}/bin/python -c {quoted(_UNCHECKED)}"
        command = f"STORE_ROOT=out/store {python} realise rocm"
        return _from_downloads(turns.bench, release, "rocm", command)

    yield turns.compare("`realise rocm`, with no checks", cost, runs=1)


def planning(turns: Turns) -> Iterator[Row]:
    growth.write_recipes(turns.bench.folder / "ready/recipes", 10_000)
    words = "--recipes ready/recipes path p9999"
    yield turns.time("Plan 10,000 recipes", lambda r: r.store("out/store", words))


def files(turns: Turns) -> Iterator[Row]:
    growth.write_files(turns.bench.folder / "ready/files", _FILES)
    touch = partial(touch_memory, _FILES * growth.MEMORY_A_FILE)

    def row(job: str, words: str, runs: int, reads: str = "") -> Row:
        def cost(release: Release, _: int) -> _Cost:
            root = f"{release.ready}/files"
            touch()
            turns.bench.warm(reads or root)
            return {"s": turns.bench.seconds(release.store(root, words))}

        return turns.compare(f"{job} {_FILES:,} files", cost, runs)

    yield row("Add", "add ready/files --name files --version 1", 1, reads="ready/files")
    yield row("Verify", "verify files", turns.bench.runs)
    yield row("Collect", "gc --older-than 0s --only store", 1)


def stack(turns: Turns) -> Iterator[Row]:
    """Building the long chain is not compared, as release 0.2 takes 12 minutes for it."""
    short = _Chain(turns.bench, _SHORT_CHAIN)
    turns.prepare(lambda r: r.store(short.root(r), "realise shell"))
    yield turns.compare(f"Build {short.count} packages", short.build, runs=1)
    long = _Chain(turns.bench, _LONG_CHAIN)
    turns.prepare(lambda r: long.store(r, "realise"))
    for chain in (short, long):
        for job in (chain.export, chain.publish, chain.push, chain.pull, chain.verify):
            yield turns.compare(f"{job.__name__.title()} {chain.count} packages", job)
        yield turns.compare(f"Collect {chain.count} packages", chain.collect)
    yield from _starts(turns, long)


def memory(turns: Turns) -> Iterator[Row]:
    """The figures do not depend on what else the machine is doing."""
    bench = turns.bench
    growth.write_large_file(bench.folder / "ready/large")

    def cost(release: Release, _: int) -> _Cost:
        key = _key(bench, release)
        steps = {
            "add": release.store("out/first", "add ready/large --name large --version 1"),
            "push": release.store("out/first", f"push large --to out/cache --key {key}"),
            "pull": release.store("out/second", f"pull large --from out/cache --trust {key}.pub"),
        }
        return {f"MB to {name}": growth.private_peak(bench, steps[name]) / 1e6 for name in steps}

    yield turns.compare("Peak `RssAnon` for a 5 GB file", cost, runs=1)


class _Chain:
    """Each output gets a new directory outside `out`, so that no run waits for the disk to rest."""

    def __init__(self, bench: Bench, count: int) -> None:
        self._bench, self.count, self.top = bench, count, f"p{count - 1}"
        self.recipes = f"stack-{count}-recipes"
        write_stack(bench.folder / "ready" / self.recipes, count)

    def root(self, release: Release) -> str:
        return f"{release.kept if self.count == _LONG_CHAIN else release.ready}/stack-{self.count}"

    def store(self, release: Release, command: str, flags: str = "", package: str = "") -> str:
        words = f"--recipes ready/{self.recipes} {command} {package or self.top} {flags}"
        return release.store(self.root(release), words)

    def output(self, release: Release, name: str, turn: int) -> str:
        return f"{release.ready}/{name}-{self.count}-{turn}"

    def build(self, release: Release, _: int) -> _Cost:
        return self._cost(self.store(release, "realise"), self.root(release))

    def export(self, release: Release, turn: int) -> _Cost:
        to = self.output(release, "export", turn)
        return self._cost(self.store(release, "export", f"--to {to}"), to)

    def publish(self, release: Release, turn: int) -> _Cost:
        to = self.output(release, "area", turn)
        return self._cost(self.store(release, "publish", f"--to {to} --view v"), to)

    def push(self, release: Release, turn: int) -> _Cost:
        to, key = self.output(release, "cache", turn), _key(self._bench, release)
        return self._cost(self.store(release, "push", f"--to {to} --key {key}"), to)

    def pull(self, release: Release, turn: int) -> _Cost:
        to, cache = (self.output(release, name, turn) for name in ("pulled", "cache"))
        words = f"pull {self.top} --from {cache} --trust {_key(self._bench, release)}.pub"
        return self._cost(release.store(to, words), to)

    def verify(self, release: Release, _: int) -> _Cost:
        return self._cost(self.store(release, "verify"))

    def collect(self, release: Release, turn: int) -> _Cost:
        pulled = self.output(release, "pulled", turn)
        return self._cost(release.store(pulled, "gc --older-than 0s --only store"))

    def _cost(self, command: str, output: str = "") -> _Cost:
        exists = output and (self._bench.folder / output).exists()
        before = disk_used(self._bench, output) if exists else 0
        seconds, peak = self._bench.measure(command)
        cost = {"s": seconds, "MB of memory": peak / 1e6}
        if output:
            cost["MB of disk"] = (disk_used(self._bench, output) - before) / 1e6
        return cost


def _starts(turns: Turns, chain: _Chain) -> Iterator[Row]:
    runs = 30 * turns.bench.runs + 1
    turns.prepare(lambda r: chain.store(r, "export", f"--to {r.ready}/one", "p0"))
    exports: dict[str, Callable[[Release], str]] = {
        f"{chain.count} packages": lambda r: chain.output(r, "export", 0),
        "one package": lambda r: f"{r.ready}/one",
    }

    def rows(over: str, export: Callable[[Release], str]) -> Iterator[Row]:
        yield turns.time(f"`init.sh`, {over}", lambda r: f"bash -c '. {export(r)}/init.sh'", runs)
        yield turns.time(f"A program's start, {over}", lambda r: f"{export(r)}/bin/p0", runs)

    for over, export in exports.items():
        yield from rows(f"over {over}", export)
    project = f'packages = ["{chain.top}"]\nrecipes = ["../{chain.recipes}"]\n'
    for release in turns.releases:
        (turns.bench.folder / release.ready / "store.toml").write_text(project)
    yield turns.time(
        f"`realise`, nothing to do, {chain.count} packages",
        lambda r: r.store(chain.root(r), f"--project {r.ready}/store.toml realise"),
        5 * turns.bench.runs,
    )


def _key(bench: Bench, release: Release) -> str:
    if not (bench.folder / (key := f"{release.ready}/key")).exists():
        bench.run(release.built(f"keygen {key}"))
    return key


def _from_downloads(bench: Bench, release: Release, package: str, command: str) -> _Cost:
    """With one turn each, neither release may be the one that reads the downloads from the disk."""
    bench.warm(*map(quoted, bench.run(release.built(f"fetch {package}")).splitlines()))
    return {"s": bench.seconds(command)}


def _medians(costs: Sequence[_Cost]) -> _Cost:
    return {unit: statistics.median(cost[unit] for cost in costs) for unit in costs[0]}


def _row(job: str, ours: _Cost, other: _Cost) -> Row:
    def text(cost: _Cost) -> str:
        return ", ".join(
            time_of(n) if unit == "s" else f"{n:.1f} {unit}" for unit, n in cost.items()
        )

    ratios = [ours[unit] / other[unit] for unit in ours]
    cells = text(ours), text(other), ", ".join(f"{ratio:.2f}" for ratio in ratios)
    return Row(job, *cells, f"at most {_MOST}", max(ratios) <= _MOST)


JOBS = {
    job.__name__: job
    for job in (tree, warm, small, planning, stack, conda, files, wheels, rocm, memory)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.releases",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", help="where to work; it needs 30 GB, and is kept for next time")
    parser.add_argument("--other", required=True, help="the other one's virtual environment")
    parser.add_argument("--only", nargs="+", choices=JOBS, metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--runs", type=int, default=3, help="turns, for jobs of some seconds")
    args = parser.parse_args()
    other = os.path.abspath(args.other)
    for environment in (sys.prefix, other):
        if not os.path.isfile(f"{environment}/bin/store"):
            parser.error(f"{environment} has no bin/store; install a release of store there")
    bench = Bench(os.path.abspath(args.folder), max(1, args.runs))
    kept = f"kept/{os.path.basename(other)}"
    turns = Turns(
        bench, Release(sys.prefix, "ready/this", "ready/this"), Release(other, "ready/that", kept)
    )
    print("| Job | This | The other | Ratio | Goal | Met |\n|---|---|---|---|---|---|", flush=True)
    print_rows(bench, (JOBS[name](turns) for name in args.only or JOBS))


if __name__ == "__main__":
    main()
