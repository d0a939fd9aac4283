"""All that a build can see, and the keys that follow from it."""

from collections.abc import Mapping

import msgspec

from derivations import canonical
from derivations.derivation import Checks, DependencyKind, Derivation, Step
from derivations.recipe import Seal, Toolchain
from store.objects.local import Store
from store.objects.path import StorePath

Closure = list[StorePath]


class Inputs(msgspec.Struct, frozen=True):
    """Closures, dependencies first. In the merged prefix `run` wins over `tools`, then `base`."""

    run: Closure
    tools: Closure
    base: Closure

    @property
    def layers(self) -> list[Closure]:
        return [self.run, self.tools, self.base]

    @property
    def visible(self) -> Closure:
        return list({path.path: path for layer in self.layers[::-1] for path in layer}.values())


def inputs_of(
    store: Store, step: Step, made: Mapping[Step, StorePath], tools: DependencyKind = "build"
) -> Inputs:
    """What the build of `step` sees or, with `tools="check"`, its check."""

    def closure(kind: DependencyKind) -> Closure:
        return store.closure(made[dependency] for dependency in step.needs(kind))

    return Inputs(closure("run"), closure(tools), closure("base"))


def build_key(derivation: Derivation, inputs: Inputs) -> str:
    """The same for two derivations exactly when their builds can't tell each other apart."""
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
    direct = [d.name for d in derivation.dependencies if d.kind == "run"]
    seen = [[_as_seen(path) for path in layer] for layer in inputs.layers]
    return canonical.digest("build", [own, direct, seen])


def script_key(derivation: Derivation, inputs: Inputs) -> str:
    """Like `build_key`, without what only sealing reads."""
    return build_key(msgspec.structs.replace(derivation, links={}, seal=Seal()), inputs)


def _as_seen(path: StorePath) -> object:
    derivation = path.manifest.derivation
    imported = bool(derivation.packages)
    return path.name, path.manifest.content, imported, derivation.environment, derivation.toolchain
