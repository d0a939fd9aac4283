"""Run the downloads and builds of many store paths side by side, within one budget."""

import os
import select
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import msgspec

from derivations.derivation import Step
from derivations.errors import Error
from sandbox.jobserver import Jobserver
from store.base.units import count_text, size_text, time_text
from store.context import Context
from store.objects.store_path import StorePath
from store.progress import Bar
from store.registries.early_unpack import EarlyUnpacker, needed_downloads
from store.schedule.estimate_build_resources import memory_budget, tasks_of
from store.schedule.failures import Failures
from store.schedule.job_allocation_policy import Budget, Policy, Task
from store.schedule.resources_of_running_build import Lease
from store.views.hard_link_trees_for_sandboxes import SandboxTrees

_TICK_SECONDS = 0.1
_BOARD_SECONDS = 0.5
# A token that lies unread for this long is offered to another build.
_OFFER_SECONDS = 0.3


class _Run(msgspec.Struct):
    future: Future[StorePath]
    lease: Lease
    # When it last had no token lying unread.
    drained: float
    had_company: bool = False


class Scheduler:
    """Starts and resizes builds as the scheduling policy decides. It runs in one thread.

    It calls `make` for each planned build in `missing`, and adds the result to `made`.
    `has_fixed_jobs` says whether a build must be given all its jobs when it starts.
    """

    def __init__(
        self,
        context: Context,
        missing: Sequence[Step],
        made: dict[Step, StorePath],
        make: Callable[[Step, Lease], StorePath],
        has_fixed_jobs: Callable[[Step], bool],
        directory: str,
        trees: SandboxTrees,
    ) -> None:
        self._make = make
        self._has_fixed_jobs = has_fixed_jobs
        self._context = context
        self._made = made
        self._directory = directory
        self._tasks = tasks_of(context, missing)
        self._steps = {task: step for step, task in self._tasks.items()}
        settings = context.settings
        self._budget = Budget(
            settings.jobs, memory_budget(settings), shutil.disk_usage(directory).free
        )
        self._policy = Policy(list(self._steps), self._budget)
        self._failures = Failures(context, missing)
        self._waiting: dict[Step, list[Future[str]]] = {}
        # For each build, the dependencies that are not made yet, and the builds that wait for it.
        self._lacking = {step: {n for n in step.needs() if n not in made} for step in missing}
        self._users: dict[Step, list[Step]] = defaultdict(list)
        for step, lacking in self._lacking.items():
            for needed in lacking:
                self._users[needed].append(step)
        self._ready: list[Task] = []
        self._retried: set[Task] = set()
        self._running: dict[Task, _Run] = {}
        disks = sorted((task.cost.disk for task in self._steps), reverse=True)
        self._early_unpacker = EarlyUnpacker(directory, reserved_bytes=sum(disks[: settings.jobs]))
        self._trees = trees
        self._undamaged: set[str] = set()
        self._shown = 0.0
        self._wake = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)

    def close(self) -> None:
        for task in list(self._running):
            self._release(task)
        self._early_unpacker.close()
        os.close(self._wake)

    def run(self, downloads: Executor, builds: Executor, bar: Bar) -> None:
        # A download that fails here is tried again, and reported, by the step that needs it.
        for task in sorted(self._steps, key=self._policy.chain, reverse=True):
            calls = needed_downloads(self._context, self._steps[task])
            self._waiting[self._steps[task]] = [self._waking(downloads.submit(c)) for c in calls]
        files = [download for needed in self._waiting.values() for download in needed]
        woken = True
        while self._waiting or self._ready or self._running:
            self._context.stop_if_cancelled()
            if woken:
                self._collect()
                self._promote()
            now = time.monotonic()
            self._observe(now)
            self._guard_memory()
            grants = self._policy.decide(self._ready, list(self._running), now)
            woken = self._apply(grants, builds, now)
            self._show(bar, files, now)
            if not woken and (self._waiting or self._running):
                woken = self._sleep(grants)
        self._failures.sum_up()

    def _waking(self, future: Future[Any]) -> Future[Any]:
        future.add_done_callback(lambda _: os.eventfd_write(self._wake, 1))
        return future

    def _sleep(self, grants: dict[Task, int]) -> bool:
        """Wait until it is time to schedule again. Return whether a build or download has ended."""
        poll = select.poll()
        poll.register(self._wake, select.POLLIN)
        servers = {run.lease.jobserver: grants[task] for task, run in self._running.items()}
        owing = [s for s, slots in servers.items() if s.slots > slots and s.has_clients()]
        for server in owing:
            poll.register(server, select.POLLIN)
        alone = len(self._running) < 2 and not self._ready
        poll.poll(1000 * (_BOARD_SECONDS if alone else _TICK_SECONDS))
        # At once, or the tool that has just returned a token takes it again.
        for server in owing:
            server.resize(servers[server])
        try:
            return bool(os.eventfd_read(self._wake))
        except BlockingIOError:
            return False

    def _promote(self) -> None:
        for step in [step for step in self._waiting if step.pins or not self._lacking[step]]:
            downloads = self._waiting[step]
            # A plain import unpacks each package as it comes.
            unpacks = bool(step.pins and downloads)
            enough = any if unpacks and not step.derivation.script else all
            if not self._lacking[step] and enough(download.done() for download in downloads):
                del self._waiting[step]
                self._tasks[step].fixed = self._has_fixed_jobs(step)
                self._ready.append(self._tasks[step])
            elif unpacks and self._budget.jobs > 1:
                for pin, download in zip(step.pins, downloads[-len(step.pins) :], strict=True):
                    self._early_unpacker.offer(step, pin, download)

    def _observe(self, now: float) -> None:
        for task, run in self._running.items():
            server = run.lease.jobserver
            if lost := server.recover():
                text = f"a job died holding {count_text(lost, 'token')}, now taken back"
                self._context.reporter.event(self._steps[task].name, text)
            unread = server.unread()
            task.busy = max(task.reserved, server.slots - unread)
            task.listening = server.has_clients()
            task.memory = run.lease.memory
            run.lease.most_jobs = max(run.lease.most_jobs, task.busy)
            run.had_company |= len(self._running) > 1
            if not unread:
                run.drained = now
            elif now - run.drained > _OFFER_SECONDS:
                task.declined = now
            if task.cost.recorded:
                run.lease.expected_end = task.started + task.cost.seconds(run.lease.most_jobs)
            elif self._steps[task].recipe.build.cpu_time:
                run.lease.declared_cpu_seconds = task.cost.work

    def _guard_memory(self) -> None:
        """If the builds use too much memory, stop the one that is furthest over its estimate."""
        staying = [task for task, run in self._running.items() if not run.lease.evicted]
        if (total := sum(task.memory for task in staying)) > self._budget.memory:
            task = max(staying, key=lambda t: (t.memory > 0, t.memory - t.cost.memory_for(t.busy)))
            among = f" of the {size_text(total)} in use" if len(staying) > 1 else ""
            self._running[task].lease.evicted = (
                f"it had {size_text(task.memory)}{among}, "
                f"and the limit is {size_text(self._budget.memory)}"
            )

    def _apply(self, grants: dict[Task, int], builds: Executor, now: float) -> bool:
        """Give each build the number of jobs in `grants`. Return whether a new build started."""
        servers = {task: run.lease.jobserver for task, run in self._running.items()}
        for task, server in servers.items():
            server.resize(min(server.slots, grants[task]))
        free = self._budget.jobs - sum(server.slots for server in servers.values())
        # The policy has counted on the memory of the jobs that are still to be given back.
        owed = sum(max(0, s.slots - grants[t]) * t.cost.memory_per_job for t, s in servers.items())
        planned = sum(task.cost.memory_for(jobs) for task, jobs in grants.items())
        if owed and planned + owed > self._budget.memory:
            return False
        started = False
        for task, jobs in grants.items():
            if task not in servers:
                if jobs <= free:
                    self._start(task, jobs, builds, now)
                    started = True
                free -= jobs
        for task, server in servers.items():
            if (more := min(grants[task] - server.slots, free)) > 0:
                server.resize(server.slots + more)
                free -= more
        return started

    def _start(self, task: Task, jobs: int, builds: Executor, now: float) -> None:
        step = self._steps[task]
        self._ready.remove(task)
        task.reserved, task.busy, task.started, task.memory = jobs, jobs, now, 0
        server = Jobserver(f"{self._directory}/{step.id}", jobs)
        retried = task in self._retried
        lease = Lease(
            server,
            jobs,
            self._trees,
            most_jobs=jobs,
            retried=retried,
            early_unpacker=self._early_unpacker,
            undamaged=self._undamaged,
        )
        future = builds.submit(self._make, step, lease)
        self._running[task] = _Run(self._waking(future), lease, now)

    def _release(self, task: Task) -> None:
        self._running.pop(task).lease.jobserver.close()
        task.reserved = 0

    def _collect(self) -> None:
        for task, run in list(self._running.items()):
            if not run.future.done():
                continue
            step = self._steps[task]
            self._release(task)
            try:
                self._made[step] = run.future.result()
                for user in self._users[step]:
                    self._lacking[user].remove(step)
            except Error as error:
                if error.reason == "out-of-memory" and self._retry(task, run, error):
                    continue
                for skipped in self._failures.add(step, error):
                    del self._waiting[skipped]
                    self._policy.retire(self._tasks[skipped])
            self._policy.retire(task)

    def _retry(self, task: Task, run: _Run, error: Error) -> bool:
        """Queue a build that ran out of memory again, with half the jobs or else alone.

        Returns False if it already ran alone with one job.
        """
        if run.lease.most_jobs > 1:
            task.most_jobs = run.lease.most_jobs // 2
            how = f"with {count_text(task.most_jobs, 'job')}"
        elif run.had_company:
            task.most_jobs = 1
            task.cost = msgspec.structs.replace(task.cost, memory=self._budget.memory)
            how = "alone"
        else:
            error.hint = f"even one job, alone, needs more memory than it got; {error.hint}"
            return False
        said = error.message.partition("\n")[0]
        self._context.reporter.warn(f"{said}; trying again {how}")
        self._retried.add(task)
        self._ready.append(task)
        return True

    def _show(self, bar: Bar, downloads: Sequence[Future[str]], now: float) -> None:
        if now - self._shown < _BOARD_SECONDS:
            return
        self._shown = now
        rows, ends = [], {}
        for task, run in self._running.items():
            memory = f", {size_text(task.memory)}" if task.memory else ""
            state = f"{time_text(now - task.started)}, {count_text(task.busy, 'job')}{memory}"
            rows.append((self._steps[task].name, state))
            if (end := run.lease.measured_end or run.lease.expected_end) and end > now:
                ends[task] = end - now
        waiting = [*self._ready, *(self._tasks[step] for step in self._waiting)]
        total, busy = len(self._tasks), sum(task.busy for task in self._running)
        done, fetched = total - len(waiting) - len(rows), sum(d.done() for d in downloads)
        summary = f"{done} of {total} done, "
        if fetched < len(downloads):
            summary += f"{fetched} of {len(downloads)} downloaded, "
        summary += f"{busy} of {count_text(self._budget.jobs, 'job')} busy"
        if rows and len(ends) == len(rows) and all(task.cost.recorded for task in waiting):
            summary += f", about {time_text(self._policy.seconds_left(ends, waiting))} left"
        bar.done, bar.running, bar.summary = done, rows, summary
