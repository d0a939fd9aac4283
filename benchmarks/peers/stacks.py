"""The jobs on a deep stack: how time, disk and memory grow with ten times the packages."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers.bench import Bench, Row, quoted, store, time_of, times_of
from store.base.disk import remove_tree

_SMALL, _LARGE = 64, 640
_MOST_MEMORY = 200_000_000
# Each job's seconds, the bytes of disk that it takes, and its peak memory.
_Costs = dict[str, tuple[float, int, int]]
# A stand-in: it has the files of a small library, and compiles nothing that could hide our cost.
_PACKAGE = """
name = "p{number}"
version = "1"
requires = {requires}
build.script = '''
mkdir -p $out/bin $out/include $out/lib/pkgconfig
printf '#!/bin/sh\\necho {number}\\n' >$out/bin/p{number}; chmod +x $out/bin/p{number}
echo 'int p{number}(void);' >$out/include/p{number}.h
echo {number} >$out/lib/libp{number}.so
printf 'prefix=%s\\nName: p\\nVersion: 1\\nDescription: p\\n' $out >$out/lib/pkgconfig/p{number}.pc
'''
"""


def chain(bench: Bench) -> Iterator[Row]:
    """Build both stacks by turns, each time in a store that has only the shell."""
    found: dict[int, list[tuple[float, int, int]]] = {_SMALL: [], _LARGE: []}
    for _ in range(bench.runs):
        for count, costs in found.items():
            remove_tree(str(bench.folder / (root := f"ready/stack-{count}")))
            bench.run(store(root, "realise shell"))
            before = disk_used(bench, root)
            bench.settle()
            seconds, peak = bench.measure(_build(bench, count))
            costs.append((seconds, disk_used(bench, root) - before, peak))
    small, large = ({"Build": sorted(costs)[len(costs) // 2]} for costs in found.values())
    yield from _growth(small, large, most=15)


def deep(bench: Bench) -> Iterator[Row]:
    bench.once("stack-key", store("ready/stack", "keygen ready/stack-key"))
    small, large = (_costs(bench, count) for count in (_SMALL, _LARGE))
    yield from _growth(small, large, most=13)
    yield from _starts(bench)


def _growth(small: _Costs, large: _Costs, most: int) -> Iterator[Row]:
    for job, (seconds, written, _) in large.items():
        ratios = [seconds / small[job][0], *([written / small[job][1]] if written else [])]
        yield Row(
            f"{job} {_LARGE} packages",
            _cost_text(seconds, written),
            f"{_cost_text(*small[job][:2])} for {_SMALL}",
            " and ".join(f"{ratio:.1f}" for ratio in ratios) + " times",
            f"at most {most}",
            max(ratios) <= most,
        )
    ours, others = (
        ", ".join(f"{job.lower()} {peak / 1e6:.0f}" for job, (*_, peak) in costs.items())
        for costs in (large, small)
    )
    met = max(peak for *_, peak in large.values()) < _MOST_MEMORY
    cells = f"{ours} MB", f"{others} MB for {_SMALL}", ""
    yield Row(f"Peak memory over {_LARGE} packages", *cells, "under 200 MB", met)


def _build(bench: Bench, count: int) -> str:
    """Write the recipes of a stack, and return the command that builds it."""
    root = f"ready/stack-{count}"
    write_stack(bench.folder / f"{root}-recipes", count)
    return store(root, f"--recipes {root}-recipes realise p{count - 1}")


def _costs(bench: Bench, count: int) -> _Costs:
    top, root, cache = f"p{count - 1}", f"ready/stack-{count}", f"ready/stack-cache-{count}"
    recipes, costs = f"--recipes {root}-recipes", _Costs()
    bench.run(_build(bench, count))
    push = f"{recipes} push {top} --key ready/stack-key --to"
    pull = store("out/store", f"pull {top} --from {cache} --trust ready/stack-key.pub")
    bench.run(store(root, f"{push} {cache}"))
    jobs = {
        "Export": ("true", store(root, f"{recipes} export {top} --to out/x")),
        "Publish": ("true", store(root, f"{recipes} publish {top} --to out/x --view v")),
        "Push": ("true", store(root, f"{push} out/x")),
        "Pull": ("true", pull),
        "Verify": ("true", store(root, f"{recipes} verify {top}")),
        "Collect": (pull, store("out/store", "gc --older-than 0s --only store")),
    }
    for job, (first, command) in jobs.items():
        found = []
        for _ in range(bench.runs):
            bench.settle()
            bench.run(first)
            found.append(bench.measure(command))
        seconds, peak = sorted(found)[len(found) // 2]
        costs[job] = seconds, 0 if job in ("Verify", "Collect") else disk_used(bench, "out"), peak
    return costs


def _starts(bench: Bench) -> Iterator[Row]:
    root, top = f"ready/stack-{_LARGE}", f"p{_LARGE - 1}"
    recipes = f"--recipes {root}-recipes"
    for name, package in (("one", "p0"), ("all", top)):
        bench.run(store(root, f"{recipes} export {package} --to ready/{name}"))
    jobs = {"`init.sh`": "bash -c '. ready/{}/init.sh'", "A program's start": "ready/{}/bin/p0"}
    for job, command in jobs.items():
        commands = {"store": command.format("all"), "over one": command.format("one")}
        times = bench.race(commands, 10 * bench.runs + 1)
        ratio = times["store"] / times["over one"]
        cells = time_of(times["store"]), times_of(times), f"{ratio:.1f} times"
        yield Row(f"{job}, over {_LARGE} packages", *cells, "under 5", ratio < 5)
    project = bench.folder / "ready/store.toml"
    project.write_text(f'packages = ["{top}"]\nrecipes = ["stack-{_LARGE}-recipes"]\n')
    commands = {
        "store": store(root, f"--project {quoted(project)} realise"),
        "`python -c pass`": f"{quoted(sys.executable)} -c pass",
    }
    times = bench.race(commands, 10 * bench.runs + 1)
    ratio = times["store"] / times["`python -c pass`"]
    cells = time_of(times["store"]), times_of(times), f"{ratio:.1f} starts"
    yield Row(f"`realise`, nothing to do, {_LARGE} packages", *cells, "at most 25", ratio <= 25)


def write_stack(folder: Path, count: int) -> None:
    """One chain through all of them, and up to two more edges each."""
    folder.mkdir(exist_ok=True)
    chance = random.Random(0)
    for number in range(count):
        picks = {number - 1, *(chance.randrange(number) for _ in range(2))} if number else set()
        requires = [f"p{pick}" for pick in sorted(picks)]
        (folder / f"p{number}.toml").write_text(_PACKAGE.format(number=number, requires=requires))


def disk_used(bench: Bench, folder: str) -> int:
    return 1024 * int(bench.run(f"du -sk {folder}").split()[0])


def _cost_text(seconds: float, written: int) -> str:
    return time_of(seconds) + f", {written / 1e6:.1f} MB" * bool(written)


JOBS = {"chain": chain, "deep": deep}
