"""Check which GPU targets a library has code for, and which can be simulated for tests."""

import shlex
from collections.abc import Iterable, Sequence

import msgspec

from derivations.derivation import Derivation, EdgeKind, Step, closure
from derivations.errors import InputError
from derivations.gpu_backends import LIBRARY_BACKEND, gpu_backend
from derivations.graph_walk import nearest_first
from derivations.recipes.read_toml_files import error_at
from derivations.recipes.recipe import Recipe, variable_name

# The variable that tells the slimmer which targets to keep.
_KEPT = "KEPT_TARGETS"


def model_name() -> str:
    """Return the name of the GPU simulator's recipe, which is also that of its program."""
    return gpu_backend(LIBRARY_BACKEND).model


def _gpus_of(targets: Iterable[str]) -> list[str]:
    return gpu_backend(LIBRARY_BACKEND).gpus_of(targets)


def with_slimming(recipe: Recipe, targets: Sequence[str], paths: Sequence[str]) -> Recipe:
    """If `recipe` has `[gpu] slim`, add a script that strips GPU code for all but `targets`."""
    build = recipe.build
    if recipe.gpu.slim and (not recipe.imports or build.script or build.file or build.system):
        problem = "[gpu] slim is for an import with no script"
        raise error_at(paths, "slim", problem, "compile it for the wanted GPUs only")
    if not (recipe.gpu.slim and targets):
        return recipe
    backend, gpus = gpu_backend(LIBRARY_BACKEND), set(_gpus_of(targets))
    families = {name for name, own in backend.generic_targets.items() if gpus.intersection(own)}
    build = msgspec.structs.replace(
        build,
        script=f'{backend.slimmer} "$out" ${_KEPT}',
        environment=build.environment | {_KEPT: " ".join(sorted(gpus | families))},
    )
    tools = (*recipe.build_requires, backend.slimmer)
    return msgspec.structs.replace(recipe, build=build, build_requires=tools)


def _kept(recipe: Recipe, gpus: Iterable[str]) -> list[str]:
    """Return those of `gpus` whose code the recipe's `[gpu] slim` does not strip."""
    kept = recipe.build.environment.get(_KEPT, "").split() if recipe.gpu.slim else ()
    return [gpu for gpu in gpus if gpu in kept or not kept]


def target_variables(recipe: Recipe, requires: Sequence[Step], path: str) -> dict[str, str]:
    """Return a variable `NAME_TARGETS` with the GPUs of each library in `[gpu] optional`.

    Raises InputError if the recipe does not require such a library.
    """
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
    """Return the recipe's test `script`, wrapped in what it needs for GPUs.

    It runs on a simulated GPU if the recipe has `[check] model-gpu`, and it is given `$GPU_TARGETS`
    if the recipe has `[gpu] targets`.
    """
    if target := recipe.check.model_gpu:
        if not script:
            raise InputError(
                "bad-value", f"{path}: [check] has model-gpu but no script", "add the script"
            )
        if not _kept(recipe, [target]):
            target = _other_model(recipe, edges)
    if target:
        script = shlex.join(
            ["exec", model_name(), target, "bash", "-euo", "pipefail", "-c", script]
        )
    if script and recipe.gpu.targets:
        script = f"export GPU_TARGETS='{' '.join(_kept(recipe, recipe.gpu.targets))}'; {script}"
    return script


def _other_model(recipe: Recipe, edges: Sequence[tuple[EdgeKind, Step]]) -> str:
    """Return a GPU that can be simulated and whose code `[gpu] slim` has kept, or ''."""
    model = next(step for kind, step in edges if kind == "check" and step.name == model_name())
    needed = closure((step for kind, step in edges if kind == "run"), "run")
    lists = [r.gpu.targets for r in (recipe, *(step.recipe for step in needed)) if r.gpu.targets]
    gpus = _kept(recipe, model.recipe.gpu.targets)
    return next((gpu for gpu in gpus if all(gpu in served for served in lists)), "")


def check_targets(steps: Sequence[Step]) -> None:
    """Raise InputError if a build is for a GPU that its libraries or the simulator lack."""
    for step in steps:
        if target := step.recipe.check.model_gpu:
            model = next(tool for tool in step.needs("check") if tool.name == model_name())
            require_modelled(model, target, f"{step.recipe_path}: ")
        if (
            (backend := step.derivation.backend)
            and backend.name == LIBRARY_BACKEND
            and backend.targets
        ):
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
    """Raise InputError if a ROCm package among `derivations` has no code for `gpu`."""
    for derivation in derivations:
        backend = derivation.backend
        built = _gpus_of(backend.targets) if backend and backend.name == LIBRARY_BACKEND else []
        if built and gpu not in built:
            raise InputError(
                "missing-target",
                f"{derivation.name} has no code for {gpu}",
                f"it is built for {', '.join(built)}: model one of those, or change its targets",
            )


def _libraries(step: Step) -> list[Step]:
    """Return all run-time dependencies of `step`, except the libraries in `[gpu] optional`."""

    def required(user: Step) -> list[Step]:
        return [used for used in user.needs("run") if used.name not in user.recipe.gpu.optional]

    return nearest_first([step], required)[1:]


def _require_code(step: Step, library: Step, targets: Sequence[str]) -> None:
    served = _gpus_of(library.recipe.gpu.targets)
    if not served:
        return
    for target in targets:
        if lacking := ", ".join(gpu for gpu in _gpus_of([target]) if gpu not in served):
            raise InputError(
                "missing-target",
                f"{step.name} is for {target}, but {library.name}, which it needs, "
                f"has no code for {lacking}",
                f"{library.name} has code for {', '.join(served)}",
            )
        if _kept(library.recipe, gpus := _gpus_of([target])) != gpus:
            raise InputError(
                "missing-target",
                f"{step.name} is for {target}, but {library.name}, which it needs, "
                "keeps only the code for the project's GPUs",
                f"add {target} to [targets] in store.toml",
            )
