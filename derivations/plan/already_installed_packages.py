"""Find the conda, Debian or PyPI packages that a recipe's dependencies already install.

Such a package is called *held*. The recipe does not import it a second time.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from derivations.errors import InputError
from derivations.plan.match_extensions_to_variants import package_of
from derivations.recipes.lockfile import Lock, Pin, Used
from derivations.recipes.project_pin_tables import PIN_REGISTRY
from derivations.recipes.recipe import REGISTRIES, Recipe, Registry
from derivations.recipes.registries import rules_of


class Holding(msgspec.Struct, frozen=True):
    """A registry package that the dependency `recipe` installs: imported as `pin`, or built."""

    name: str
    version: str
    recipe: Recipe
    pin: Pin | None = None


Holdings = Mapping[tuple[Registry, str], Holding]


def provided_by(recipe: Recipe) -> Iterator[tuple[Registry, Holding]]:
    """Yield the registry packages that `recipe` replaces: as `provides` lists, or by its source."""
    for registry in REGISTRIES:
        rules = rules_of(registry)
        for text in filter(None, recipe.provides.get(registry, [rules.built_package(recipe)])):
            name, _, version = text.partition("==")
            yield registry, Holding(rules.normal_name(name), version or recipe.version, recipe)


def python_projects_of(recipe: Recipe) -> dict[tuple[Registry, str], Holding]:
    """Return the Python projects among the registry packages that `recipe` replaces."""
    return {
        (registry, holding.name): holding
        for registry, holding in provided_by(recipe)
        if rules_of(registry).names_python_projects
    }


def holdings_of(members: Iterable[tuple[Recipe, Sequence[Pin]]]) -> Holdings:
    """Return the registry packages that `members` install: recipes with their locked packages."""
    found: dict[tuple[Registry, str], Holding] = {}
    for recipe, pins in members:
        for registry, holding in provided_by(recipe):
            found.setdefault((registry, holding.name), holding)
        if recipe.imports:
            for pin in pins:
                found[recipe.imports.registry, pin.name] = Holding(
                    pin.name, pin.version, recipe, pin
                )
    return found


def not_held(used: Iterable[Used], held: Holdings) -> list[str]:
    """Return those packages that a lock file rests on, and that `held` lacks."""
    return [u.name for u in used if (PIN_REGISTRY, u.name) not in held and u.through not in held]


def own_pins(lock: Lock, held: Holdings, path: str, hint: str) -> tuple[Pin, ...]:
    """Return the packages of `lock` that are not `held`, that is, installed by dependencies.

    Raises InputError, with the lock file's `path` and `hint`, if the lock conflicts with those.
    """
    registry = lock.request.registry
    problems = [_unmet(used, registry, held) for used in lock.held]
    problems += _uncompared(lock, held)
    own = []
    for pin in sorted(lock.packages, key=lambda pin: pin.name):
        if (other := held.get((registry, pin.name))) is None:
            own.append(pin)
        elif pin.name in other.recipe.decides:
            continue
        elif other.pin and other.pin.sha256.lower() != pin.sha256.lower():
            problems.append(f"pins {pin.file}, but {other.recipe.name} holds {other.pin.file}")
        # Sealing checks a stand-in for a library. Nothing else would check any other stand-in.
        elif not rules_of(registry).ships_libraries and other.version != pin.version:
            holder = f"{other.recipe.name} provides {other.version}"
            problems.append(f"pins {pin.name} {pin.version}, but {holder}")
    for problem in filter(None, problems):
        raise InputError("stale-lock", f"{path} {problem}", hint)
    return tuple(own)


def _uncompared(lock: Lock, held: Holdings) -> Iterator[str]:
    """Describe each variant in `held` that a locked wheel would load, and may not be built for."""
    for variant in (holding.recipe for holding in held.values() if holding.recipe.backend):
        build = f"{variant.name} {variant.version}"
        compared = lock.compared_with.get(package_of(variant.name))
        if compared and build not in compared:
            earlier = " and ".join(compared)
            yield f"has wheels that were compared with {earlier}, and not with {build}"


def _unmet(used: Used, registry: Registry, held: Holdings) -> str:
    other = held.get((registry, used.name)) or (used.through and held.get(used.through))
    if not other:
        return f"was solved over {used.name} {used.version}, which its requires do not hold"
    if other.version == used.version:
        return ""
    need = rules_of(registry).unmet_need(used, other.version)
    return f"{need}, but {other.recipe.name} holds {other.version}" if need else ""
