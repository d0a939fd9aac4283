"""Becomes store/registries/toy/registry.py: tar files, and an index with one entry for each."""

import json

from derivations.recipes.lockfile import Pin
from store.fetch.archives import unpack
from store.registries.interface import Registry
from store.registries.post_install_context import Unpacked
from store.registries.solver_types import Solution, UnsolvableError


class Toy(Registry):
    def solve(self, context, problem):
        index = json.loads(self.read_index(context, "index.json"))
        if unknown := set(problem.request.packages) - set(index):
            raise UnsolvableError(f"there is no toy named {min(unknown)}")
        return Solution([Pin(name, **index[name]) for name in problem.request.packages])

    def unpack(self, file, directory, label, platform, scanned):
        unpack(file, directory, label, scanned)
        return Unpacked(label)

    def finish(self, installation):
        return {"TOYS": " ".join(package.name for package in installation.packages)}


REGISTRY = Toy("toy")
