"""Read the facts about GPU backends (CUDA, ROCm) from the built-in catalogue's `backends/`.

A recipe directory cannot replace these files. An export and a pulled path are used where there are
no recipes, and a target must mean the same there.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import Final, get_args

from derivations.catalogue import BUILT_IN
from derivations.recipes.read_toml_files import convert, read_toml
from derivations.recipes.recipe import BackendName, Section

GPU_BACKENDS: tuple[str, ...] = tuple(name for name in get_args(BackendName) if name != "cpu")
# The backend whose GPUs `[gpu] targets`, `[gpu] slim` and `[check] model-gpu` speak of.
LIBRARY_BACKEND: Final = "rocm"


class GpuBackend(Section, frozen=True):
    # Regular expressions for the name of one GPU, and for the `:feature` list that may follow it.
    target_pattern: str
    target_hint: str
    features_pattern: str = ""
    # The targets that stand for a family, each with the GPUs on which the runtime loads its code.
    generic_targets: dict[str, tuple[str, ...]] = {}
    # For a key of a project's [flags], a pattern for the names of the compilers that take it.
    languages: dict[str, str] = {}
    # The recipe that models one of these GPUs. Its program has the same name.
    model: str = ""
    # The recipe that removes other GPUs' code from an import. Its program has the same name.
    slimmer: str = ""
    # Lines of sh that run before a program starts in a view that has compilers and its own libc.
    launch_script: str = ""

    def is_target(self, target: str) -> bool:
        names = "|".join([self.target_pattern, *map(re.escape, self.generic_targets)])
        return bool(re.fullmatch(f"({names}){self.features_pattern}", target))

    def gpus_of(self, targets: Iterable[str]) -> list[str]:
        """Return the GPUs that compiler `targets` cover, such as gfx90a for `gfx90a:xnack+`.

        A generic target gives all the GPUs of its family.
        """
        names = (target.partition(":")[0] for target in targets)
        return [gpu for name in names for gpu in self.generic_targets.get(name, [name])]


def backend_file(name: str) -> str:
    return f"{BUILT_IN}/backends/{name}.toml"


@cache
def gpu_backend(name: str) -> GpuBackend:
    """Return the facts about the GPU backend `name`, such as cuda or rocm."""
    return convert(read_toml(backend_file(name)), GpuBackend, [backend_file(name)])
