"""GPU targets: which ones a library has code for, and which ones can be modelled."""

import shlex
from collections.abc import Iterable, Sequence

import msgspec

from derivations.derivation import Derivation, EdgeKind, Step, closure
from derivations.errors import InputError
from derivations.recipes.documents import error_at
from derivations.recipes.recipe import Recipe, variable_name
from derivations.walk import nearest_first

# The recipe that models a GPU, and its program.
MODEL = "model-gpu"
# The recipe that takes other GPUs' code out of an import, its program, and what that is to keep.
SLIMMER, _KEPT = "slim-gpu", "KEPT_TARGETS"
# The GPUs on which the HIP runtime loads the code of each generic target.
GENERIC = {
    "gfx9-generic": "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c",
    "gfx9-4-generic": "gfx942 gfx950",
    "gfx10-1-generic": "gfx1010 gfx1011 gfx1012 gfx1013",
    "gfx10-3-generic": "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    "gfx11-generic": "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153",
    "gfx12-generic": "gfx1200 gfx1201",
}


def gpus_of(targets: Iterable[str]) -> list[str]:
    """The targets without their features, and with its GPUs in the place of a generic one."""
    names = (target.partition(":")[0] for target in targets)
    return [gpu for name in names for gpu in GENERIC.get(name, name).split()]


def with_slimming(recipe: Recipe, targets: Sequence[str], paths: Sequence[str]) -> Recipe:
    """`recipe`, made to keep only the code for a project's `targets` if it has `[gpu] slim`."""
    build = recipe.build
    if recipe.gpu.slim and (not recipe.imports or build.script or build.file or build.system):
        problem = "[gpu] slim is for an import with no script"
        raise error_at(paths, "slim", problem, "compile it for the wanted GPUs only")
    if not (recipe.gpu.slim and targets):
        return recipe
    kept = set(gpus_of(targets))
    kept |= {name for name, gpus in GENERIC.items() if not kept.isdisjoint(gpus.split())}
    build = msgspec.structs.replace(
        build,
        script=f'{SLIMMER} "$out" ${_KEPT}',
        environment=build.environment | {_KEPT: " ".join(sorted(kept))},
    )
    tools = (*recipe.build_requires, SLIMMER)
    return msgspec.structs.replace(recipe, build=build, build_requires=tools)


def _kept(recipe: Recipe, gpus: Iterable[str]) -> list[str]:
    """Those of `gpus` whose code slimming leaves in it."""
    kept = recipe.build.environment.get(_KEPT, "").split() if recipe.gpu.slim else ()
    return [gpu for gpu in gpus if gpu in kept or not kept]


def target_variables(recipe: Recipe, requires: Sequence[Step], path: str) -> dict[str, str]:
    """`NAME_TARGETS` for each optional library. Raises InputError if one is not required."""
    libraries = {step.name: step.recipe.gpu.targets for step in requires}
    for name in recipe.gpu.optional:
        if not libraries.get(name):
            raise InputError(
                "bad-value",
                f"{path}: [gpu] optional names {name}, which is not a required GPU library",
                "name only recipes that stand in requires and have [gpu] targets",
            )
    return {f"{variable_name(n)}_TARGETS": " ".join(libraries[n]) for n in recipe.gpu.optional}


def check_script(
    recipe: Recipe, script: str, path: str, edges: Sequence[tuple[EdgeKind, Step]]
) -> str:
    """`script`, with `$GPU_TARGETS` and on the model if the recipe asks for those."""
    if target := recipe.check.model_gpu:
        if not script:
            raise InputError(
                "bad-value", f"{path}: [check] has model-gpu but no script", "add the script"
            )
        if not _kept(recipe, [target]):
            target = _other_model(recipe, edges)
    if target:
        script = shlex.join(["exec", MODEL, target, "bash", "-euo", "pipefail", "-c", script])
    if script and recipe.gpu.targets:
        script = f"export GPU_TARGETS='{' '.join(_kept(recipe, recipe.gpu.targets))}'; {script}"
    return script


def _other_model(recipe: Recipe, edges: Sequence[tuple[EdgeKind, Step]]) -> str:
    """A GPU that can be modelled and that a slimmed library still runs on; '' if there is none."""
    model = next(step for kind, step in edges if kind == "check" and step.name == MODEL)
    needed = closure((step for kind, step in edges if kind == "run"), "run")
    lists = [r.gpu.targets for r in (recipe, *(step.recipe for step in needed)) if r.gpu.targets]
    gpus = _kept(recipe, model.recipe.gpu.targets)
    return next((gpu for gpu in gpus if all(gpu in served for served in lists)), "")


def check_targets(steps: Sequence[Step]) -> None:
    """Raise InputError if a variant's library, or a check's model, lacks a target."""
    for step in steps:
        if target := step.recipe.check.model_gpu:
            model = next(tool for tool in step.needs("check") if tool.name == MODEL)
            require_modelled(model, target, f"{step.recipe_path}: ")
        if (backend := step.derivation.backend) and backend.name == "rocm" and backend.targets:
            for library in _libraries(step):
                _require_code(step, library, backend.targets)


def require_modelled(model: Step, target: str, where: str = "") -> None:
    if target not in (known := model.recipe.gpu.targets):
        raise InputError(
            "unmodelled-target",
            f"{where}{target} cannot be modelled",
            f"choose one of {', '.join(known)}",
        )


def require_built_for(derivations: Iterable[Derivation], gpu: str) -> None:
    """Raise InputError if a ROCm variant among them has no code for `gpu`."""
    for derivation in derivations:
        backend = derivation.backend
        built = gpus_of(backend.targets) if backend and backend.name == "rocm" else []
        if built and gpu not in built:
            raise InputError(
                "missing-target",
                f"{derivation.name} has no code for {gpu}",
                f"it is built for {', '.join(built)}: model one of those, or change its targets",
            )


def _libraries(step: Step) -> list[Step]:
    """What `step` needs at run time on every target."""

    def required(user: Step) -> list[Step]:
        return [used for used in user.needs("run") if used.name not in user.recipe.gpu.optional]

    return nearest_first([step], required)[1:]


def _require_code(step: Step, library: Step, targets: Sequence[str]) -> None:
    served = gpus_of(library.recipe.gpu.targets)
    for target in targets if served else ():
        if lacking := ", ".join(gpu for gpu in gpus_of([target]) if gpu not in served):
            raise InputError(
                "missing-target",
                f"{step.name} is for {target}, but {library.name}, which it needs, "
                f"has no code for {lacking}",
                f"{library.name} has code for {', '.join(served)}",
            )
        if _kept(library.recipe, gpus := gpus_of([target])) != gpus:
            raise InputError(
                "missing-target",
                f"{step.name} is for {target}, but {library.name}, which it needs, "
                "keeps only the code for the project's GPUs",
                f"add {target} to [targets] in store.toml",
            )
