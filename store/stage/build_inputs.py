"""All that a build may depend on: its derivation and its dependencies. Their digest is its key."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import msgspec

from derivations.derivation import Derivation
from derivations.graph_walk import nearest_first
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Seal
from store.objects.dependency_seen_by_build import StagedPackage, key_of

Layer = list[StagedPackage]


class Inputs(msgspec.Struct, frozen=True, dict=True):
    """The packages that a build sees, in layers: run-time dependencies, tools and base system.

    Each layer is a closure, dependencies first. If two have the same file, `run` wins over `tools`,
    that over `base`, and that over `added`. A package that is in several layers is one object.
    """

    platform: Platform
    run: Layer
    tools: Layer
    base: Layer
    # What `store shell --with` adds.
    added: Layer
    # The tools that the recipe itself names.
    named_tools: tuple[str, ...]

    @property
    def layers(self) -> list[Layer]:
        return [self.run, self.tools, self.base, self.added]

    @cached_property
    def visible(self) -> Layer:
        """Each package that the build sees, once. Those whose files win a collision come last."""
        return list(dict.fromkeys(package for layer in self.layers[::-1] for package in layer))

    @cached_property
    def _requirements(self) -> dict[StagedPackage, Layer]:
        requirements: dict[StagedPackage, Layer] = defaultdict(list)
        for layer in self.layers:
            named = {package.name: package for package in layer}
            for package in layer:
                requirements[package] += [named[name] for name in package.requires if name in named]
        return requirements

    def with_requirements(self, packages: Iterable[StagedPackage]) -> Layer:
        """Return `packages` and all that they require."""
        return nearest_first(packages, self._requirements.__getitem__)

    def with_dependants(self, packages: Iterable[StagedPackage]) -> Layer:
        """Return `packages` and all that require one of them."""
        dependants = defaultdict(list)
        for package, requirements in self._requirements.items():
            for required in requirements:
                dependants[required].append(package)
        return nearest_first(packages, dependants.__getitem__)


class Build(msgspec.Struct, frozen=True):
    """All that can change what a build makes."""

    # It has no ids, and its fields that matter only after the build are empty.
    derivation: Derivation
    inputs: Inputs

    def key(self) -> str:
        """Return the build key. Two builds with the same key make the same bytes."""
        return key_of("build", self)

    def with_fields(self, **fields: object) -> "Build":
        """Return this build with other values in these fields of its derivation."""
        return Build(msgspec.structs.replace(self.derivation, **fields), self.inputs)

    def without_sealing(self) -> "Build":
        """Return this build without the settings that only adjust its output after the script.

        If only those change, the script need not run again.
        """
        return self.with_fields(links={}, seal=Seal())
