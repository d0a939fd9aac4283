"""Choose the cores and memory for a build, and the Dask workers that could start it at once.

Dask would also queue a task at a worker whose resources are all in use, where it might wait for
hours beside an idle one. So a task is submitted only when some have room, and is offered to those.
"""

from collections.abc import Mapping

from store.cluster.messages import Resources
from store.schedule.job_allocation_policy import Cost

_HEADROOM = 1.25


def place(
    cost: Cost, cores: int, whole: Mapping[str, Resources], free: Mapping[str, Resources]
) -> tuple[Resources, list[str]] | None:
    """Return the cores and memory for a build and the workers that have them, or None to wait.

    `cost` is the build's estimated need, and `cores` the most that it can use. `whole` and `free`
    are the workers' total and unused resources. A build waits until it can get half as many cores
    as an idle worker would give it.
    """
    shares = {name: _share(cost, cores, whole[name], room) for name, room in free.items()}
    needed = min(cost.memory, max((share.memory for share in whole.values()), default=0))
    best = max(
        (share for name, share in shares.items() if share and whole[name].memory >= needed),
        key=lambda share: (share.cores, -share.memory),
        default=None,
    )
    ideals = (_share(cost, cores, whole[name], whole[name]) for name in free)
    if best is None or 2 * best.cores < max(ideal.cores for ideal in ideals if ideal):
        return None
    fits = [
        n for n, room in free.items() if room.cores >= best.cores and room.memory >= best.memory
    ]
    return best, fits


def _share(cost: Cost, cores: int, whole: Resources, room: Resources) -> Resources | None:
    """Return the most cores, up to `cores`, that fit with their memory in a worker's free `room`.

    Returns None if not even one does.
    """
    for count in range(min(cores, room.cores), 0, -1):
        needed = cost.memory_for(count)
        if needed <= room.memory or (count == 1 and room == whole):
            wanted = max(int(_HEADROOM * needed), whole.memory * count // whole.cores)
            return Resources(count, min(wanted, room.memory))
    return None
