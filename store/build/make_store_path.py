"""Build one store path whose dependencies exist, or reuse the files of an identical build."""

import contextlib
from collections.abc import Mapping

import msgspec

from derivations.derivation import Step
from derivations.file_tree import Tree
from derivations.recipes.project_pin_tables import ONE_PIN
from store.base import disk
from store.base.units import size_text, time_text
from store.build.build_and_seal import produce
from store.build.check_output import (
    check_python_packages,
    require_compilers,
    require_outputs,
    run_check,
)
from store.build.dependency_links import linked_paths
from store.build.dependency_store_paths import Closure, build_of, input_paths, require_undamaged
from store.build.file_collisions import require_one_prefix
from store.build.install_registry_packages import installed_variables
from store.build.options import BuildOptions
from store.build.record_source_files import record_sources
from store.build.replace_libraries import compared_with_original, relink
from store.build.resumable_attempt import Attempt
from store.context import Context
from store.errors import StoreError
from store.objects.generated_trees import lay_out
from store.objects.manifest import Manifest, about_of, contents_digest, describe
from store.objects.private_content_checks import note_untracked
from store.objects.store_path import StorePath, content_conflicts, unregistered_path
from store.schedule.resources_of_running_build import Lease

_WORTH_DETAIL_SECONDS = 30


def make_path(
    context: Context,
    step: Step,
    made: Mapping[Step, StorePath],
    lease: Lease,
    options: BuildOptions,
) -> StorePath:
    """Make the store path of the planned build `step`: build or reuse its files, and check them.

    `made` has the paths of its dependencies, and `lease` its share of the machine. If several
    processes want the same path at once, only one makes it.
    """
    store = context.store
    with store.making(step.path, context.waiting(step.name, "another process to make it")):
        if (found := store.acquire(step.path)) and step.path not in options.replacing:
            return found
        disk.remove_tree(store.log_file(step.path))
        if step.derivation.script:
            record_sources(store, step)
            note_untracked(store, step)
        with store.scratch() as scratch, Attempt(context, step, lease, options, scratch) as attempt:
            required = store.closure(made[needed] for needed in step.needs("run"))
            manifest, tree = _reuse_or_produce(context, step, made, required, attempt)
            for original in step.needs("original"):
                new = unregistered_path(manifest, tree, attempt.out)
                manifest = compared_with_original(context, new, made[original], required)
            _check(context, step, made, required, manifest, tree, attempt)
            path = _register(context, manifest, tree, attempt)
    _report(context, path.manifest, attempt.phases)
    return path


def _reuse_or_produce(
    context: Context,
    step: Step,
    made: Mapping[Step, StorePath],
    required: Closure,
    attempt: Attempt,
) -> tuple[Manifest, Tree]:
    store = context.store
    inputs = input_paths(store, step, made)
    for conflict in content_conflicts(inputs.visible):
        context.reporter.warn(conflict)
    build = build_of(store, step.derivation, inputs)
    # No build may take relinked files for its own.
    key = "" if step.derivation.relinked else build.key()
    found = made_before(context, key, step.path) if key and not attempt.options.is_rebuild else None
    if step.derivation.relinked:
        require_undamaged(store, [original := made[step.real_build]], attempt.lease.undamaged)
        tree, provenance = relink(context, step, build, original, required, attempt.out)
    elif found and (earlier := store.acquire(found.path)):
        require_undamaged(store, [earlier], attempt.lease.undamaged)
        lay_out(earlier.tree, lambda name: store.pool.original(earlier, name), attempt.out)
        tree, old = earlier.tree, earlier.manifest.provenance
        provenance = msgspec.structs.replace(old, reused=old.reused or earlier.path)
    else:
        # A checkout's result is never shipped as clean, and each edit would pay for this.
        if (step.derivation.script or step.pins) and not step.derivation.develop:
            require_undamaged(store, inputs.visible, attempt.lease.undamaged)
        tree, provenance = produce(context, step, build, attempt)
        if any(path.manifest.provenance.touched for path in inputs.visible):
            provenance = msgspec.structs.replace(provenance, touched=True)
    linked = dict.fromkeys(linked_paths(step.derivation, tree, attempt.out, required))
    unlinked = [path.reference for path in required if path not in linked]
    untold = {used.path for used in unlinked} - {needed.path for needed in step.needs()}
    manifest = msgspec.structs.replace(
        describe(step.derivation, tree, provenance),
        references=tuple(path.reference for path in linked),
        unlinked=len(unlinked),
        unlinked_digest=contents_digest(unlinked),
        built_against=tuple(path.reference for path in inputs.visible if path.path not in untold),
        build_key=key,
        about=about_of(step),
        environment=installed_variables(attempt.out, step.name) if step.pins else {},
    )
    return manifest, tree


def _check(
    context: Context,
    step: Step,
    made: Mapping[Step, StorePath],
    required: Closure,
    manifest: Manifest,
    tree: Tree,
    attempt: Attempt,
) -> None:
    require_outputs(step, tree)
    require_compilers(step, [attempt.out, *(path.location for path in required)])
    # A project's pin is used through a path that gathers it, and that one checks them all at once.
    if not step.name.startswith(ONE_PIN):
        require_one_prefix(manifest, tree, attempt.out, required)
    # An import's requirements are its solver's business.
    if step.derivation.script and not step.pins:
        check_python_packages(step, attempt.out, required, context.reporter.warn)
    if step.derivation.check.script:
        # A check mostly leaves a core idle, and an import has many files for the pool.
        saving = attempt.layers.saving_meanwhile(tree) if step.pins else contextlib.nullcontext()
        with attempt.phase("check"), saving:
            inputs = input_paths(context.store, step, made, "check")
            run_check(context, step, inputs, manifest, tree, attempt)


def _register(context: Context, manifest: Manifest, tree: Tree, attempt: Attempt) -> StorePath:
    if not manifest.provenance.reused:
        provenance = msgspec.structs.replace(manifest.provenance, phases=dict(attempt.phases))
        manifest = msgspec.structs.replace(manifest, provenance=provenance)
    with attempt.phase("register"):
        return context.store.register(attempt.out, manifest, tree, attempt.layers.save(tree))


def _report(context: Context, manifest: Manifest, phases: Mapping[str, float]) -> None:
    name, provenance, reporter = manifest.derivation.name, manifest.provenance, context.reporter
    if manifest.derivation.relinked:
        replaces = ", ".join(map(str, manifest.derivation.replaces))
        reporter.step(name, f"relinked, to replace {replaces}")
    elif provenance.reused:
        reporter.step(name, f"reused {provenance.reused}, which had the same inputs")
    else:
        took = f"{time_text(provenance.seconds)}, {size_text(manifest.size)}"
        if provenance.seconds >= _WORTH_DETAIL_SECONDS:
            took += "; " + ", ".join(f"{k} {time_text(v)}" for k, v in phases.items())
        tell = reporter.event if provenance.method == "built" else reporter.step
        tell(name, f"{provenance.method} ({took})")
    if provenance.touched and not context.catalogue.project.develop:
        reporter.warn(
            f"{name} is marked as touched by hand, and cannot be pushed; "
            "`store realise --clean` builds it again from the start"
        )


def made_before(context: Context, key: str, path: str) -> StorePath | None:
    """Return a store path that was built from the same inputs as `path` will be, or None.

    `key` is the digest of those inputs. The files of that path can be reused with no build.
    """
    for candidate in context.store.built_with(key, path):
        with contextlib.suppress(StoreError, FileNotFoundError):
            earlier = context.store.peek(candidate)
            if (
                earlier
                and earlier.manifest.build_key == key
                and not earlier.manifest.provenance.touched
                and set(earlier.manifest.provenance.weakened) <= set(context.settings.weakened)
            ):
                return earlier
    return None
