"""Find the store paths of a build's dependencies, and reduce them to what it may know of them."""

import os
from collections.abc import Mapping

import msgspec

from derivations.derivation import Checks, Dependency, DependencyKind, Derivation, Step
from derivations.graph_walk import nearest_first
from derivations.recipes.recipe import Toolchain
from store.objects.dependency_seen_by_build import StagedPackage, staged_package
from store.objects.hard_link_pool import is_untouched
from store.objects.local_store import Store
from store.objects.manifest import damaged
from store.objects.store_path import StorePath
from store.stage.build_inputs import Build, Inputs, Layer

Closure = list[StorePath]


class InputPaths(msgspec.Struct, frozen=True):
    """The store paths that a build sees: run-time dependencies, tools, and the base system."""

    run: Closure
    tools: Closure
    base: Closure
    named_tools: tuple[str, ...]
    added: Closure = []
    # A check uses the package, so it also sees what `[run] requires` brings in.
    is_for_check: bool = False

    @property
    def visible(self) -> Closure:
        layers = (self.added, self.base, self.tools, self.run)
        return list({path.path: path for layer in layers for path in layer}.values())


def input_paths(
    store: Store, step: Step, made: Mapping[Step, StorePath], tools: DependencyKind = "build"
) -> InputPaths:
    """Return the dependencies that the build `step` sees or, with `tools="check"`, its tests.

    `made` has the store path of each dependency.
    """
    staged = {dependency.id for dependency in step.derivation.staged_requires}
    is_for_check = tools == "check"

    def closure(kind: DependencyKind) -> Closure:
        direct = step.needs(kind)
        if is_for_check:
            return store.closure(made[d] for d in direct)
        return _staged(store, [made[d] for d in direct if kind != "run" or d.id in staged])

    named = tuple(tool.name for tool in step.needs(tools))
    return InputPaths(closure("run"), closure(tools), closure("base"), named, [], is_for_check)


def build_of(store: Store, derivation: Derivation, paths: InputPaths) -> Build:
    """Return all that can affect the result of building `derivation` with the inputs `paths`."""
    # Two paths that a build cannot tell apart must be one package, or their ids would matter.
    distinct: dict[str, StagedPackage] = {}
    packages: dict[str, StagedPackage] = {}
    for path in paths.visible:
        package = staged_package(path, store.pool, paths.is_for_check, bool(derivation.packages))
        packages[path.path] = distinct.setdefault(package.key, package)

    def layer(closure: Closure) -> Layer:
        return list(dict.fromkeys(packages[path.path] for path in closure))

    run, tools, base, added = map(layer, (paths.run, paths.tools, paths.base, paths.added))
    inputs = Inputs(derivation.platform, run, tools, base, added, paths.named_tools)
    return Build(_as_built(derivation), inputs)


def _as_built(derivation: Derivation) -> Derivation:
    """Return `derivation` without ids, and without what matters only after the build."""
    requires = tuple(Dependency(needed.name, "run", "") for needed in derivation.staged_requires)
    own = msgspec.structs.replace(
        derivation,
        group="",
        dependencies=requires,
        check=Checks(),
        toolchain=Toolchain(),
        backend=None,
        replaces=(),
    )
    # An import checks that its variables lead its programs to their files.
    return own if derivation.packages else msgspec.structs.replace(own, environment={}, run=None)


def require_undamaged(store: Store, paths: Closure, checked: set[str]) -> None:
    """Raise StoreError if the size, time or mode of a file in `paths` shows an edit.

    It passes over the locations in `checked`, and adds the others.
    """
    for path in (path for path in paths if path.location not in checked):
        # A file with sites reaches a build through the pool, which checks it.
        for name, entry in path.tree.items():
            if entry.is_file and not entry.sites:
                file = f"{path.location}/{name}"
                try:
                    # An area's files may have got other times on their way.
                    if path.root == store.root:
                        is_whole = is_untouched(file, entry)
                    else:
                        is_whole = os.stat(file).st_size == entry.size
                except FileNotFoundError:
                    is_whole = False
                if not is_whole:
                    raise damaged(path.location, f"{name} has been changed or removed")
        checked.add(path.location)


def _staged(store: Store, direct: Closure) -> Closure:
    """Return `direct` and their dependencies, except those that only `[run] requires` adds."""
    closure = store.closure(direct)
    if not any((run := path.manifest.derivation.run) and run.requires for path in closure):
        return closure
    paths = {path.manifest.id: path for path in closure}

    def staged_requires(id: str) -> list[str]:
        requires = paths[id].manifest.derivation.staged_requires
        return [needed.id for needed in requires if needed.id in paths]

    staged = set(nearest_first((path.manifest.id for path in direct), staged_requires))
    return [path for id, path in paths.items() if id in staged]
