"""Make many store paths: downloads ahead, and builds side by side within the job budget."""

from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from derivations.derivation import Step
from store.build.make import make_path
from store.context import Context
from store.fetch.packages import PARALLEL_DOWNLOADS, downloads_of
from store.objects.path import StorePath


def make_all(context: Context, missing: Sequence[Step], made: dict[Step, StorePath]) -> None:
    """Add `missing`, which lists dependencies first, to `made`, which has all else they need."""
    with (
        ThreadPoolExecutor(PARALLEL_DOWNLOADS) as downloads,
        ThreadPoolExecutor(context.settings.jobs) as builds,
        context.cancelling(downloads, builds),
    ):
        # A download that fails here is tried again, and reported, by the step that needs it.
        for step in missing:
            for download in downloads_of(context, step):
                downloads.submit(download)
        _build(context, builds, missing, made)


def _build(
    context: Context, pool: ThreadPoolExecutor, missing: Sequence[Step], made: dict[Step, StorePath]
) -> None:
    blockers = Counter(step for step in missing for need in step.needs() if need not in made)
    users: dict[Step, list[Step]] = {}
    for step in missing:
        for need in step.needs():
            users.setdefault(need, []).append(step)
    ready = deque(step for step in missing if not blockers[step])
    running: dict[Future[StorePath], tuple[Step, int]] = {}
    free = context.settings.jobs
    while ready or running:
        while ready and free:
            jobs = max(1, free // len(ready))
            step = ready.popleft()
            running[pool.submit(make_path, context, step, made, jobs)] = step, jobs
            free -= jobs
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            step, jobs = running.pop(future)
            made[step] = future.result()
            free += jobs
            for user in users.get(step, ()):
                blockers[user] -= 1
                if not blockers[user]:
                    ready.append(user)
