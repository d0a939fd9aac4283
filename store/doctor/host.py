"""Check that this host can make a sandbox, and has the cores and memory that the settings use."""

import os
import tempfile
from collections.abc import Iterator

from sandbox import bubblewrap
from sandbox.cgroup_limits import cpu_limit, memory_limit
from sandbox.errors import SandboxError
from sandbox.spec import Bind, Spec
from store.base.units import count_text, size_text
from store.build.build_missing_paths import provide_bubblewrap
from store.context import Context
from store.doctor.check_result import Diagnosis
from store.schedule.estimate_build_resources import memory_budget
from store.stage.find_bubblewrap import bubblewrap_command

# Enough of the host for its own shell to start.
_HOST_DIRECTORIES = ("/bin", "/gnu", "/lib", "/lib64", "/nix", "/usr")
_MEMORY_A_JOB = 10**9


def sandbox(context: Context) -> Iterator[Diagnosis]:
    provide_bubblewrap(context)
    program, weakened = bubblewrap_command(context.store), context.settings.weakened
    mounts = tuple(
        Bind(directory, directory) for directory in _HOST_DIRECTORIES if os.path.isdir(directory)
    )
    try:
        with tempfile.TemporaryFile("a+b", buffering=0) as log:
            bubblewrap.run(program, Spec(("/bin/sh", "-c", ":"), mounts, {}, "/", weakened), log)
    except SandboxError as error:
        remedy = f"{error.remedy}. Pulling and exporting work without a sandbox"
        yield Diagnosis("sandbox", "problem", error.message, remedy)
    else:
        how = f", weakened by {' and '.join(weakened)}" if weakened else ""
        yield Diagnosis("sandbox", "ok", f"{program[0]} makes its namespaces{how}")


def limits(context: Context) -> Iterator[Diagnosis]:
    jobs, memory = context.settings.jobs, memory_budget(context.settings)
    budget = f"builds share {count_text(jobs, 'job')} and {size_text(memory)}"
    if memory > memory_limit():
        text = f"{budget}, but the kernel allows {size_text(memory_limit())}"
        yield Diagnosis("limits", "warning", text, "lower or remove `memory` in the settings")
    elif jobs > cpu_limit():
        text = f"{budget}, on {count_text(cpu_limit(), 'processor')}"
        yield Diagnosis("limits", "warning", text, "lower or remove `jobs` in the settings")
    elif memory < jobs * _MEMORY_A_JOB:
        text = f"{budget}, which is little for C++"
        remedy = "lower `jobs` in the settings, or give recipes [build] memory-per-job"
        yield Diagnosis("limits", "warning", text, remedy)
    else:
        yield Diagnosis("limits", "ok", budget)
