"""Apply a project's Python, versions, options and GPU targets to recipes."""

from collections.abc import Iterator, Mapping, Sequence

from derivations.catalogue import Catalogue, is_built_in
from derivations.derivation import Step
from derivations.errors import InputError, suggest
from derivations.plan import gpu_variant_checks
from derivations.plan.compiler_flags import check_cpu_targets, check_flagged_packages
from derivations.recipe_file import RecipeFile
from derivations.recipes import options
from derivations.recipes.library_replacement_table import check_replace, replaced_recipes
from derivations.recipes.platforms import Platform
from derivations.recipes.project import PROJECT_FILE, Project, Value
from derivations.recipes.project_pin_tables import PYTHON
from derivations.recipes.python_versions import listed_pythons, suits_python
from derivations.recipes.recipe import Recipe


def default_options(project: Project, recipe: Recipe) -> dict[str, str]:
    """Return `{"targets": ...}` with the project's GPU targets, if `recipe` has that option."""
    backend = recipe.backend.name if recipe.backend else recipe.gpu.backend or "cpu"
    targets = project.targets.get(backend) if backend != "cpu" else ()
    return {"targets": " ".join(targets)} if targets and "targets" in recipe.options else {}


def project_overrides(catalogue: Catalogue) -> dict[str, dict[str, str]]:
    """Check the project against the catalogue, and return its [set] by package and option.

    Raises InputError, with the project's line, for anything in it that the recipes lack.
    """
    project = catalogue.project
    check_replace(project.replace, project.path)
    for key, name in _named_recipes(project):
        if not catalogue.has(name):
            hint = suggest(name, catalogue.names(), "see `store list`, and check recipes")
            raise project.error(key, f"there is no recipe named {name}", hint, "unknown-recipe")
    check_flagged_packages(catalogue)
    for text in project.stand_ins:
        file = catalogue.recipe(text.partition("@")[0])
        if not any(recipe.provides for recipe in file.versions.values()):
            hint = f'say in {file.path} what it replaces, as in provides.REGISTRY = ["PACKAGE"]'
            raise project.error("stand-ins", f"the stand-in {text} provides nothing", hint)
    if project.platform and project.platform not in (known := catalogue.part_names("platform")):
        hint = suggest(project.platform, known, f"choose one of {', '.join(known)}")
        problem = f"there is no platform named {project.platform}"
        raise project.error("platform", problem, hint, "unknown-platform")
    for backend, targets in project.targets.items():
        if backend == "cpu":
            check_cpu_targets(project)
        else:
            gpu_variant_checks.check_target_names(backend, targets, [project.path], backend)
    return {
        name: {key: _checked(project, catalogue.recipe(name), key, v) for key, v in own.items()}
        for name, own in project.set.items()
    }


def check_python(catalogue: Catalogue, platform: Platform) -> None:
    """Raise InputError if no recipe gives `platform` the Python that the project has chosen."""
    if not platform.chosen_python:
        return
    file = catalogue.recipe(PYTHON)
    offered = [recipe for recipe in file.versions.values() if platform.takes(recipe.platform)]
    if not any(suits_python(recipe, platform) for recipe in offered):
        holder = platform.name if is_built_in(file.path) else file.path
        problem = f"{holder} has no Python {platform.python}, only {listed_pythons(offered)}"
        hint = f"choose one that it has, or build Python {platform.python} in a recipe {PYTHON}"
        raise catalogue.project.error("python", problem, hint, "python-mix")


def require_suited_python(
    file: RecipeFile, recipe: Recipe, platform: Platform, is_named: bool
) -> None:
    """Raise InputError if `recipe` is for another Python. `is_named`: its version was asked for."""
    if not suits_python(recipe, platform):
        others = [r for r in file.versions.values() if platform.takes(r.platform)]
        label = f"{recipe.name} {recipe.version}" if is_named else recipe.name
        raise InputError(
            "python-mix",
            f"{file.path}: {label} does not exist for Python {platform.python} on {platform.name}, "
            f"only for {listed_pythons([recipe] if is_named else others)}",
            f"choose one of those with the key python in the project's {PROJECT_FILE}",
        )


def check_versions_used(
    project: Project, steps: Sequence[Step], overrides: Mapping[str, Mapping[str, str]]
) -> None:
    """Raise InputError if store.toml sets a package's version, and the builds use only others."""
    for name, own in project.set.items():
        held = {step.derivation.version for step in steps if step.name == name}
        wanted = None if "version" in overrides.get(name, {}) else own.get("version")
        if held and wanted and wanted not in held:
            problem = f"[set] {name}.version has no effect, as all ask for {name}@{min(held)}"
            hint = f"remove it, or the @VERSION; `store why NAME {name}` shows who asks"
            raise project.error(name, problem, hint, "unused-option")


def _named_recipes(project: Project) -> Iterator[tuple[str, str]]:
    yield from ((name, name) for name in (*project.set, *project.develop))
    for name, text in replaced_recipes(project.replace).items():
        yield from ((name, name), (name, text.partition("@")[0]))
    yield from (("stand-ins", text.partition("@")[0]) for text in project.stand_ins)


def _checked(project: Project, file: RecipeFile, option: str, value: Value) -> str:
    recipes = list(file.versions.values())
    name = recipes[0].name
    text = " ".join(value) if isinstance(value, list) else str(value)
    text = text.lower() if isinstance(value, bool) else text
    if option == "version":
        if text not in file.versions:
            hint = f"{file.path} has {', '.join(file.versions)}"
            raise project.error(name, f"{name} has no version {text}", hint, "unknown-version")
        return text
    recipe = next((recipe for recipe in recipes if option in recipe.options), recipes[0])
    try:
        read = options.resolve(recipe, {option: text})[option]
    except InputError as error:
        raise project.error(name, error.message, error.hint, error.reason) from None
    if isinstance(value, list) and not isinstance(read, tuple):
        raise project.error(name, f"{name}.{option} is not a list", "give one value", "bad-option")
    return text
