"""Compute the derivation and the id of one recipe, given its dependencies' planned builds."""

import re
from collections.abc import Mapping, Sequence

import msgspec

from derivations.derivation import (
    Checks,
    Dependency,
    DependencyKind,
    Derivation,
    EdgeKind,
    Package,
    Step,
    closure,
    derivation_id,
    relative_path,
)
from derivations.errors import InputError
from derivations.graph_walk import nearest_first
from derivations.plan import gpu_target_checks, gpu_variant_checks, hashed_inputs
from derivations.plan.already_installed_packages import holdings_of, own_pins
from derivations.plan.compiler_flags import cpu_targets_for, flags_for, level_of_plain_build
from derivations.plan.development_checkouts import as_built
from derivations.plan.host_processor import processor_for
from derivations.plan.runtime_closure_search import RunClosures
from derivations.recipe_file import RecipeFile
from derivations.recipes import options
from derivations.recipes.build_and_check_scripts import script_of
from derivations.recipes.lockfile import Pin, relock_hint
from derivations.recipes.platforms import Platform
from derivations.recipes.project import Project
from derivations.recipes.recipe import Import, Recipe, Run
from derivations.recipes.registries import rules_of
from derivations.recipes.value_checks import check_recipe


def derive(
    file: RecipeFile,
    recipe: Recipe,
    platform: Platform,
    edges: Sequence[tuple[EdgeKind, Step]],
    overrides: Mapping[str, str],
    project: Project,
    closures: RunClosures,
) -> Step:
    """Return the planned build of `recipe`, with its derivation and id.

    `edges` are its dependencies' builds, which must already have been added to the index
    `closures`.
    """
    check_recipe(recipe, file.paths)
    values = options.resolve(recipe, overrides)
    checkout = project.develop.get(recipe.name, "")
    origins = tuple(
        hashed_inputs.origin(source, recipe.version, file.paths, checkout)
        for source in recipe.source
    )
    if digest := project.as_built.get(recipe.name):
        origins = as_built(origins, recipe, digest)
    patches = tuple(hashed_inputs.local_file(path, file.paths) for path in recipe.patches)
    check_files = tuple(hashed_inputs.local_file(path, file.paths) for path in recipe.check.files)
    script = script_of(recipe.build, "build", file.paths)
    if (origins or patches) and not script:
        raise InputError(
            "no-script",
            f"{file.path}: the recipe has sources or patches but no script",
            "add a [build] table with a system, or with a script that installs into $out",
        )
    check_script = script_of(recipe.check, "check", file.paths)
    check_script = gpu_target_checks.check_script(recipe, check_script, file.path, edges)
    run_only = {s.name for kind, s in edges if kind == "run-only" and ("run", s) not in edges}
    run = msgspec.structs.replace(recipe.run, requires=tuple(sorted(run_only)))
    dependencies: list[tuple[DependencyKind, Step]] = [
        ("run" if kind == "run-only" else kind, step) for kind, step in edges
    ]
    if not (script or check_script or recipe.imports):
        dependencies = [(kind, step) for kind, step in dependencies if kind != "base"]
    ordered = tuple(sorted(set(dependencies), key=lambda pair: (pair[1].name, pair[0])))
    requires = [step for kind, step in ordered if kind == "run" and step.name not in run_only]
    used = [step for kind, step in ordered if kind in ("run", "build")]
    pins = _own_pins(file, recipe, platform, requires)
    given = gpu_target_checks.target_variables(recipe, requires, file.path)
    given |= _version_variables(f"{script} {check_script}", [step for _, step in ordered], closures)
    flags = flags_for(project, recipe, platform, closures.with_compilers(used) if script else ())
    if recipe.build.cpu_targets:
        given |= {"CPU_TARGET": level_of_plain_build(project, recipe, platform, flags)}
    derivation = Derivation(
        name=recipe.name,
        version=recipe.version,
        group=recipe.group,
        platform=platform,
        dependencies=tuple(Dependency(step.name, kind, step.id) for kind, step in ordered),
        sources=tuple(origin.input for origin in origins),
        patches=tuple(origin.input for origin in patches),
        packages=_packages(recipe.imports, pins) if recipe.imports else (),
        script=script,
        build_environment=given | recipe.build.environment,
        options={name: options.as_text(value) for name, value in values.items()},
        links=recipe.link_targets,
        seal=recipe.seal,
        check=Checks(check_script, tuple(o.input for o in check_files), recipe.check.outputs),
        environment=recipe.environment,
        toolchain=recipe.toolchain,
        backend=gpu_variant_checks.backend_of(recipe, values, file.paths, used),
        run=run if run != Run() else None,
        flags=flags,
        processor=processor_for(recipe, flags) if script else "",
        cpu_targets=cpu_targets_for(project, recipe, platform, flags),
        develop=recipe.name in project.develop,
    )
    id = derivation_id(derivation)
    path = relative_path(derivation, id)
    return Step(
        id, path, derivation, ordered, recipe, file.path, origins, patches, check_files, pins
    )


def _packages(imports: Import, pins: Sequence[Pin]) -> tuple[Package, ...]:
    rules = rules_of(imports.registry)
    asked = set(map(rules.name_in, imports.packages))
    return tuple(
        Package(
            imports.registry,
            pin.name,
            pin.version,
            pin.sha256.lower(),
            pulled_in=rules.ships_libraries and pin.name not in asked,
            reaches_out=pin.reaches_out,
        )
        for pin in pins
    )


def _staged_closure(requires: Sequence[Step]) -> list[Step]:
    def staged_requires(step: Step) -> list[Step]:
        ids = {needed.id for needed in step.derivation.staged_requires}
        return [needed for needed in step.needs("run") if needed.id in ids]

    staged = set(nearest_first(requires, staged_requires))
    return [step for step in closure(requires, "run") if step in staged]


def _own_pins(
    file: RecipeFile, recipe: Recipe, platform: Platform, requires: Sequence[Step]
) -> tuple[Pin, ...]:
    if recipe.imports is None:
        return ()
    if file.lock:
        return file.lock.packages
    path = file.lock_to_read(recipe, platform)
    held = holdings_of((step.recipe, step.pins) for step in _staged_closure(requires))
    hint = relock_hint(recipe, platform.name)
    return own_pins(file.read_lock(recipe, platform), held, path, hint)


def _version_variables(
    script: str, dependencies: Sequence[Step], closures: RunClosures
) -> dict[str, str]:
    """Return the dependencies' `NAME_VERSION` variables, but only those that `script` uses.

    A build tool may give a variable such as CUDA_VERSION a meaning of its own.
    """
    named = set(re.findall(r"\b(\w+)_VERSION\b", script) if "_VERSION" in script else ())
    return {
        f"{name}_VERSION": step.derivation.version
        for name in sorted(named)
        for step in closures.with_variable(dependencies, name)
    }
