"""Combine the environment variables that packages set."""

import re
from collections.abc import Iterable, MutableMapping

from derivations.recipes.recipe import Environment, variable_name
from store.base.shell_syntax import DEFAULT_NOTE, SYSTEM_ITEMS, Default, Fallback
from store.objects.manifest import Manifest

_PREFIX = re.compile(r"\$(?:prefix\b|\{prefix\})")


def closure_variables(closure: Iterable[tuple[Manifest, str]]) -> Environment:
    """Return the environment variables that the packages of `closure` set.

    `closure` pairs each manifest with the value of its `$prefix`, dependencies first. A string is a
    `Default`, which the user's own value overrides, unless a package fixes that variable or it is a
    `NAME_ROOT`. A list that makes up for compiled-in directories is a `Fallback`.
    """
    variables: Environment = {}
    fixed: set[str] = set()
    compiled_in: set[str] = set()
    for manifest, prefix in closure:
        compiled_in |= directory_variables(manifest)
        fixed |= {f"{variable_name(manifest.derivation.name)}_ROOT", *manifest.fixed_variables}
        for wanted in manifest.run_environments:
            add(variables, expand(wanted, prefix))
    for name, value in variables.items():
        if isinstance(value, str) and name not in fixed:
            variables[name] = Default(value)
        elif isinstance(value, tuple) and name in compiled_in:
            variables[name] = Fallback(value)
    return variables


def directory_variables(manifest: Manifest) -> set[str]:
    """Return the variables that an import has in place of its programs' compiled-in directories.

    They come from the catalogue's facts about its registry. Its own installer would not set them.
    """
    derivation = manifest.derivation
    facts = derivation.packages and derivation.platform.imports.get(derivation.packages[0].registry)
    return facts.variables.keys() & manifest.environment.keys() if facts else set()


def add(variables: Environment, more: Environment) -> None:
    """Merge the environment variables `more` into `variables`.

    A string replaces the old value, and a list of directories goes in front of it.
    """
    for name, value in more.items():
        old = variables.get(name, ())
        if isinstance(value, str):
            variables[name] = value
        elif isinstance(old, str):
            # With directories in front of it, a default is no longer one.
            variables[name] = ":".join(filter(None, (*value, old)))
        elif items := tuple(dict.fromkeys(filter(None, (*value, *old)))):
            variables[name] = type(value)(items)


def apply(
    variables: MutableMapping[str, str], wanted: Environment, prefix: str = "$prefix"
) -> None:
    """Set the variables `wanted`, with `prefix` for `$prefix`, in a process's `variables`.

    A list of directories goes in front of the old value, joined with colons.
    """
    for name, value in expand(wanted, prefix).items():
        if isinstance(wanted[name], Default):
            if name not in variables or variables[name] == variables.get(DEFAULT_NOTE + name):
                variables[name] = variables[DEFAULT_NOTE + name] = str(value)
        elif isinstance(value, str):
            variables[name] = value
        else:
            prepend(variables, name, value)


def expand(wanted: Environment, prefix: str) -> Environment:
    """Return `wanted` with `prefix` in the place of each `$prefix`."""

    def text(value: str) -> str:
        return prefix.join(_PREFIX.split(value))

    return {n: text(v) if isinstance(v, str) else tuple(map(text, v)) for n, v in wanted.items()}


def prepend(variables: MutableMapping[str, str], name: str, directories: Iterable[str]) -> None:
    old = variables.get(name) or SYSTEM_ITEMS.get(name, "")
    # In most lists, an empty item would mean the working directory.
    keeps_empty = SYSTEM_ITEMS.get(name) == ":"
    items = [item for item in (*directories, *old.split(":")) if item or keeps_empty]
    if joined := ":".join(dict.fromkeys(items)):
        variables[name] = joined
