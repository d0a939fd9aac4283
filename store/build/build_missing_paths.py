"""Make all the missing store paths of a command on this machine."""

import contextlib
from collections.abc import Sequence

from derivations.derivation import Step
from store.build.dependency_store_paths import build_of, input_paths
from store.build.file_collisions import EarlyCollisions
from store.build.make_store_path import make_path
from store.build.options import BuildOptions
from store.context import Context, thread_pools
from store.objects.store_path import StorePath
from store.registries.download_build_inputs import PARALLEL_DOWNLOADS
from store.schedule.resources_of_running_build import Lease
from store.schedule.scheduler import Scheduler
from store.stage.find_bubblewrap import own_bubblewrap
from store.stage.parallelism import parallelism_of
from store.views.hard_link_trees_for_sandboxes import SandboxTrees


def make_all(
    context: Context,
    missing: Sequence[Step],
    made: dict[Step, StorePath],
    options: BuildOptions,
    shared_trees: SandboxTrees | None = None,
) -> None:
    """Run the planned builds `missing`, dependencies first, and add their store paths to `made`.

    Their sandboxes mount `shared_trees`, or by default trees of the context's store.
    """
    context.store.require_writable()
    if any(map(_needs_sandbox, missing)):
        provide_bubblewrap(context)

    # A command that keeps going builds all that it can, whatever collides.
    collisions = EarlyCollisions(() if context.settings.keep_going else missing, made)

    def make(step: Step, lease: Lease) -> StorePath:
        collisions.add(step, path := make_path(context, step, made, lease, options))
        return path

    def has_fixed_jobs(step: Step) -> bool:
        derivation = step.derivation
        build = build_of(context.store, derivation, input_paths(context.store, step, made))
        with_check = build.with_fields(script=f"{derivation.script} {derivation.check.script}")
        return parallelism_of(with_check, step.recipe.build.jobserver).fixed

    with (
        context.reporter.bar("realise", len(missing)) as bar,
        context.store.scratch() as directory,
        contextlib.closing(SandboxTrees(context.store)) as own_trees,
        contextlib.closing(
            Scheduler(
                context, missing, made, make, has_fixed_jobs, directory, shared_trees or own_trees
            )
        ) as scheduler,
        thread_pools(PARALLEL_DOWNLOADS, context.settings.jobs) as (downloads, builds),
    ):
        scheduler.run(downloads, builds, bar)


def _needs_sandbox(step: Step) -> bool:
    """Whether the build `step` runs a command: a script, a check, or Python to make bytecode."""
    return bool(
        step.derivation.script or step.derivation.check.script or (step.pins and step.needs())
    )


def provide_bubblewrap(context: Context) -> None:
    """Put the sandbox program bubblewrap into the store, unless the system or the store has it."""
    if (step := own_bubblewrap()) and not context.store.acquire(step.path):
        make_all(context, [step], {}, BuildOptions())
