"""Estimate the time, memory and disk of a build, from its recipe and from its last run."""

import shutil
from collections.abc import Sequence

import msgspec

from derivations.derivation import Step
from derivations.recipes.recipe import Build
from sandbox.cgroup_limits import memory_limit
from store.base.units import parse_duration, parse_size, size_text
from store.context import Context
from store.errors import StoreError
from store.objects.manifest import Provenance
from store.schedule.job_allocation_policy import Cost, Task
from store.settings import Settings

# Guesses, for what has never been made here.
_SCRIPT_SECONDS = 300
_SECONDS_A_BYTE_OF_DISK = 2000 / 1e9
_SECONDS_A_BYTE_IMPORTED = 100 / 1e9
_PARALLEL_PART = 0.95
_RELINK_SECONDS = 1


def memory_budget(settings: Settings) -> int:
    """Return the memory for all builds. The default stays below the cgroup's limit."""
    return parse_size(settings.memory) if settings.memory else int(0.9 * memory_limit())


def tasks_of(context: Context, steps: Sequence[Step]) -> dict[Step, Task]:
    """Return a scheduler task for each planned build in `steps`, which has dependencies first."""
    tasks: dict[Step, Task] = {}
    for step in steps:
        tasks[step] = Task(cost_of(context, step), [tasks[n] for n in step.needs() if n in tasks])
    return tasks


def cost_of(context: Context, step: Step) -> Cost:
    """Estimate the time, memory and disk of the build `step`, from its recipe and its last run."""
    if step.derivation.relinked:
        return Cost(_RELINK_SECONDS, 0)
    build = step.recipe.build
    last = context.store.index.last_build(step.derivation.platform.name, step.name)
    cost = recorded_cost(last) if last and last.seconds and not last.touched else _guess(step)
    if build.memory_per_job:
        size = parse_size(build.memory_per_job)
        cost = msgspec.structs.replace(cost, memory=size, memory_per_job=size)
    return msgspec.structs.replace(cost, disk=parse_size(build.disk)) if build.disk else cost


def recorded_cost(last: Provenance) -> Cost:
    """Fit Amdahl's law to the wall time and processor time of the last build."""
    jobs, first = max(1, last.jobs), last.largest_process
    if jobs > 1:
        parallel = max(0, last.cpu_seconds - last.seconds) * jobs / (jobs - 1)
        further = (last.peak_memory - first) // (jobs - 1)
    else:
        parallel = _PARALLEL_PART * min(last.cpu_seconds, last.seconds)
        further = last.peak_memory
    serial = max(last.seconds - parallel / jobs, last.seconds / 100)
    return Cost(serial, parallel, first, further, last.disk, recorded=True)


def require_disk(context: Context, step: Step, directory: str) -> None:
    needed, free = cost_of(context, step).disk, shutil.disk_usage(directory).free
    if needed > free:
        basis = "as its recipe says" if step.recipe.build.disk else "as it did the last time"
        raise StoreError(
            "disk",
            f"{step.name} needs {size_text(needed)} of disk, {basis}, "
            f"and {context.store.root} has {size_text(free)} free",
            f"run `store gc`, point STORE_ROOT at a larger disk, "
            f"or set [build] disk in {step.recipe_path}",
        )


def _guess(step: Step) -> Cost:
    work = 0.1 + _SECONDS_A_BYTE_IMPORTED * sum(pin.size for pin in step.pins)
    if unknown := bool(step.derivation.script and not step.pins):
        work += _script_seconds(step.recipe.build)
    serial = min((1 - _PARALLEL_PART) * work, _SCRIPT_SECONDS)
    return Cost(serial, work - serial, unknown=unknown)


def _script_seconds(build: Build) -> float:
    if build.cpu_time:
        return parse_duration(build.cpu_time)
    return max(_SCRIPT_SECONDS, _SECONDS_A_BYTE_OF_DISK * parse_size(build.disk or "0"))
