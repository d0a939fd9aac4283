"""Make store paths exist, by pulling them from a cache or building them here or on a cluster."""

import importlib.util
from collections.abc import Callable, Sequence

from derivations.derivation import Step, closure
from derivations.errors import InputError
from derivations.graph_walk import nearest_first
from store.build.options import BuildOptions, Cluster
from store.context import Context
from store.objects.store_path import StorePath
from store.realise.record_accepted_catalogue import record_project_lock
from store.realise.resolve_names import (
    Request,
    Resolved,
    all_steps,
    require_path,
    resolve,
    with_local_pins,
)

# The steps that must be made, dependencies first, and the existing paths that they need.
Work = tuple[list[Step], dict[Step, StorePath]]


def realise(
    context: Context,
    request: Request,
    *,
    resume: bool = False,
    clean: bool = False,
    cluster: Cluster | None = None,
    together: bool = False,
) -> list[StorePath]:
    """Return the path of each name: found, else pulled from the configured caches, else built.

    `resume` continues failed builds. `clean` first rebuilds what was touched by hand.
    With `together`, it is an error if the paths cannot share one prefix. Realising a project as it
    is written moves its `.store-env`.
    """
    if resume + clean + bool(cluster) > 1:
        raise InputError("usage", "--resume, --clean and --cluster cannot go together", "give one")
    if cluster:
        from store.cluster.address_checks import check_cluster

        check_cluster(cluster)
    if clean:
        _rebuild_touched(context, request)
    options = BuildOptions(request.overrides, resume, cluster)
    whole = with_local_pins(context, request)
    paths = realise_targets(context, resolve(context, whole), options)
    _merge(context, request, paths, together)
    return paths if whole is request else paths[:-1]


def _merge(context: Context, request: Request, paths: Sequence[StorePath], together: bool) -> None:
    """Make the views of `paths` if they go `together`. If they are the project's, move its link."""
    is_project = bool(context.catalogue.project.packages) and not context.catalogue.drafts
    if is_project:
        from store.realise import store_env_symlink

        is_project = store_env_symlink.is_project_as_written(context, request)
        if is_project and store_env_symlink.keep_if_current(context, paths):
            return
    if together and len(paths) > 1:
        from store.views.run_environment import make_views

        make_views(context.store, paths)
    if is_project:
        store_env_symlink.follow_project(context, paths)


def realise_to_ship(context: Context, request: Request) -> list[StorePath]:
    """Return what `realise` does, without making or moving the project's own environment."""
    return realise_targets(context, resolve(context, request), BuildOptions(request.overrides))


def realise_targets(
    context: Context, targets: Sequence[Resolved], options: BuildOptions | None = None
) -> list[StorePath]:
    goals = [target for target in targets if isinstance(target, Step)]
    if any(goal.derivation.replaces for goal in goals):
        from store.replace.downgrade_warnings import warn_of_downgrades

        warn_of_downgrades(context, goals)
    missing, made = steps_to_build(context, goals)
    if missing:
        _build(context, missing, made, options or BuildOptions())
    return [made[t] if isinstance(t, Step) else require_path(context, t, t.name) for t in targets]


def missing_steps(goals: Sequence[Step], find: Callable[[str], StorePath | None]) -> Work:
    """Return the builds needed to make `goals`, dependencies first, and the paths that exist.

    `find` looks a path up in the store: it is `acquire`, or `peek` for a dry run.
    """
    made: dict[Step, StorePath] = {}

    def needs(step: Step) -> list[Step]:
        if path := find(step.path):
            made[step] = path
            return []
        return step.needs()

    missing = set(nearest_first(goals, needs)) - made.keys()
    return [step for step in closure(goals) if step in missing], made


def steps_to_build(context: Context, goals: Sequence[Step]) -> Work:
    """Pull what binary caches have of the packages `goals`, and return the builds still needed.

    Every command that may build comes through here, so this also adds to a project's store.lock.
    The paths that exist are returned beside the builds.
    """
    record_project_lock(context)
    missing, made = missing_steps(goals, context.store.acquire)
    if not missing or not context.settings.pull_from:
        return missing, made
    from store.cache.transfer.pull_instead_of_building import substitute

    substitute(context, goals)
    return missing_steps(goals, context.store.acquire)


def _build(
    context: Context, missing: Sequence[Step], made: dict[Step, StorePath], options: BuildOptions
) -> None:
    for step in missing:
        if step.is_stored:
            problem = f"{step.path} would have to be built, and there is no recipe for it"
            raise InputError("unknown-recipe", problem, f"run `store pull {step.path}`")
        if step.derivation.develop and options.cluster:
            problem = f"{step.name} is a development checkout, whose build tree is on this machine"
            raise InputError("usage", problem, "build it without --cluster")
    if not options.cluster:
        from store.build.build_missing_paths import make_all

        return make_all(context, missing, made, options)
    if not importlib.util.find_spec("distributed"):
        hint = "install store with its extra: in its clone, run pip install '.[cluster]'"
        raise InputError("no-extra", "--cluster needs Dask, which is not installed", hint)
    from store.cluster.submit_builds import make_on_cluster

    return make_on_cluster(context, options.cluster, missing, made, options)


def _rebuild_touched(context: Context, request: Request) -> None:
    """Rebuild the paths whose builds were edited by hand. Each stays until its rebuild succeeds."""
    from store.objects.removal.rescue_edited_files import rescue_foreign

    steps = all_steps(context, request)
    found = {step: path for step in steps if (path := context.store.acquire(step.path))}
    if not (touched := {step for step, path in found.items() if path.manifest.provenance.touched}):
        return
    missing, made = steps_to_build(context, [need for step in touched for need in step.needs()])
    for step in touched:
        if found[step].root == context.store.root and (directory := rescue_foreign(found[step])):
            text = f"files that were changed or added are kept in {directory}"
            context.reporter.event(step.name, text)
    options = BuildOptions(request.overrides, replacing={step.path for step in touched})
    clean = {step: path for step, path in made.items() if step not in touched}
    _build(context, [step for step in steps if step in touched or step in missing], clean, options)
