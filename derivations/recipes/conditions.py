"""Apply the parts of a recipe that depend on options or the platform: `when` and `[[case]]`."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from derivations.errors import InputError, suggest
from derivations.recipes import options
from derivations.recipes.cpu_architectures import PROCESSORS
from derivations.recipes.platforms import Platform
from derivations.recipes.read_toml_files import error_at, locate
from derivations.recipes.recipe import Case, OptionValue, Recipe, When

# The tables in which `{processor}`, `{glibc}` and `{python}` stand for the platform's.
_WITH_FACTS = ("imports", "links", "seal", "environment", "toolchain", "run")


def with_cases(
    recipe: Recipe,
    values: Mapping[str, OptionValue],
    platform: Platform | None,
    platforms: Callable[[], Sequence[str]],
    paths: Sequence[str],
) -> Recipe:
    """Return `recipe` with its matching `[[case]]` tables merged, and only the sources that apply.

    `values` are its options, and `platforms` gives the names of all that exist. Raises InputError
    for a condition that can never hold.
    """

    def holds(when: When) -> bool:
        rest = dict(when)
        suits = True
        if "platform" in rest and "platform" not in values:
            suits = _suits(str(rest.pop("platform")), platform, platforms, paths)
        if "processor" in rest and "processor" not in values:
            suits &= _is_for(str(rest.pop("processor")), platform, paths)
        return options.holds(rest, values, recipe.options, paths) and suits

    for case in recipe.case:
        if holds(case.when):
            recipe = _with_case(recipe, case, paths)
    if not any(source.when for source in recipe.source):
        return recipe
    return msgspec.structs.replace(recipe, source=tuple(s for s in recipe.source if holds(s.when)))


def with_facts(recipe: Recipe, platform: Platform) -> Recipe:
    """Return `recipe` with the platform's values in place of `{processor}` and its like."""
    facts = {
        "{processor}": platform.processor,
        "{glibc}": platform.glibc,
        "{python}": platform.python,
    }

    def filled(value: Any) -> Any:
        if isinstance(value, str):
            for name, fact in facts.items():
                value = value.replace(name, fact)
            return value
        if isinstance(value, msgspec.Struct):
            return type(value)(*filled(msgspec.structs.astuple(value)))
        if isinstance(value, dict):
            return dict(filled(tuple(value.items())))
        return tuple(map(filled, value)) if isinstance(value, tuple) else value

    tables = {key: getattr(recipe, key) for key in _WITH_FACTS}
    text = msgspec.json.encode(tables)
    if not any(name.encode() in text for name in facts):
        return recipe
    return msgspec.structs.replace(recipe, **filled(tables))


def _is_for(processor: str, platform: Platform | None, paths: Sequence[str]) -> bool:
    if processor not in PROCESSORS:
        problem = f"{locate(paths, '', processor)}: there is no processor named {processor}"
        raise InputError("bad-value", problem, f"write {' or '.join(PROCESSORS)}")
    return platform is not None and platform.processor == processor


def _suits(
    pattern: str,
    platform: Platform | None,
    platforms: Callable[[], Sequence[str]],
    paths: Sequence[str],
) -> bool:
    """Return whether `pattern` matches the platform's name, or that of one it inherits from."""
    if platform and fnmatchcase(platform.name, pattern):
        return True
    if platform and any(fnmatchcase(name, pattern) for name in platform.like):
        return not _names_other_processor(pattern, platform)
    known = platforms()
    if not any(fnmatchcase(name, pattern) for name in known):
        respelled = [name for name in known if fnmatchcase(name.lower(), pattern.lower())]
        # A pattern may be meant for a platform that only another organisation has.
        if respelled or "*" not in pattern:
            hint = 'give a whole name, or a pattern such as "deb13_*"'
            raise InputError(
                "unknown-platform",
                f"{locate(paths, '', pattern)}: there is no platform named {pattern}",
                f"did you mean {respelled[0]}?" if respelled else suggest(pattern, known, hint),
            )
    return False


def _names_other_processor(pattern: str, platform: Platform) -> bool:
    """Return whether `pattern`, such as `*_amd64_*`, names a processor that `platform` lacks."""
    others = [
        (name, cpu.short_name) for name, cpu in PROCESSORS.items() if name != platform.processor
    ]
    return any(word in pattern for words in others for word in words)


def _with_case(recipe: Recipe, case: Case, paths: Sequence[str]) -> Recipe:
    if case.imports:
        if not recipe.imports:
            problem = "a case adds packages, but the recipe has no [import]"
            raise error_at(paths, "import", problem, "add that table, with the registry")
        packages = recipe.imports.packages + case.imports.packages
        imports = msgspec.structs.replace(recipe.imports, packages=packages)
        recipe = msgspec.structs.replace(recipe, imports=imports)
    build = msgspec.structs.replace(
        recipe.build,
        args=recipe.build.args + case.build.args,
        environment=recipe.build.environment | case.build.environment,
    )
    return msgspec.structs.replace(
        recipe,
        requires=recipe.requires + case.requires,
        build_requires=recipe.build_requires + case.build_requires,
        source=recipe.source + case.source,
        patches=recipe.patches + case.patches,
        build=build,
        seal=msgspec.structs.replace(recipe.seal, remove=case.seal.remove + recipe.seal.remove),
    )
