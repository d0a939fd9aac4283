"""Judge whether a wheel's machine code was compiled for the variant that it would load.

A variant such as torch has a C++ interface, which changes with its release, its backend and its
compiler's settings. Its recipe may not have been built yet, so only the wheel is read.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from derivations.catalogue import Catalogue
from derivations.plan.match_extensions_to_variants import package_of, variants_for
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.project_pin_tables import PIN_REGISTRY
from derivations.recipes.recipe import Recipe
from store.context import Context
from store.registries.interface import registry_named
from store.replace.elf_symbols import dynamic_symbols

# `const std::string &` as it is mangled under -D_GLIBCXX_USE_CXX11_ABI=0.
_OLD_STRING = "RKSs"


class Base(NamedTuple):
    """A build of the Python `package` that wheels may link against. `name` is for messages."""

    package: str
    name: str
    version: str
    libraries: frozenset[str]
    # It is a wheel too, so its makers chose its C++ ABI. All other builds have the new one.
    is_wheel: bool


class Misfit(NamedTuple):
    """Why a wheel does not fit `base`, or may not: a clause of which the wheel is the subject."""

    base: Base
    why: str
    is_certain: bool = True
    # A variant that has what the wheel lacks.
    better: str = ""


def base_of(recipe: Recipe) -> Base:
    is_wheel = bool(recipe.imports and recipe.imports.registry == PIN_REGISTRY)
    return Base(package_of(recipe.name), recipe.name, recipe.version, _libraries(recipe), is_wheel)


def variant_libraries(catalogue: Catalogue, package: str) -> dict[str, str]:
    """Map each library that some variant of `package` has to the first variant that has it."""
    recipes = [r for file in variants_for(catalogue, package) for r in file.versions.values()]
    return {library: r.name for r in reversed(recipes) for library in _libraries(r)}


def misfits(
    context: Context, platform: Platform, wheel: Pin, bases: Sequence[Base]
) -> Iterator[Misfit]:
    """Yield a reason for each of `bases`, the builds of one package, that `wheel` may not fit."""
    package = bases[0].package
    known = variant_libraries(context.catalogue, package)
    if not (loaded := known.keys() & wheel.loads):
        return
    symbols = _foreign_cxx_symbols(context, platform, wheel)
    bounds = SpecifierSet(registry_named(PIN_REGISTRY).bounds_on(context, wheel, platform, package))
    wanted = f"{package}{bounds}"
    for base in bases:
        ours = f"{base.name} {base.version}"
        if lacking := min(loaded - base.libraries, default=""):
            why = f"was built for {wanted} with {lacking}, which {ours} lacks"
            yield Misfit(base, why, better=known[lacking])
        elif not symbols:
            # A C interface is kept from one release to the next.
            continue
        elif not bounds.contains(base.version, prereleases=True):
            yield Misfit(base, f"was built for {wanted}, and not for {ours}")
        elif not base.is_wheel and any(_OLD_STRING in symbol for symbol in symbols):
            yield Misfit(base, f"was built for {wanted} with the old C++ ABI, which {ours} lacks")
        elif not _allows_one_series(bounds, base.version):
            why = f"uses the C++ interface of {package}, and does not say that it was built for"
            yield Misfit(base, f"{why} {ours}", is_certain=False)


def _libraries(recipe: Recipe) -> frozenset[str]:
    return frozenset(f"lib{library}.so" for library in recipe.run.scram.libs or ())


def _foreign_cxx_symbols(context: Context, platform: Platform, wheel: Pin) -> set[str]:
    """Return the C++ symbols that `wheel` takes from others than the C++ runtime."""
    used: set[str] = set()
    defined: set[str] = set()
    for file in registry_named(PIN_REGISTRY).elf_files(context, wheel, platform):
        if symbols := dynamic_symbols(file):
            defined.update(symbols.definitions)
            # Those of the C++ runtime have versions.
            used.update(use.name for use in symbols.uses if not (use.version or use.is_weak))
    return {name for name in used - defined if name.startswith("_Z")}


def _allows_one_series(bounds: SpecifierSet, version: str) -> bool:
    """Return whether `bounds` exclude the minor releases before and after `version`."""
    try:
        own = Version(version)
    except InvalidVersion:
        return False
    before = f"{own.major}.{own.minor - 1}" if own.minor else f"{max(own.major - 1, 0)}.999"
    return not any(map(bounds.contains, (before, f"{own.major}.{own.minor + 1}")))
