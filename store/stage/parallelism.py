"""How a build's tools learn how many jobs they may run."""

import os
import re
from typing import Literal

import msgspec

from store.base import disk
from store.stage.build_inputs import Build

JOBSERVER = "/store/jobserver"
_OWN_COUNT = re.compile(
    r"JOBS\b|\bnproc\b|cpu_count|_NPROCESSORS_|\s(-j|--jobs|--parallel|--threads)"
    # torch's extension builder gives ninja a -j of $MAX_JOBS.
    r"|setup\.py|\bpip3? (install|wheel)|-m build\b"
)
# Whoever writes a number means no more than that, whatever tokens there are.
_WRITTEN_COUNT = re.compile(r"(-j|--jobs|--parallel|JOBS|LEVEL)[= ]?[\"']?\d")
_POOL_SIZES = (
    "JOBS",
    "GOMAXPROCS",
    "MAX_JOBS",
    "OMP_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "RAYON_NUM_THREADS",
)
Rule = Literal["force", "join", "cap"]


class Parallelism(msgspec.Struct, frozen=True):
    jobserver: bool
    # Something in it fixes its number of jobs at the start, so that many must be reserved.
    fixed: bool
    # Its make or ninja can take tokens while it runs.
    borrows: bool
    # The tools whose `-j` is held to `$JOBS`. limit-jobs-wrapper.sh has the rules.
    capped: dict[str, Rule]


def parallelism_of(build: Build, wants_jobserver: bool) -> Parallelism:
    """Decide how to limit the parallel jobs of `build`: by a make jobserver, or a fixed number."""
    derivation, inputs = build.derivation, build.inputs
    takes_part: dict[str, bool] = {}
    for package in inputs.visible:
        for tool, joins in package.joins_jobserver.items():
            takes_part[tool] = joins and takes_part.get(tool, True)
    jobserver = wants_jobserver and takes_part.get("make", True)
    text = " ".join(["", derivation.script, *derivation.build_environment.values()])
    reads_jobs = any(package.toolchain.reads_jobs for package in inputs.visible)
    own_count = derivation.packages or _OWN_COUNT.search(text) or reads_jobs
    fixed = bool(own_count) or not jobserver or not all(takes_part.values())

    def rule(tool: str) -> Rule:
        if not (jobserver and takes_part[tool]):
            return "force" if tool == "ninja" else "cap"
        return "cap" if _WRITTEN_COUNT.search(text) else "join"

    capped = {tool: rule(tool) for tool in takes_part} if fixed else {}
    return Parallelism(jobserver, fixed, not fixed and bool(takes_part), capped)


def job_variables(parallelism: Parallelism, jobs: int) -> dict[str, str]:
    variables = dict.fromkeys(_POOL_SIZES, str(jobs)) | {"MAKEFLAGS": f"-j{jobs}"}
    if parallelism.jobserver:
        variables["MAKEFLAGS"] += f" --jobserver-auth=fifo:{JOBSERVER}"
    if parallelism.fixed:
        # With this, CMake passes a -j, which would take make or ninja off the jobserver.
        variables["CMAKE_BUILD_PARALLEL_LEVEL"] = str(jobs)
    return variables


def write_processors(directory: str, jobs: int) -> None:
    """Write a fake /sys/devices/system/cpu, so that glibc counts only `jobs` processors."""
    # Programs size their tables by the directories, and index them by the processor they run on.
    for number in range(max(jobs, os.sysconf("SC_NPROCESSORS_CONF"))):
        os.makedirs(f"{directory}/cpu{number}")
    disk.write_new(f"{directory}/online", f"0-{jobs - 1}\n".encode())
