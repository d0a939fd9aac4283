"""Choose the compiler flags and CPU targets that a project gives to one package."""

import re
from collections.abc import Iterable, Mapping, Sequence

from derivations.catalogue import Catalogue
from derivations.derivation import Step
from derivations.errors import InputError, suggest
from derivations.gpu_backends import GPU_BACKENDS, gpu_backend
from derivations.recipes.cpu_architectures import PROCESSORS
from derivations.recipes.platforms import Platform
from derivations.recipes.project import Flags, FlagSet, Project
from derivations.recipes.project_pin_tables import ONE_PIN, PIN_PREFIX
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import Recipe, Toolchain

# The languages whose compilers make code only for the processor.
HOST_LANGUAGES = ("c", "cxx", "fortran")
# Objects keep their machine code, so that a static library serves a link without LTO. The seed
# takes the place of a random number in the names of their sections.
_LTO = ("-flto=auto", "-ffat-lto-objects", "-frandom-seed=store")
# Patterns for a compiler's file name. Any other name is taken for a C compiler's.
_LANGUAGES = {"cxx": r"\+\+|cxx|icpx", "fortran": "fort|flang|ifx"}


def languages_of(toolchain: Toolchain) -> dict[str, str]:
    """Return each compiler of `toolchain`, with the key of a project's [flags] that it takes."""

    def by_name(compiler: str) -> str:
        name = compiler.rpartition("/")[2]
        tables = [*(gpu_backend(backend).languages for backend in GPU_BACKENDS), _LANGUAGES]
        return next((key for t in tables for key in t if re.search(t[key], name)), "c")

    return {compiler: toolchain.language or by_name(compiler) for compiler in toolchain.compilers}


def flags_for(
    project: Project, recipe: Recipe, platform: Platform, tools: Sequence[Step]
) -> dict[str, tuple[str, ...]]:
    """Return the project's flags for the languages that `tools` compile, and for linking.

    Raises InputError if a case names `recipe`, and none of `tools` is a compiler.
    """
    flags = project.flags
    if flags == Flags():
        return {}
    seen = {key for step in tools for key in languages_of(step.recipe.toolchain).values()}
    cases = [case for case in flags.case if case.when.processor in (None, platform.processor)]
    own = [case for case in cases if _names(case.when.packages, recipe)]
    if own and not seen:
        problem = f"the flags for {recipe.name} have no effect, as nothing in it is compiled"
        raise project.error("package", problem, "build it from source, or take it out of the case")
    general: list[FlagSet] = [flags, *(case for case in cases if not case.when.packages)]
    tables = [*([] if _names(flags.skip, recipe) else general), *own]
    has_lto = [False, *(table.lto for table in tables if table.lto is not None)][-1]
    foreign = "|".join(cpu.own_flags for cpu in PROCESSORS.values() if cpu != platform.cpu)

    def words(key: str) -> tuple[str, ...]:
        given = (word for table in tables for word in table.words[key])
        lto = _LTO if has_lto and key in HOST_LANGUAGES else ()
        return (*lto, *(word for word in given if not re.fullmatch(foreign, word)))

    return {key: words(key) for key in sorted({*seen, "link"}) if seen and words(key)}


def march_in(words: Sequence[str]) -> str:
    """Return the value of the last `-march` among the flags `words`, or ''."""
    return next((w.partition("=")[2] for w in reversed(words) if w.startswith("-march=")), "")


def cpu_targets_for(
    project: Project, recipe: Recipe, platform: Platform, flags: Mapping[str, Sequence[str]]
) -> tuple[str, ...]:
    """Return the project's CPU targets that give `recipe` more than its `flags` do, if it asks."""
    levels, wanted = platform.cpu.levels, project.targets.get("cpu", ())
    targets = [level for level in levels[1:] if level in wanted]
    if not (recipe.build.cpu_targets and targets) or recipe.name in project.develop:
        return ()
    # A host would prefer a lower target to the plain build.
    plain = levels.index(level_of_plain_build(project, recipe, platform, flags))
    return tuple(target for target in targets if levels.index(target) > plain)


def level_of_plain_build(
    project: Project, recipe: Recipe, platform: Platform, flags: Mapping[str, Sequence[str]]
) -> str:
    """Return the highest level of the processor that `flags` name, or else its lowest level.

    Raises InputError if the processor has several levels, and a `-march` is none of them.
    """
    levels = platform.cpu.levels
    marches = {march_in(flags.get(key, ())) for key in HOST_LANGUAGES} - {""}
    if len(levels) > 1 and (unranked := marches - set(levels)):
        raise InputError(
            "bad-value",
            f"{project.path}: {recipe.name} gets -march={min(unranked)}, which cannot be ranked "
            "among the CPU targets, and its recipe has cpu-targets = true",
            f"give it one of {', '.join(levels)} in a [[flags.case]], "
            "or list it under [flags] skip",
        )
    return max(marches & set(levels), key=levels.index, default=platform.cpu.baseline)


def check_cpu_targets(project: Project) -> None:
    known = [level for cpu in PROCESSORS.values() for level in cpu.levels[1:]]
    for target in project.targets["cpu"]:
        if target not in known:
            hint = f"choose among {', '.join(known)}; every other host gets the plain build"
            raise project.error("cpu", f"{target!r} is not a CPU target", hint)


def check_flagged_packages(catalogue: Catalogue) -> None:
    """Raise InputError if the project's `[flags]` name a package that does not exist."""
    project = catalogue.project
    named = [("skip", text) for text in project.flags.skip]
    named += [("package", text) for case in project.flags.case for text in case.when.packages]
    for key, text in named:
        name = _recipe_name(text)
        if "@" in text:
            raise project.error(key, f"{text} in [flags] has a version", "give only the name")
        if name.startswith(ONE_PIN):
            if name.removeprefix(ONE_PIN) not in map(project_name, project.pins):
                hint = suggest(name.removeprefix(ONE_PIN), project.pins, "add it to [pypi]")
                raise project.error(key, f"{text} is not under [pypi]", hint, "unknown-recipe")
        elif not catalogue.has(name):
            hint = suggest(name, catalogue.names(), "see `store list`; a pin is named pypi:NAME")
            raise project.error(key, f"there is no recipe named {name}", hint, "unknown-recipe")


def _names(texts: Iterable[str], recipe: Recipe) -> bool:
    return recipe.name in map(_recipe_name, texts)


def _recipe_name(text: str) -> str:
    """Return the name of the recipe that builds `text`, which may be `pypi:NAME`."""
    return (
        ONE_PIN + project_name(text.removeprefix(PIN_PREFIX))
        if text.startswith(PIN_PREFIX)
        else text
    )
