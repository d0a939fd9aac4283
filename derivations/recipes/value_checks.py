"""Refuse values in recipes and platforms that are well formed, but would not work as meant."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from derivations.recipes.platforms import Platform
from derivations.recipes.read_toml_files import error_at
from derivations.recipes.recipe import (
    REGISTRIES,
    SCRIPT_VARIABLE,
    Environment,
    Import,
    Recipe,
    variable_name,
)
from derivations.recipes.registries import rules_of
from derivations.url_parsing import public_page

# The key whose line to name, what is wrong, and a hint.
_Problem = tuple[str, str, str]
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
_ZERO = re.compile(r"[0.]+\D+")
_UNEXPANDED = re.compile(r"\$\{?(out|prefix|site_packages|version)\b\}?")
_SCRIPT_VARIABLE = re.compile(f"PREFIX|{SCRIPT_VARIABLE}")


def check_recipe(recipe: Recipe, paths: Sequence[str]) -> None:
    """Raise InputError for a value that would not work as meant. `paths` are the recipe's files."""
    for find in (_options, _limits, _check, _names, _variables, _driver, _homepage, _family):
        _refuse(find(recipe), paths)


def check_platform(platform: Platform, path: str) -> None:
    _refuse(_platform(platform), [path])


def _refuse(problems: Iterator[_Problem], paths: Sequence[str]) -> None:
    for key, problem, hint in problems:
        raise error_at(paths, key, problem, hint)


def _homepage(recipe: Recipe) -> Iterator[_Problem]:
    if recipe.homepage and not public_page(recipe.homepage):
        yield "homepage", "the homepage has an @, and is no valid address", "remove any login"


def _family(recipe: Recipe) -> Iterator[_Problem]:
    if recipe.family_version and not recipe.family:
        yield "family-version", "the recipe has family-version but no family", "add the family"


def _options(recipe: Recipe) -> Iterator[_Problem]:
    seen: dict[str, str] = {}
    for name in recipe.options:
        variable = f"OPTION_{variable_name(name)}"
        if (other := seen.setdefault(variable, name)) != name:
            yield name, f"the options {other} and {name} are both ${variable}", "keep one"
        if variable in recipe.build.environment:
            yield variable, f"{variable} would hide the option {name}", "set it under [options]"
    if "version" in recipe.options:
        problem = "no option can be named version, as --set takes that for the recipe's version"
        yield "options", problem, "rename the option"
    targets = recipe.options.get("targets", ())
    is_gpu = recipe.backend and recipe.backend.name != "cpu" and not recipe.backend.targets
    if is_gpu and not isinstance(targets, tuple):
        problem = "the option targets gives the backend its targets only as a list"
        yield "targets", problem, f'write targets = ["{targets}"]'


def _driver(recipe: Recipe) -> Iterator[_Problem]:
    drivers = recipe.gpu.driver, recipe.backend.driver if recipe.backend else 0
    if min(drivers) < 0:
        yield "driver", "driver cannot be below zero", "give a major version, such as 580"
    if any(drivers) and recipe.backend and recipe.backend.name != "cuda":
        problem = f"driver means NVIDIA's, and has no effect on a {recipe.backend.name} variant"
        yield "driver", problem, "remove it"


def _limits(recipe: Recipe) -> Iterator[_Problem]:
    for key in ("memory-per-job", "time-limit", "silence-limit"):
        if _ZERO.fullmatch(getattr(recipe.build, key.replace("-", "_"))):
            yield key, f"{key} cannot be zero", "give a value above zero, or remove the key"


def _check(recipe: Recipe) -> Iterator[_Problem]:
    check, build = recipe.check, recipe.build
    if build.cpu_targets and (recipe.imports or build.native or not (build.script or build.file)):
        problem = "cpu-targets needs a script or a system, and neither [import] nor native"
        yield "cpu-targets", problem, "remove it"
    if not (check.script or check.file):
        if check.files or check.requires:
            key = "files" if check.files else "requires"
            yield "check", f"[check] has {key} but no script", f"add a script, or remove {key}"
        if build.environment and not (build.script or build.file):
            hint = "variables for the package's users go under [environment]"
            yield "environment", "[build] has an environment but no script", hint
    seen: dict[str, str] = {}
    for file in check.files:
        if seen.setdefault(name := os.path.basename(file), file) != file:
            yield "files", f"two of the check's files are named {name}", "rename one"


def _names(recipe: Recipe) -> Iterator[_Problem]:
    seal, links = recipe.seal, recipe.link_targets
    for key, names in {
        "remove": seal.remove,
        "append": list(seal.append),
        "keep-links": seal.keep_links,
        "keep-prefixes": seal.keep_prefixes,
        "outputs": recipe.check.outputs,
        "compilers": recipe.toolchain.compilers,
        "links": [*links, *(target for targets in links.values() for target in targets)],
        "directory": [recipe.build.directory],
        "into": [source.into for source in recipe.source],
    }.items():
        for name in names:
            if found := _UNEXPANDED.match(name):
                hint = "write a plain relative path, such as share/doc or lib/python3*/..."
                yield key, f"{found[0]} is not expanded in {key}", hint
    for name, targets in links.items():
        if not name.endswith("/") and not targets:
            yield name, f"the link {name} has no target", "name one, or remove the key"
        if not name.endswith("/") and (len(targets) > 1 or any("*" in t for t in targets)):
            hint = f'name one target, or write "{name}/" for a directory with a link to each'
            yield name, f"the link {name} can have only one target, and no pattern", hint
    yield from _libraries(seal.host_libraries)
    if recipe.imports:
        yield from _import(recipe.imports)
    elif recipe.decides:
        yield "decides", "the recipe has decides but no [import]", "remove the key"


def _import(table: Import) -> Iterator[_Problem]:
    if not table.packages:
        yield "packages", "[import] names no package", "name one, or remove the table"
    for registry in REGISTRIES:
        for key in rules_of(registry).import_keys:
            if getattr(table, key) and key not in rules_of(table.registry).import_keys:
                yield key, f"only {registry} imports take {key}", "remove the key"


def _libraries(names: Sequence[str]) -> Iterator[_Problem]:
    for name in names:
        if name.startswith("-l"):
            hint = f'write "lib{name[2:]}.so.*"'
            yield "host-libraries", f"{name} is a linker flag, not a library's name", hint


def _variables(recipe: Recipe) -> Iterator[_Problem]:
    tables = recipe.environment, recipe.toolchain.environment, recipe.run.environment
    for table in filter(None, tables):
        yield from environment_problems(table)
    values = recipe.environment | recipe.run.environment
    for name in recipe.run.fixed:
        # An import's packages may set variables of their own.
        if not isinstance(values.get(name, "" if recipe.imports else None), str):
            hint = "give it a text under [environment] or [run.environment]; a list needs no fixing"
            yield "fixed", f"{name} is fixed, but the recipe sets it to no text", hint
    hint = "export it in the script instead"
    for name, used in _references(recipe.build.environment):
        if used in (name, "prefix") or _SCRIPT_VARIABLE.fullmatch(used):
            yield name, f"${used} is not expanded in the build's environment", hint
    if "out" in recipe.build.environment:
        yield "out", "$out cannot be changed", "give the variable another name"
    if "CCACHE_MAXSIZE" in recipe.build.environment:
        hint = "use the setting compile-cache-size"
        yield "CCACHE_MAXSIZE", "a recipe cannot set CCACHE_MAXSIZE", hint


def environment_problems(table: Environment) -> Iterator[_Problem]:
    """Yield each variable of `table` that would not work as meant, with why and a hint."""
    for name, used in _references(table):
        problem = f"${used} is not expanded in {name}"
        if used == name:
            hint = f'a list goes in front of the old value: {name} = ["$prefix/..."]'
            yield name, problem, hint
        elif _SCRIPT_VARIABLE.fullmatch(used):
            yield name, problem, "only $prefix is, which holds the package and its dependencies"
    for name in _SEARCH_PATHS:
        if isinstance(value := table.get(name), str) and value:
            yield name, f"text would replace all of {name}", f'write {name} = ["{value}"]'


def _references(table: Mapping[str, str | tuple[str, ...]]) -> Iterator[tuple[str, str]]:
    """Yield `(variable, NAME)` for each `$NAME` in the value of each variable."""
    for name, value in table.items():
        text = value if isinstance(value, str) else " ".join(value)
        yield from ((name, used) for used in re.findall(r"\$\{?(\w+)", text))


def _platform(platform: Platform) -> Iterator[_Problem]:
    for key, value, example in (
        ("glibc", platform.glibc, "2.28"),
        ("python", platform.python, "3.12"),
    ):
        if not re.fullmatch(r"[0-9]{1,3}\.[0-9]{1,3}", value):
            yield key, f"{key} cannot be {value!r}", f'give two numbers, such as "{example}"'
    for key, dirs in (
        ("python-dirs", platform.python_dirs),
        ("library-dirs", platform.library_dirs),
    ):
        if not dirs:
            yield key, f"{key} is empty", "name at least one directory"
    for directory in platform.python_dirs:
        if (found := re.search(r"python(\d+\.\d+)", directory)) and found[1] != platform.python:
            yield "python-dirs", f"{directory} is not for Python {platform.python}", "change both"
    yield from _libraries(platform.host_libraries)
    yield from environment_problems(platform.environment)
