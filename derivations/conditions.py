"""What depends on an option or on the platform: a source's `when`, and a recipe's cases."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase

import msgspec

from derivations import options
from derivations.documents import locate
from derivations.errors import InputError, suggest
from derivations.recipe import Case, OptionValue, Recipe, When


def with_cases(
    recipe: Recipe,
    values: Mapping[str, OptionValue],
    platform: str,
    platforms: Callable[[], Sequence[str]],
    paths: Sequence[str],
) -> Recipe:
    """`recipe` with the cases that hold laid over it, and only the sources that are used.

    `values` are its options, and `platforms` gives the names of all that exist. Raises InputError
    for a condition that can never hold.
    """

    def holds(when: When) -> bool:
        rest = dict(when)
        suits = True
        if "platform" in rest and "platform" not in values:
            suits = _suits(str(rest.pop("platform")), platform, platforms, paths)
        return options.holds(rest, values, paths) and suits

    for case in recipe.case:
        if holds(case.when):
            recipe = _with_case(recipe, case)
    if not any(source.when for source in recipe.source):
        return recipe
    return msgspec.structs.replace(recipe, source=tuple(s for s in recipe.source if holds(s.when)))


def _suits(
    pattern: str, platform: str, platforms: Callable[[], Sequence[str]], paths: Sequence[str]
) -> bool:
    if fnmatchcase(platform, pattern):
        return True
    if "*" not in pattern and pattern not in (known := platforms()):
        raise InputError(
            "unknown-platform",
            f"{locate(paths, '', pattern)}: there is no platform named {pattern}",
            suggest(pattern, known, 'give a whole name, or a pattern such as "deb13_*"'),
        )
    return False


def _with_case(recipe: Recipe, case: Case) -> Recipe:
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
    )
