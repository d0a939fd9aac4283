"""The table `[replace]` of a project. docs/replacing.md is its manual."""

import re
from collections.abc import Mapping
from typing import Any

from derivations.errors import suggest
from derivations.recipes.project_pin_tables import names_pins
from derivations.recipes.read_toml_files import error_at
from derivations.recipes.recipe import REGISTRIES, Registry
from derivations.recipes.registries import rules_of

PinName = tuple[Registry, str]
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]*")
_BARE_VERSION = re.compile(r"[0-9]+(?:\.[0-9]|$)")
_PIN_VERSION = re.compile(r"[0-9][A-Za-z0-9_.+:~!-]{0,199}")


def replaced_recipes(table: Mapping[str, str]) -> dict[str, str]:
    """Return, by the name of each replaced recipe, the `NAME[@VERSION]` that takes its place."""
    return {key: text for key, text in table.items() if ":" not in key}


def replaced_pins(table: Mapping[str, str]) -> dict[PinName, str]:
    """Return the new version of each replaced pin, by its registry and its name in lock files."""
    return {name: version for key, version in table.items() if (name := pin_named(key))}


def pin_named(key: str) -> PinName | None:
    """Return the registry and the package that a key such as `conda:NAME` names, or None."""
    prefix, colon, name = key.partition(":")
    registry = next((registry for registry in REGISTRIES if colon and registry == prefix), None)
    return (registry, rules_of(registry).normal_name(name)) if registry else None


def check_replace(table: Mapping[str, Any], path: str) -> None:
    """Raise InputError for an entry that would not work as meant."""
    spelt: dict[PinName, str] = {}
    for key, value in table.items():
        pin = pin_named(key)
        if not isinstance(value, str):
            hint = "put the value in quotes, and the key too if it has a dot or a colon"
            raise error_at([path], key, f"{key} in [replace] cannot be {value!r}", hint)
        if ":" in key and not pin:
            hint = f"write REGISTRY:NAME, with one of {', '.join(REGISTRIES)}"
            hint = suggest(key.partition(":")[0], REGISTRIES, hint)
            raise error_at([path], key, f"{key} in [replace] names no registry", hint)
        if not _NAME.fullmatch(key.partition(":")[2].lstrip("_") if pin else key):
            hint = "name one recipe, or one pin as REGISTRY:NAME, with no version"
            raise error_at([path], key, f"{key!r} in [replace] is no package's name", hint)
        if pin and (other := spelt.setdefault(pin, key)) != key:
            problem = f"{other} and {key} in [replace] are one package"
            raise error_at([path], key, problem, "keep one", "duplicate-key")
        if pin and not _PIN_VERSION.fullmatch(value):
            hint = 'write one exact version as its registry does, such as "3.5.4"'
            raise error_at([path], key, f"{key} in [replace] cannot be {value!r}", hint)
        is_recipe = _NAME.match(value) and not _BARE_VERSION.match(value)
        if not pin and (names_pins(key) or names_pins(value) or not is_recipe):
            hint = (
                'name a recipe, as NAME or NAME@VERSION; for a pin, write "pypi:NAME" = "VERSION"'
            )
            raise error_at([path], key, f"{key} in [replace] cannot be {value!r}", hint)
