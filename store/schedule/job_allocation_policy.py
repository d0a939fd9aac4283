"""Decide which builds start and how many jobs each gets. It uses no clock, thread or file.

A running build has a reserved share, which it keeps to its end. The slots that no one has reserved
are lent through jobservers, and can be taken back as jobs end.
"""

import math
from collections.abc import Iterable, Sequence

import msgspec

# Of a reserved share, how much may lie idle in the build's serial part.
_IDLE_PART = 0.1
# Of the budget, what is reserved at least for a build that may turn out to be very long.
_UNKNOWN_PART = 0.25


class Budget(msgspec.Struct, frozen=True):
    jobs: int
    memory: int
    disk: float = math.inf


class Cost(msgspec.Struct, frozen=True):
    """What a build is expected to need: serial and parallel seconds, and bytes."""

    serial: float
    parallel: float
    # That of the first job, and of each further one.
    memory: int = 0
    memory_per_job: int = 0
    disk: int = 0
    recorded: bool = False
    # A script that has never run here, and may take hours whatever we guess.
    unknown: bool = False

    @property
    def work(self) -> float:
        return self.serial + self.parallel

    def seconds(self, jobs: int) -> float:
        return self.serial + self.parallel / jobs

    def memory_for(self, jobs: int) -> int:
        return max(1, self.memory) + (jobs - 1) * self.memory_per_job


class Task(msgspec.Struct, eq=False):
    cost: Cost
    needs: Sequence["Task"] = ()
    # It can use only the jobs that it has at its start.
    fixed: bool = False
    most_jobs: int = 1 << 30
    # While it runs; whoever runs it keeps these up to date.
    reserved: int = 0
    started: float = 0
    busy: int = 0
    # Something in it has the jobserver open.
    listening: bool = False
    # When it last left a token lying.
    declined: float = -math.inf
    memory: int = 0

    def seconds_left(self, now: float) -> float:
        elapsed = now - self.started
        return max(self.cost.seconds(self.busy) - elapsed, elapsed / 10)


class _Later(msgspec.Struct, frozen=True):
    """A summary of the tasks that cannot start before a given task ends."""

    # The longest chain that begins with the task, in seconds, and the heaviest, in core-seconds.
    chain: float
    chain_work: float
    count: int
    work: float


class Policy:
    def __init__(self, tasks: Sequence[Task], budget: Budget) -> None:
        """Schedule `tasks`, which lists dependencies first, within `budget`."""
        self.budget = budget
        self._later = _look_ahead(tasks, budget.jobs)
        self._count = len(tasks)
        self._work = sum(task.cost.work for task in tasks)

    def chain(self, task: Task) -> float:
        return self._later[task].chain

    def retire(self, task: Task) -> None:
        """Forget a build that has ended or will never start."""
        self._count -= 1
        self._work -= task.cost.work

    def decide(self, ready: Iterable[Task], running: Sequence[Task], now: float) -> dict[Task, int]:
        """Return how many jobs each `running` build gets, and each `ready` one that starts."""
        plan = _Round(self.budget, running, now)
        work = self._work_left(running, now)
        for task in sorted([*running, *ready], key=self.chain, reverse=True):
            if not plan.slots:
                break
            if not task.reserved:
                alone = self._later[task].count == self._count - 1
                plan.start(task, self._share(task, work) if task.fixed or alone else 1)
            elif task.listening:
                plan.lend(task, min(self._share(task, work), 2 * task.busy))
        # ninja looks for tokens only when a job ends, so free ones must be ready for it.
        # They rotate, so that a build that does not use them cannot keep them from the others.
        turns = sorted(running, key=lambda task: (task.declined, -self.chain(task)))
        for factor in (1, 2):
            for task in turns:
                plan.lend(task, factor * task.busy * task.listening)
        turns = [task for task in turns if task.listening or not task.fixed]
        for number, task in enumerate(turns):
            plan.lend(task, plan.grants[task] + math.ceil(plan.slots / (len(turns) - number)))
        return plan.grants

    def due(self, task: Task) -> int:
        """Return how many parallel jobs the build `task` gets on a cluster, where that is fixed."""
        return self._share(task, self._work, fixed=True)

    def seconds_left(self, ends: dict[Task, float], waiting: Iterable[Task]) -> float:
        """Estimate when all is built. `ends` gives the seconds left of each running task."""
        jobs = self.budget.jobs
        work = self._work + sum(left * task.busy - task.cost.work for task, left in ends.items())
        chains = [left + self.chain(t) - t.cost.seconds(jobs) for t, left in ends.items()]
        return max([work / jobs, *chains, *map(self.chain, waiting)])

    def _work_left(self, running: Sequence[Task], now: float) -> float:
        done = (max(0, t.cost.work - t.seconds_left(now) * t.busy) for t in running)
        return self._work - sum(done)

    def _share(self, task: Task, work: float, fixed: bool = False) -> int:
        """Return how many parallel jobs the build `task` deserves, out of the machine's.

        That is the part of the remaining `work` that lies in it and its longest chain of
        dependants. `fixed` says that the number cannot change once it has started.
        """
        later, jobs, cost = self._later[task], self.budget.jobs, task.cost
        # After a failure, some that wait for the task are retired already.
        beside = max(0, self._count - 1 - later.count)
        if not beside:
            return jobs
        others = max(0, work - later.work - (0 if task.reserved else cost.work))
        share = round(jobs * later.chain_work / (later.chain_work + others))
        if fixed or task.fixed:
            # It can't take up what others leave later, so it gets all that it would use well.
            share = max(share, min(jobs, int(_IDLE_PART * cost.parallel / cost.serial)))
            # Beyond this, a reserved share would lie idle for more than half of the time.
            share = min(share, max(1 + int(cost.parallel / cost.serial), jobs // (1 + beside)))
            if cost.unknown:
                share = max(share, int(_UNKNOWN_PART * jobs))
        return max(1, share)


class _Round:
    """Tracks the jobs, memory and disk that are still free while builds are given their shares."""

    def __init__(self, budget: Budget, running: Sequence[Task], now: float) -> None:
        self.grants = {task: task.reserved for task in running}
        self.slots = budget.jobs - sum(self.grants.values())
        self._budget = budget
        self._memory = budget.memory - sum(map(self._memory_of, running))
        self._disk = budget.disk - sum(task.cost.disk for task in running)
        self._ends = [(t.seconds_left(now), t.reserved, self._memory_of(t)) for t in running]
        # Reserved for waiting tasks: only what ends within `_until` seconds may use it.
        self._until = math.inf
        self._unreserved: tuple[float, float] = math.inf, math.inf

    def lend(self, task: Task, slots: int) -> None:
        more = min(min(slots, task.most_jobs) - self.grants[task], self.slots)
        more = min(more, self._memory // max(1, task.cost.memory_per_job))
        if more > 0:
            self.grants[task] += more
            self.slots -= more
            self._memory -= more * task.cost.memory_per_job

    def start(self, task: Task, share: int) -> None:
        """Start the build `task` with up to `share` jobs, unless waiting would end it sooner."""
        cost, share = task.cost, min(share, task.most_jobs)
        if self.grants and cost.disk and cost.disk > self._disk:
            return
        jobs = self._fitting(cost, share, self.slots, self._memory)
        if jobs and cost.seconds(jobs) > self._until:
            jobs = self._fitting(cost, jobs, *self._unreserved)
        if jobs < share and self._wait(cost, share, jobs):
            return
        if jobs:
            memory = min(cost.memory_for(jobs), self._budget.memory)
            self.grants[task] = jobs
            self.slots -= jobs
            self._memory -= memory
            self._disk -= cost.disk
            self._ends.append((cost.seconds(jobs), jobs, memory))
            if cost.seconds(jobs) > self._until:
                self._unreserved = self._unreserved[0] - jobs, self._unreserved[1] - memory

    def _wait(self, cost: Cost, share: int, jobs_now: int) -> bool:
        # Estimates are rough, so waiting must promise a clear gain.
        soonest = 0.8 * cost.seconds(jobs_now) if jobs_now else math.inf
        slots, memory, best = self.slots, self._memory, None
        for seconds, freed_slots, freed_memory in sorted(self._ends):
            slots, memory = slots + freed_slots, memory + freed_memory
            jobs = self._fitting(cost, share, slots, memory)
            if jobs > jobs_now and seconds + cost.seconds(jobs) < soonest:
                soonest = seconds + cost.seconds(jobs)
                best = seconds, slots - jobs, memory - cost.memory_for(jobs)
        if best and self._until == math.inf:
            self._until, self._unreserved = best[0], best[1:]
        return best is not None

    def _fitting(self, cost: Cost, jobs: int, slots: float, memory: float) -> int:
        """Return how many of a build's `jobs` fit into the free job `slots` and `memory`.

        One job may always run alone, whatever memory it needs.
        """
        memory -= min(cost.memory_for(1), self._budget.memory)
        if memory < 0:
            return 0
        further = memory / cost.memory_per_job if cost.memory_per_job else math.inf
        return max(0, int(min(jobs, slots, 1 + further)))

    def _memory_of(self, task: Task) -> int:
        borrowed = (task.busy - task.reserved) * task.cost.memory_per_job
        expected = min(task.cost.memory_for(task.reserved), self._budget.memory)
        return max(expected, task.memory - borrowed)


def _look_ahead(tasks: Sequence[Task], jobs: int) -> dict[Task, _Later]:
    users: dict[Task, list[Task]] = {task: [] for task in tasks}
    for task in tasks:
        for need in task.needs:
            users[need].append(task)
    later: dict[Task, _Later] = {}
    reached: dict[Task, set[Task]] = {}
    for task in reversed(tasks):
        direct = users[task]
        reached[task] = set(direct).union(*(reached[user] for user in direct))
        later[task] = _Later(
            task.cost.seconds(jobs) + max((later[user].chain for user in direct), default=0),
            task.cost.work + max((later[user].chain_work for user in direct), default=0),
            len(reached[task]),
            sum(user.cost.work for user in reached[task]),
        )
    return later
