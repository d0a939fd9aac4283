"""Which registry packages a closure already holds, and what that leaves for an import."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from derivations.errors import InputError
from derivations.recipes.lockfile import Lock, Pin, Used
from derivations.recipes.recipe import Recipe, Registry

# This conda package only chooses the OpenMP runtime, so a lock file holds under either choice.
_OPENMP_CHOICE = "_openmp_mutex"


class Holding(msgspec.Struct, frozen=True):
    """A registry package that `recipe` imports as `pin` or, with no pin, provides."""

    name: str
    version: str
    recipe: Recipe
    pin: Pin | None = None


Holdings = Mapping[tuple[Registry, str], Holding]


def project_name(name: str) -> str:
    """A PyPI name in its normal form (PEP 503)."""
    return re.sub(r"[-_.]+", "-", name).lower()


def upstream_version(version: str) -> str:
    """A Debian version without its epoch, revision and repacking suffix."""
    return re.sub(r"^[0-9]+:|[-+~].*", "", version)


def provided_by(recipe: Recipe) -> Iterator[tuple[Registry, Holding]]:
    """What `provides` lists, and the PyPI project that the recipe plainly builds."""
    listed = dict(recipe.provides)
    if "pypi" not in listed and (project := _built_project(recipe)):
        listed["pypi"] = (project,)
    for registry, texts in listed.items():
        for name, _, version in (text.partition("==") for text in texts):
            name = project_name(name) if registry == "pypi" else name.lower()
            yield registry, Holding(name, version or recipe.version, recipe)


def holdings_of(members: Iterable[tuple[Recipe, Sequence[Pin]]]) -> Holdings:
    """`members` are the recipes of a run-time closure, each with its own pins."""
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


def own_pins(lock: Lock, held: Holdings, path: str, hint: str) -> tuple[Pin, ...]:
    """The pins that `held` does not cover. Raises InputError if the lock does not fit `held`."""
    registry = lock.request.registry
    problems = [_unmet(used, registry, held) for used in lock.held]
    own = []
    for pin in sorted(lock.packages, key=lambda pin: pin.name):
        if (other := held.get((registry, pin.name))) is None:
            own.append(pin)
        elif pin.name == _OPENMP_CHOICE:
            continue
        elif other.pin and other.pin.sha256.lower() != pin.sha256.lower():
            problems.append(f"pins {pin.file}, but {other.recipe.name} holds {other.pin.file}")
        # Sealing checks a stand-in for a library. Nothing else would check one for a wheel.
        elif registry == "pypi" and other.version != pin.version:
            holder = f"{other.recipe.name} provides {other.version}"
            problems.append(f"pins {pin.name} {pin.version}, but {holder}")
    for problem in filter(None, problems):
        raise InputError("stale-lock", f"{path} {problem}", hint)
    return tuple(own)


def _unmet(used: Used, registry: Registry, held: Holdings) -> str:
    other = held.get((registry, used.name)) or (used.through and held.get(used.through))
    if not other:
        return f"was solved over {used.name} {used.version}, which its requires do not hold"
    if other.version == used.version:
        return ""
    now = f"{other.recipe.name} holds {other.version}"
    if registry != "pypi":
        return f"was solved over {used.name} {used.version}, but {now}"
    # Imported late, as a run with nothing to do seldom gets here.
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        fits = SpecifierSet(used.needs).contains(upstream_version(other.version), prereleases=True)
    except (InvalidSpecifier, ValueError):
        fits = False
    return "" if fits else f"needs {used.name}{used.needs}, but {now}"


def _built_project(recipe: Recipe) -> str:
    if not recipe.source:
        return ""
    if first := recipe.source[0].pypi:
        return first.partition("/")[0]
    name = recipe.name
    if backend := recipe.backend:
        name = backend.variant_of or name.removesuffix(f"-{backend.name}")
    installs = recipe.build.system == "python" or "site_packages" in recipe.build.script
    return name.removeprefix("py3-") if installs or name.startswith("py3-") else ""
