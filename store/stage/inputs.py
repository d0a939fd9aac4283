"""All that a build can see, and the keys that follow from it."""

import os
from collections.abc import Mapping

import msgspec

from derivations import canonical
from derivations.derivation import Checks, DependencyKind, Derivation, Step
from derivations.recipes.recipe import Seal, Toolchain
from derivations.walk import nearest_first
from store.objects.local import Store
from store.objects.manifest import damaged
from store.objects.path import StorePath
from store.objects.pool import is_untouched

Closure = list[StorePath]


class Inputs(msgspec.Struct, frozen=True):
    """Closures, dependencies first. In the merged prefix `run` wins over `tools`, then `base`."""

    run: Closure
    tools: Closure
    base: Closure
    # The tools that the recipe itself names.
    named_tools: tuple[str, ...]
    # What `store shell --with` adds. It wins over nothing.
    added: Closure = []

    @property
    def layers(self) -> list[Closure]:
        return [self.run, self.tools, self.base, *filter(None, [self.added])]

    @property
    def visible(self) -> Closure:
        return list({path.path: path for layer in self.layers[::-1] for path in layer}.values())


def inputs_of(
    store: Store, step: Step, made: Mapping[Step, StorePath], tools: DependencyKind = "build"
) -> Inputs:
    """What the build of `step` sees or, with `tools="check"`, its check."""
    staged = {dependency.id for dependency in step.derivation.staged_requires}

    def closure(kind: DependencyKind) -> Closure:
        direct = step.needs(kind)
        if tools == "check":
            return store.closure(made[d] for d in direct)
        return _staged(store, [made[d] for d in direct if kind != "run" or d.id in staged])

    named = tuple(tool.name for tool in step.needs(tools))
    return Inputs(closure("run"), closure(tools), closure("base"), named)


def require_undamaged(store: Store, paths: Closure) -> None:
    """Raises StoreError if a file's size, time or mode shows an edit. Reads no content."""
    for path in paths:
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


def _staged(store: Store, direct: Closure) -> Closure:
    """The closure of `direct`, without what only `[run] requires` brings in."""
    paths = {path.manifest.id: path for path in store.closure(direct)}

    def staged_requires(id: str) -> list[str]:
        requires = paths[id].manifest.derivation.staged_requires
        return [needed.id for needed in requires if needed.id in paths]

    staged = set(nearest_first((path.manifest.id for path in direct), staged_requires))
    return [path for id, path in paths.items() if id in staged]


def build_key(derivation: Derivation, inputs: Inputs) -> str:
    """Return a digest of all that the build can see, with contents in place of ids."""
    own = msgspec.structs.replace(
        derivation,
        group="",
        dependencies=(),
        check=Checks(),
        environment={},
        toolchain=Toolchain(),
        backend=None,
        run=None,
    )
    direct = [d.name for d in derivation.staged_requires]
    seen = [[_as_seen(path) for path in layer] for layer in inputs.layers]
    return canonical.digest("build", [own, direct, inputs.named_tools, seen])


def script_key(derivation: Derivation, inputs: Inputs) -> str:
    """Like `build_key`, without what only sealing reads."""
    return build_key(msgspec.structs.replace(derivation, links={}, seal=Seal()), inputs)


def _as_seen(path: StorePath) -> object:
    derivation = path.manifest.derivation
    imported = bool(derivation.packages)
    return path.name, path.manifest.content, imported, derivation.environment, derivation.toolchain
