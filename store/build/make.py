"""Make one store path, given those of its dependencies."""

import contextlib
import os
from collections.abc import Mapping

import msgspec

from derivations.derivation import Step
from derivations.tree import Tree
from store.base.units import size_text, time_text
from store.build.attempt import Attempt
from store.build.check import require_outputs, run_check
from store.build.inputs import Closure, Inputs, build_key, inputs_of
from store.build.produce import produce
from store.context import Context
from store.errors import StoreError
from store.objects.manifest import Manifest, Provenance, about_of, describe
from store.objects.path import StorePath, content_conflicts
from store.objects.place import lay_out

_WORTH_DETAIL_SECONDS = 30


def make_path(context: Context, step: Step, made: Mapping[Step, StorePath], jobs: int) -> StorePath:
    """Of all the threads and processes that want `step` at once, one makes it."""
    store, reporter = context.store, context.reporter

    def waiting() -> None:
        context.stop_if_cancelled()
        reporter.update(step.name, "waiting for another process to make it")

    with store.making(step.path, waiting):
        if (found := store.find(step.path)) and step.path not in context.replacing:
            return found
        with contextlib.suppress(FileNotFoundError):
            os.unlink(store.log_file(step.path))
        inputs = inputs_of(store, step, made)
        for conflict in content_conflicts(inputs.visible):
            reporter.warn(conflict)
        key = build_key(step.derivation, inputs)
        with store.scratch() as scratch, Attempt(context, step, scratch) as attempt:
            out = attempt.out
            if twin := made_before(context, key, step.path):
                lay_out(twin.tree, lambda name: store.pool.original(twin, name), out)
                tree, provenance = twin.tree, _reused(twin)
            else:
                tree, provenance = produce(context, step, inputs, attempt, jobs)
            at_run_time = store.closure(made[needed] for needed in step.needs("run"))
            manifest = _manifest(step, inputs, at_run_time, key, tree, provenance)
            require_outputs(step, tree)
            if step.derivation.check.script:
                with attempt.phase("check"):
                    seen = inputs_of(store, step, made, "check")
                    run_check(context, step, seen, manifest, tree, out, jobs)
            if not twin:
                provenance = msgspec.structs.replace(provenance, phases=dict(attempt.phases))
                manifest = msgspec.structs.replace(manifest, provenance=provenance)
            with attempt.phase("register"):
                here = os.path.isdir(f"{store.root}/{step.path}")
                path = store.register(out, manifest, tree, replace=here)
    if twin:
        reporter.event(step.name, f"reused {twin.path}, which had the same inputs")
    else:
        took = f"{time_text(provenance.seconds)}, {size_text(manifest.size)}"
        if provenance.seconds >= _WORTH_DETAIL_SECONDS:
            took += "; " + ", ".join(f"{k} {time_text(v)}" for k, v in attempt.phases.items())
        reporter.event(step.name, f"{provenance.method} ({took})")
    if provenance.touched:
        reporter.warn(
            f"{step.name} is marked as touched by hand, and cannot be pushed; "
            "`store realise --clean` builds it again from the start"
        )
    return path


def made_before(context: Context, key: str, path: str) -> StorePath | None:
    """Early cutoff. What was touched, or made in a weakened sandbox, is no clean build."""
    if not context.building.early_cutoff:
        return None
    for candidate in context.store.built_with(key, path):
        with contextlib.suppress(StoreError):
            twin = context.store.find(candidate)
            if (
                twin
                and twin.manifest.build_key == key
                and not twin.manifest.provenance.touched
                and set(twin.manifest.provenance.weakened) <= set(context.settings.weakened)
            ):
                return twin
    return None


def _reused(twin: StorePath) -> Provenance:
    provenance = twin.manifest.provenance
    return msgspec.structs.replace(provenance, reused=provenance.reused or twin.path)


def _manifest(
    step: Step, inputs: Inputs, at_run_time: Closure, key: str, tree: Tree, provenance: Provenance
) -> Manifest:
    return msgspec.structs.replace(
        describe(step.derivation, tree, provenance),
        references=tuple(path.reference for path in at_run_time),
        built_against=tuple(path.reference for path in inputs.visible),
        build_key=key,
        about=about_of(step),
    )
