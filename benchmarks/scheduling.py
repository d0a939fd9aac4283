"""A simulation: the real scheduling policy on an invented graph, beside plain orders.

Nothing is built. Run it as `python -m benchmarks.scheduling`; docs/speed.md has the results.
"""

import argparse
import heapq
import random
from collections.abc import Sequence

import msgspec

from store.schedule.job_allocation_policy import Budget, Cost, Policy, Task

# Core-hours of the few very long packages, and how far down the graph each lies.
_GIANTS = {0.01: 3, 0.15: 12, 0.45: 6, 0.7: 20, 0.75: 30, 0.8: 24}
_SECONDS_A_JOB = 8
_NEVER_BUILT = Cost(15, 285, unknown=True)


class Package(msgspec.Struct, eq=False):
    """Half of `serial` comes before the parallel part, and half after."""

    serial: float
    parallel: float
    # It cannot take tokens, and keeps the jobs that it starts with.
    fixed: bool
    # The factor by which its recorded time is wrong.
    error: float
    needs: list["Package"]

    @property
    def width(self) -> int:
        return max(1, int(self.parallel / _SECONDS_A_JOB))

    def seconds(self, jobs: int) -> float:
        return self.serial + self.parallel / min(jobs, self.width)


def invent(count: int, seed: int) -> list[Package]:
    """Dependencies first. Early packages are needed most, as toolchains are."""
    chance = random.Random(seed)
    giants = {int(place * count): hours for place, hours in _GIANTS.items()}
    packages: list[Package] = []
    for number in range(count):
        picks = {
            int(number * chance.random() ** 2) for _ in range(min(number, chance.randint(1, 5)))
        }
        if number in giants:
            serial, parallel = chance.uniform(200, 600), 3600.0 * giants[number]
            picks |= {giant for giant in list(giants)[:2] if giant < number}
        else:
            serial, parallel = chance.lognormvariate(2.5, 0.8), chance.lognormvariate(3.5, 1.8)
        fixed, error = chance.random() < 0.3, chance.lognormvariate(0, 0.3)
        packages.append(
            Package(serial, parallel, fixed, error, [packages[n] for n in sorted(picks)])
        )
    return packages


def lower_bound(packages: Sequence[Package], cores: int) -> float:
    """The longest chain with all cores to itself, or all the work spread evenly."""
    ends: dict[Package, float] = {}
    for package in packages:
        ends[package] = package.seconds(cores) + max(
            map(ends.__getitem__, package.needs), default=0
        )
    return max(*ends.values(), sum(package.seconds(1) for package in packages) / cores)


class _Graph:
    def __init__(self, packages: Sequence[Package]) -> None:
        self._lacking = {package: len(package.needs) for package in packages}
        self._users: dict[Package, list[Package]] = {package: [] for package in packages}
        for package in packages:
            for need in package.needs:
                self._users[need].append(package)
        self.ready = [package for package in packages if not package.needs]

    def finish(self, package: Package) -> None:
        for user in self._users[package]:
            self._lacking[user] -= 1
            if not self._lacking[user]:
                self.ready.append(user)


def plain(packages: Sequence[Package], slots: int, jobs: int) -> float:
    """`slots` packages at once with `jobs` each, in the order in which they become ready."""
    graph, now = _Graph(packages), 0.0
    running: list[tuple[float, int, Package]] = []
    while graph.ready or running:
        while graph.ready and len(running) < slots:
            package = graph.ready.pop(0)
            heapq.heappush(running, (now + package.seconds(jobs), id(package), package))
        now, _, package = heapq.heappop(running)
        graph.finish(package)
    return now


def best_split(packages: Sequence[Package], cores: int) -> float:
    """The best, with hindsight, of all splits into 1, 2, 4... packages at once."""
    return min(plain(packages, 1 << n, cores >> n) for n in range(cores.bit_length()))


def ours(packages: Sequence[Package], cores: int, recorded: bool = True) -> float:
    tasks: dict[Package, Task] = {}
    for p in packages:
        cost = Cost(p.serial * p.error, p.parallel * p.error) if recorded else _NEVER_BUILT
        tasks[p] = Task(cost, [tasks[need] for need in p.needs], p.fixed)
    owners = {task: package for package, task in tasks.items()}
    policy, graph, now = Policy(list(owners), Budget(cores, 1 << 60)), _Graph(packages), 0.0
    # The core-seconds that are left of each phase.
    running: dict[Task, list[float]] = {}
    while graph.ready or running:
        # The real scheduler decides ten times a second, so tokens find their place at once.
        for _ in range(8):
            before = [task.busy for task in running]
            grants = policy.decide([tasks[p] for p in graph.ready], list(running), now)
            assert sum(grants.values()) <= cores
            for task, slots in grants.items():
                package = owners[task]
                if task not in running:
                    graph.ready.remove(package)
                    task.reserved, task.started = slots, now
                    running[task] = [package.serial / 2, package.parallel, package.serial / 2]
                task.listening = len(running[task]) == 2 and not package.fixed
                task.busy = max(task.reserved, min(slots, package.width) * task.listening)
                if slots > task.busy:
                    task.declined = now
            if before == [task.busy for task in running]:
                break
        speeds = {t: min(t.busy, owners[t].width) if len(running[t]) == 2 else 1 for t in running}
        seconds = min(running[task][0] / speed for task, speed in speeds.items())
        now += seconds
        for task, speed in speeds.items():
            running[task][0] -= seconds * speed
            if running[task][0] < 1e-6:
                del running[task][0]
                task.listening = len(running[task]) == 2 and not task.fixed
            if not running[task]:
                del running[task]
                policy.retire(task)
                graph.finish(owners[task])
    return now


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", type=int, default=640)
    parser.add_argument("--seed", type=int, default=4)
    parser.add_argument("--cores", type=int, nargs="+", default=[16, 32, 64, 128, 256])
    args = parser.parse_args()
    packages = invent(args.packages, args.seed)
    work = sum(package.seconds(1) for package in packages) / 3600
    print(f"Simulated hours for {len(packages)} packages, {work:.0f} core-hours in all\n")
    print(
        "| Cores | Lower bound | Ours | Ours, no records | Best fixed split | One slot a package |"
    )
    print("|---" * 6 + "|")
    for cores in args.cores:
        times = [lower_bound(packages, cores), ours(packages, cores), ours(packages, cores, False)]
        times += [best_split(packages, cores), plain(packages, cores, 1)]
        print(f"| {cores} | " + " | ".join(f"{seconds / 3600:.2f}" for seconds in times) + " |")


if __name__ == "__main__":
    main()
