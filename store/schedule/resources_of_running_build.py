"""The share of the machine's jobs and memory that one running build has."""

import msgspec

from sandbox.jobserver import Jobserver
from store.registries.early_unpack import EarlyUnpacker
from store.views.hard_link_trees_for_sandboxes import SandboxTrees


class Lease(msgspec.Struct):
    """A running build's share of jobs and memory, which its thread and the scheduler both use."""

    # Written by the scheduler, which alone resizes the jobserver.
    jobserver: Jobserver
    # The jobs that it starts with, and the most that it has used.
    jobs: int
    trees: SandboxTrees
    most_jobs: int = 0
    # An earlier try of the same command ran out of memory.
    retried: bool = False
    early_unpacker: EarlyUnpacker | None = None
    # The store paths whose files an earlier build of the same command has found unchanged.
    undamaged: set[str] = set()
    expected_end: float | None = None
    # Why the build is being stopped for memory, if it is.
    evicted: str = ""
    # Written by the step.
    memory: int = 0
    measured_end: float | None = None
    # The scheduler's: the recipe's cpu-time, for a first build.
    declared_cpu_seconds: float = 0
