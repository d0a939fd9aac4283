"""List the pins and recipes that have a newer release."""

from collections import defaultdict
from typing import Literal

import msgspec
from packaging.version import InvalidVersion, Version

from derivations.catalogue import is_built_in
from derivations.derivation import Step
from derivations.errors import InputError
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.project_pin_tables import GROUP
from derivations.recipes.recipe import Recipe
from derivations.recipes.registries import rules_of
from derivations.url_parsing import parse_address
from store.context import Context, map_threads
from store.errors import CancelledError, StoreError
from store.explain.names_in_security_advisories import repository_in
from store.fetch.git_tags import find_commit
from store.realise.resolve_names import Request, all_steps, with_local_pins
from store.registries.interface import registry_named


class Outdated(msgspec.Struct, frozen=True):
    """A pin or a recipe with a `newest` release, and the `command` that takes it.

    If `newest` is empty, `command` says why that is not known.
    """

    kind: Literal["pin", "recipe"]
    name: str
    version: str
    newest: str
    command: str


def outdated(context: Context, request: Request) -> list[Outdated]:
    """Return what has a newer release among the named recipes, and your own that they need.

    The bounds that you have set for a pin do not count. Nothing is changed.
    """
    named = {name.partition("@")[0] for name in request.names}
    if context.catalogue.project.is_named_by(request.names):
        # The catalogue's versions move with a release of this tool, and not with the project.
        named.clear()
    steps = all_steps(context, with_local_pins(context, request))
    steps = [step for step in steps if step.name in named or not is_built_in(step.recipe_path)]
    by_registry: dict[str, list[tuple[Step, Pin]]] = defaultdict(list)
    recipes = []
    for step in steps:
        if step.recipe.imports:
            listed = [(step, pin) for pin in step.pins if not pin.address]
            by_registry[step.recipe.imports.registry] += listed
        elif step.derivation.group == GROUP and not any(s.registry for s in step.recipe.source[:1]):
            # A pin with a source of its own has no index that could tell.
            continue
        elif step.recipe.source and not step.derivation.develop:
            recipes.append(step)
    rows = list(
        filter(None, map_threads(context, lambda step: _recipe_row(context, step), recipes))
    )
    for registry, pins in by_registry.items():
        platform = steps[0].derivation.platform
        newest = registry_named(registry).newest_versions(context, platform, [p for _, p in pins])
        rows += [
            Outdated(
                "pin", pin.name, pin.version, newest[pin.name], _update(context, step, pin.name)
            )
            for step, pin in pins
            if newest.get(pin.name, pin.version) != pin.version
        ]
    return sorted(set(rows), key=lambda row: (not row.newest, row.kind, row.name))


def newer_version(context: Context, recipe: Recipe, platform: Platform) -> str:
    """Return the newest release of a recipe's first source, or "" if the recipe is at that.

    Raises InputError if the recipe does not say where its releases are listed.
    """
    main = recipe.source[0] if recipe.source else None
    try:
        own = Version(recipe.version)
        if main and main.registry and (name := rules_of(main.registry).built_package(recipe)):
            pin = Pin(name, recipe.version, "", "", index=main.index)
            return (
                registry_named(main.registry)
                .newest_versions(context, platform, [pin])
                .get(name, "")
            )
        upstream = "" if recipe.upstream == "none" else recipe.upstream
        if repository := (main and (main.git or repository_in(main.url))) or upstream:
            address = parse_address(
                repository, f"the repository of {recipe.name}", paths=True, scp=True
            )
            newest = find_commit(context, address, "")[1]
            return newest if newest and Version(newest) > own else ""
        problem = f"the recipe of {recipe.name} does not say where its releases are"
    except InvalidVersion:
        problem = f"the version {recipe.version} of {recipe.name} cannot be compared with others"
    raise InputError("unknown-version", problem, 'give a version, or set upstream = "REPOSITORY"')


def _recipe_row(context: Context, step: Step) -> Outdated | None:
    recipe = step.recipe
    if recipe.source[0].path and recipe.upstream in ("", "none"):
        return None
    try:
        newest = newer_version(context, recipe, step.derivation.platform)
    except CancelledError:
        raise
    except (InputError, StoreError) as error:
        return Outdated("recipe", recipe.name, recipe.version, "", " ".join(error.message.split()))
    command = f"store bump {recipe.name} {newest}"
    if "+" in recipe.name and recipe.source[0].registry:
        # It is generated for a pin that is built from source.
        command = _update(context, step, recipe.name.partition("+")[2])
    return Outdated("recipe", recipe.name, recipe.version, newest, command) if newest else None


def _update(context: Context, step: Step, package: str) -> str:
    owner = "" if context.catalogue.is_pin(step.name) else f" {step.name.partition('+')[0]}"
    return f"store lock{owner} --update {package}"
