"""Check and complete variants: builds of one package for different backends (CPU, CUDA, ROCm)."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_

import msgspec

from derivations.catalogue import Catalogue
from derivations.derivation import Step, closure
from derivations.errors import InputError
from derivations.gpu_backends import GPU_BACKENDS, LIBRARY_BACKEND, gpu_backend
from derivations.recipes.read_toml_files import error_at
from derivations.recipes.recipe import Backend, OptionValue, Recipe

# For each backend, a bit for each package of which a closure holds that variant.
_Masks = dict[str, int]


def gpu_variants(catalogue: Catalogue, name: str) -> list[str]:
    """Return the GPU variants of the CPU variant `name`, by the usual way to name them."""
    names = (f"{name}-{backend}" for backend in GPU_BACKENDS)
    variants = list(filter(catalogue.has, names)) if catalogue.has_file(name) else []
    is_for_cpu = variants and any(r.backend for r in catalogue.recipe(name).versions.values())
    return variants if is_for_cpu else []


def backend_of(
    recipe: Recipe, options: Mapping[str, OptionValue], paths: Sequence[str], used: Sequence[Step]
) -> Backend | None:
    """Return the recipe's [backend] table, with defaults for the keys that it leaves out.

    `used` are its requires and build-requires. A CUDA variant needs the newest driver that any of
    them needs.
    """
    if (backend := recipe.backend) is None:
        return None
    option = options.get("targets") if backend.name != "cpu" else None
    targets = backend.targets or (option if isinstance(option, tuple) else ())
    check_target_names(backend.name, targets, paths, "targets")
    of = backend.variant_of or recipe.name.removesuffix(f"-{backend.name}")
    driver = max(backend.driver, recipe.gpu.driver)
    if backend.name == "cuda":
        driver = max([driver, *(step.driver for step in used)])
    return Backend(backend.name, of, targets, driver)


def with_targets(
    recipe: Recipe, options: Mapping[str, OptionValue], paths: Sequence[str]
) -> Recipe:
    """If `recipe` has `[gpu] backend`, set its `[gpu] targets` from its option `targets`."""
    if not (backend := recipe.gpu.backend):
        return recipe
    if recipe.backend or recipe.gpu.targets:
        other = "[backend]" if recipe.backend else "[gpu] targets"
        raise error_at(paths, "backend", f"the recipe has [gpu] backend and {other}", "keep one")
    if not (isinstance(targets := options.get("targets"), tuple) and targets):
        problem = f"{recipe.name} has [gpu] backend, but no GPU in its option targets"
        raise error_at(paths, "backend", problem, "give that option a list of at least one GPU")
    check_target_names(backend, targets, paths, "targets")
    if backend != LIBRARY_BACKEND:
        return recipe
    gpus = tuple(dict.fromkeys(gpu_backend(backend).gpus_of(targets)))
    return msgspec.structs.replace(recipe, gpu=msgspec.structs.replace(recipe.gpu, targets=gpus))


def check_target_names(
    backend: str, targets: Sequence[str], paths: Sequence[str], key: str
) -> None:
    """Raise InputError, with the line of `key` in `paths`, for a name that no GPU has."""
    for target in targets:
        problem = f"{target!r} is not a target of the backend {backend}"
        if backend == "cpu":
            raise error_at(paths, key, problem, "a CPU variant has no targets")
        if not gpu_backend(backend).is_target(target):
            raise error_at(paths, key, problem, gpu_backend(backend).target_hint)


def check_variants(steps: Sequence[Step]) -> None:
    """Raise InputError if a package for one backend, such as CUDA, depends on one for another."""
    # Each package that has variants is one bit, so that no closure is walked twice.
    bits: dict[str, int] = {}
    at_run_time: dict[Step, _Masks] = {}
    for step in steps:
        held = [at_run_time[needed] for needed in step.needs("run")]
        if own := step.derivation.backend:
            bit = bits.setdefault(own.variant_of, 1 << len(bits))
            seen = _joined([*held, *(at_run_time[tool] for tool in step.needs("build"))])
            suited = bit | seen.get(own.name, 0)
            if unsuited := reduce(or_, seen.values(), 0) & ~suited:
                _refuse(step, own, {name for name in bits if bits[name] & unsuited})
            held.append({own.name: bit})
        at_run_time[step] = _joined(held)


def _joined(groups: Sequence[_Masks]) -> _Masks:
    joined: _Masks = {}
    for group in groups:
        for backend, packages in group.items():
            joined[backend] = joined.get(backend, 0) | packages
    return joined


def _refuse(step: Step, own: Backend, unsuited: set[str]) -> None:
    for other in closure(step.needs("run", "build"), "run"):
        if (backend := other.derivation.backend) and backend.variant_of in unsuited:
            wanted = backend.variant_of if own.name == "cpu" else f"{backend.variant_of}-{own.name}"
            raise InputError(
                "backend-mix",
                f"{step.recipe_path}: {step.name} is for {own.name}, but would be built "
                f"against {other.name}, which is for {backend.name}",
                f"require the {own.name} variant of {backend.variant_of}, such as {wanted}",
            )
