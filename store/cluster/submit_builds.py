"""Build store paths on a Dask cluster, as one task for each, submitted when it can start."""

import os
import queue
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import Any

import msgspec
import zstandard

from derivations.derivation import Step, closure
from store.base import disk
from store.base.units import count_text, size_text, time_text
from store.build.options import BuildOptions, Cluster
from store.cache.transfer.pull import pull_paths
from store.cache.transfer.push import push_builds
from store.cluster import worker
from store.cluster.binary_cache_settings import with_cache
from store.cluster.choose_workers import place
from store.cluster.connection import Workers, connected, tasks_by_worker
from store.cluster.messages import BuildRequest, Progress, Resources, Result
from store.cluster.prepare_build_for_worker import pack
from store.context import Context, thread_pools
from store.objects.private_content_checks import require_shippable_sources
from store.objects.store_path import StorePath
from store.progress import Bar
from store.schedule.estimate_build_resources import tasks_of
from store.schedule.failures import Failures
from store.schedule.job_allocation_policy import Budget, Policy
from store.stage.build_log import BuildError

_TICK_SECONDS = 0.25
_MOST_LOSSES = 3
# The reasons of errors after which a build is tried on another worker.
_WORKERS_FAULTS = ("disk", "sandbox", "worker")


def make_on_cluster(
    context: Context,
    cluster: Cluster,
    missing: Sequence[Step],
    made: dict[Step, StorePath],
    options: BuildOptions,
) -> None:
    context.store.require_writable()
    with (
        Context(with_cache(context.settings), context.reporter) as own,
        connected(cluster) as client,
        thread_pools(2) as (pulls,),
    ):
        with context.reporter.bar("realise", len(missing)) as bar:
            _Driver(own, cluster, client, missing, pulls, options).run(made, bar)
        made |= {step: path for step in missing if (path := context.store.acquire(step.path))}


class _DaskTask(msgspec.Struct):
    step: Step
    share: Resources
    offered_to: list[str]
    future: Any
    started: float
    worker: str = ""


class _Driver:
    def __init__(
        self,
        context: Context,
        cluster: Cluster,
        client: Any,
        missing: Sequence[Step],
        pulls: Executor,
        options: BuildOptions,
    ) -> None:
        self._options = options
        self._context = context
        self._cluster = cluster
        self._client = client
        self._pool = pulls
        self._workers = Workers(context, client)
        self._tasks = tasks_of(context, missing)
        self._failures = Failures(context, missing)
        self._policy = Policy(list(self._tasks.values()), Budget(1, 0))
        self._waiting = dict.fromkeys(missing)
        self._built: set[Step] = set()
        self._packed: dict[Step, tuple[Step, StorePath | None]] = {}
        self._running: dict[str, _DaskTask] = {}
        self._pulls: list[Future[Any]] = []
        self._losses: Counter[Step] = Counter()
        # The workers that have failed a step by a fault of their own, and the last such fault.
        self._faults: dict[Step, dict[str, BuildError]] = {step: {} for step in missing}
        self._topic = f"store-{os.urandom(8).hex()}"
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def run(self, made: dict[Step, StorePath], bar: Bar) -> None:
        self._client.subscribe_topic(self._topic, lambda event: self._inbox.put(event[1]))
        self._refresh()
        self._send_inputs(made)
        while self._waiting or self._running:
            self._refresh()
            self._collect()
            submitted = self._submit()
            self._show(bar)
            time.sleep(_TICK_SECONDS / 10 if submitted else _TICK_SECONDS)
        for pull in self._pulls:
            pull.result()
        self._failures.sum_up()

    def _send_inputs(self, made: dict[Step, StorePath]) -> None:
        require_shippable_sources(list(self._tasks), self._context.reporter)
        self._packed = {step: pack(self._context, step) for step in self._tasks}
        paths = [made[need] for step in self._tasks for need in step.needs() if need in made]
        paths += [inputs for _, inputs in self._packed.values() if inputs]
        push_builds(
            self._context, list({path.path: path for path in paths}.values()), closure(made)
        )

    def _refresh(self) -> None:
        """Learn which workers there are, and where Dask has put each task."""
        processing = tasks_by_worker(self._cluster, self._client)
        self._workers.refresh(set(processing))
        places = {key: name for name, keys in processing.items() for key in keys}
        for key, running in list(self._running.items()):
            if key in places or running.future.done():
                if running.worker not in ("", places.get(key, running.worker)):
                    self._report(running.step, f"lost {running.worker}; starting again")
                running.worker = places.get(key, running.worker)
            elif not processing.keys() & running.offered_to:
                running.future.cancel()
                self._lose(self._running.pop(key))
        cores = max(1, sum(share.cores for share in self._workers.shares.values()))
        if cores != self._policy.budget.jobs:
            self._policy = Policy(list(self._tasks.values()), Budget(cores, 0))
            left = {*self._waiting, *(running.step for running in self._running.values())}
            for step in self._tasks.keys() - left:
                self._policy.retire(self._tasks[step])

    def _submit(self) -> bool:
        """Submit at most one ready build to Dask. Return whether to call this again soon."""
        whole = self._workers.shares
        if any(running.worker not in whole for running in self._running.values()):
            return any(not running.worker for running in self._running.values())
        free = dict(whole)
        for running in self._running.values():
            room, taken = free[running.worker], running.share
            free[running.worker] = Resources(room.cores - taken.cores, room.memory - taken.memory)
        ready = [
            step
            for step in self._waiting
            if all(need in self._built or need not in self._tasks for need in step.needs())
        ]
        for step in sorted(ready, key=lambda s: self._policy.chain(self._tasks[s]), reverse=True):
            task, faults = self._tasks[step], self._faults[step]
            if whole and faults.keys() >= whole.keys():
                self._fail(step, [*faults.values()][-1])
                return True
            usable = {name: room for name, room in free.items() if name not in faults}
            able = {name: share for name, share in whole.items() if name not in faults}
            if placed := place(task.cost, self._policy.due(task), able, usable):
                self._start(step, *placed)
                return True
            if usable:
                # Reserve a worker for it, or smaller builds would starve it.
                del free[max(usable, key=lambda name: (whole[name].memory, usable[name].cores))]
        return False

    def _start(self, step: Step, share: Resources, workers: list[str]) -> None:
        context, (packed, inputs) = self._context, self._packed[step]
        key = f"{step.name}-{os.urandom(16).hex()}"
        options = BuildOptions(self._options.overrides)
        weakened = context.settings.weakened
        request = BuildRequest(
            key, self._topic, packed, inputs.path if inputs else "", share, options, weakened
        )
        future = self._client.submit(
            worker.build,
            request,
            key=key,
            resources=share.for_dask(),
            workers=workers,
            priority=self._policy.chain(self._tasks[step]),
        )
        disk.remove_tree(context.store.log_file(step.path))
        del self._waiting[step]
        self._running[key] = _DaskTask(step, share, workers, future, time.monotonic())
        self._report(
            step, f"sent for {count_text(share.cores, 'core')} and {size_text(share.memory)}"
        )

    def _collect(self) -> None:
        ended = [key for key, running in self._running.items() if running.future.done()]
        while not self._inbox.empty():
            self._show_progress(msgspec.msgpack.decode(self._inbox.get(), type=Progress))
        for key in ended:
            running = self._running[key]
            try:
                # A result whose worker has just died would be waited for without end.
                result = running.future.result(timeout=30)
            except Exception as error:
                running.future.cancel()
                self._lose(self._running.pop(key), f": {error!r}")
                continue
            self._show_progress(result.progress)
            self._handle_result(self._running.pop(key), result)
        for pull in [pull for pull in self._pulls if pull.done()]:
            self._pulls.remove(pull)
            pull.result()

    def _show_progress(self, progress: Progress) -> None:
        if not (running := self._running.get(progress.key)):
            return
        reporter = self._context.reporter
        for subject, text in progress.lines:
            if subject:
                reporter.event(subject, text)
            else:
                reporter.warn(text)
        if progress.state:
            reporter.update(running.step.name, progress.state)
        if progress.log:
            self._write_log(running.step, progress.log, progress.log_offset)

    def _handle_result(self, running: _DaskTask, result: Result) -> None:
        step, task = running.step, self._tasks[running.step]
        if result.log:
            self._write_log(step, zstandard.decompress(result.log))
        if (error := result.error) is None:
            self._built.add(step)
            self._policy.retire(task)
            self._pulls.append(self._pool.submit(pull_paths, self._context, [step.path]))
            return
        hint = error.hint.replace(result.log_file, self._context.store.log_file(step.path))
        error.hint = hint.replace("\nnext: ", "\nnext, with that worker's settings: ")
        most = max((share.memory for share in self._workers.shares.values()), default=0)
        if error.reason == "cancelled":
            self._lose(running)
            return
        if (
            error.reason == "out-of-memory"
            and running.share.memory < most
            and task.cost.memory < most
        ):
            task.cost = msgspec.structs.replace(task.cost, memory=most)
            how = f"with {size_text(most)}"
        elif error.reason in _WORKERS_FAULTS and running.worker:
            self._faults[step][running.worker] = error
            how = "on another worker, if there is one"
        else:
            self._fail(step, error)
            return
        self._context.reporter.warn(f"{error.message.splitlines()[0]}; trying again {how}")
        self._waiting[step] = None

    def _lose(self, running: _DaskTask, cause: str = "") -> None:
        step = running.step
        self._losses[step] += 1
        if self._losses[step] < _MOST_LOSSES:
            self._report(step, f"lost {running.worker or 'its worker'}{cause}; starting again")
            self._waiting[step] = None
        else:
            text = f"{step.name} lost its worker {_MOST_LOSSES} times{cause}"
            self._fail(step, BuildError("worker-lost", text, "see the logs of the Dask workers"))

    def _fail(self, step: Step, error: BuildError) -> None:
        for ended in (step, *self._failures.add(step, error)):
            self._waiting.pop(ended, None)
            self._policy.retire(self._tasks[ended])

    def _write_log(self, step: Step, data: bytes, offset: int = 0) -> None:
        os.makedirs(os.path.dirname(file := self._context.store.log_file(step.path)), exist_ok=True)
        with open(file, "ab") as log:
            log.truncate(offset)
            log.write(data)

    def _report(self, step: Step, text: str) -> None:
        self._context.reporter.event(step.name, text)

    def _show(self, bar: Bar) -> None:
        reporter, now, shares = self._context.reporter, time.monotonic(), self._workers.shares
        if not shares:
            reporter.update("cluster", "waiting for a worker")
        bar.running = [
            (f.step.name, f"{time_text(now - f.started)}, {f.share.cores} cores of {f.worker}")
            for f in self._running.values()
        ]
        bar.done = len(self._built)
        bar.summary = f"{bar.done} of {bar.total} done, {count_text(len(shares), 'worker')}"
