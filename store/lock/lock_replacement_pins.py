"""Lock the new pins that a project's `[replace]` asks for. The old ones stay locked too."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from derivations.errors import suggest
from derivations.plan.already_installed_packages import holdings_of
from derivations.plan.library_replacements import replacement_lock, stands_for
from derivations.recipes.library_replacement_table import replaced_pins
from derivations.recipes.lockfile import FORMAT, Lock, Pin
from derivations.recipes.pin_requests_for_platform import PinChoices, choices_of
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Import, Recipe, Registry
from derivations.recipes.registries import rules_of
from derivations.url_parsing import redacted
from store.context import Context
from store.errors import StoreError
from store.lock.exclude_incompatible_wheels import Importer, without_foreign_wheels
from store.registries.interface import registry_named
from store.registries.solver_result_cache import solve
from store.registries.solver_types import Imported, Problem, UnsolvableError

# Recipes, dependencies first, each with the pins that it imports or builds.
Stack = Sequence[tuple[Recipe, Sequence[Pin]]]


class _Wanted(NamedTuple):
    """A pin of the import `table`, and the version that is to take its place."""

    table: Import
    old: Pin
    version: str


def lock_replaced_pins(
    context: Context,
    platform: Platform,
    stack: Stack,
    project_pins: Imported,
    just_solved: Collection[Registry],
) -> Iterator[tuple[str, Lock, list[str]]]:
    """Yield each lock file that must change for `stack`: its path, its content, and what is new.

    `project_pins` are all of the project's, as `stack` lacks those that are built from source. New
    pins that are locked already are checked again if their registry's pins were `just_solved`.
    """
    versions = replaced_pins(context.catalogue.project.replace)
    by_registry: dict[Registry, list[_Wanted]] = defaultdict(list)
    for table, pin in ((r.imports, pin) for r, pins in stack if r.imports for pin in pins):
        if (version := versions.get((table.registry, pin.name), pin.version)) != pin.version:
            by_registry[table.registry].append(_Wanted(table, pin, version))
    for registry, wanted in by_registry.items():
        path, earlier = replacement_lock(context.catalogue, registry, platform.name)
        locked = earlier.packages if earlier else ()
        pins = {p.name: p for p in locked if versions.get((registry, p.name)) == p.version}
        lacking = [w for w in wanted if not any(stands_for(pin, w.old) for pin in pins.values())]
        if not lacking and registry not in just_solved:
            continue
        try:
            solved = _solve(context, platform, stack, project_pins, wanted, pins)
        except UnsolvableError as error:
            problem = f"{context.catalogue.project.path}: [replace] cannot be locked:"
            hint = "choose another version, or add the pins that must move with it; "
            hint += "else remove the line, and run `store lock --update PACKAGE`"
            lines = [problem, *redacted(str(error)).splitlines()]
            raise StoreError("unsolvable", "\n  ".join(lines), error.hint or hint) from None
        if not lacking:
            continue
        for _, old, _ in wanted:
            known = pins[old.name].replaces if old.name in pins else ()
            pins[old.name] = replace(
                solved[old.name], replaces=tuple(sorted({*known, old.version}))
            )
        request = Import(registry, tuple(f"{name}=={pins[name].version}" for name in sorted(pins)))
        lines = sorted({f"{w.old.name} {w.version} replaces {w.old.version}" for w in lacking})
        yield path, Lock(FORMAT, request, tuple(pins.values())), lines


def warn_of_unused_pins(context: Context, stack: Stack) -> None:
    """Warn of each pin under `[replace]` that `stack` lacks, as its name may be misspelt."""
    project = context.catalogue.project
    held = {(r.imports.registry, pin.name) for r, pins in stack if r.imports for pin in pins}
    for registry, name in sorted(replaced_pins(project.replace).keys() - held):
        hint = suggest(f"{registry}:{name}", map(":".join, held), "correct or remove its line")
        problem = f"{registry}:{name} in [replace] has no effect, as no such pin is used"
        context.reporter.warn(f"{project.path}: {problem}; {hint}")


def _solve(
    context: Context,
    platform: Platform,
    stack: Stack,
    project_pins: Imported,
    wanted: Sequence[_Wanted],
    preferred: Mapping[str, Pin],
) -> dict[str, Pin]:
    """Return by name the new pins, which fit all else that `stack` holds."""
    project, tables = context.catalogue.project, [one.table for one in wanted]
    registry, names = registry_named(tables[0].registry), {one.old.name for one in wanted}
    has_own_paths = bool(project.pin_tables) and registry.rules.names_python_projects
    if has_own_paths:
        options = project.pin_options
        tables.append(Import(registry.name, (), options.omit, hashes=options.hashes))
    request = Import(
        registry.name,
        tuple(sorted({registry.exact_spec(context, platform, w.old, w.version) for w in wanted})),
        omit=tuple(sorted({text for table in tables for text in table.omit})),
        virtual=tuple(sorted({text for table in tables for text in table.virtual})),
        hashes={name: allowed for table in tables for name, allowed in table.hashes.items()},
    )
    registry.require_sources(context.settings, request, project.path)
    moving = {(registry.name, name) for name in names}
    held = {key: holding for key, holding in holdings_of(stack).items() if key not in moving}
    told = choices_of(project, platform) if has_own_paths else PinChoices()
    choices = PinChoices({name: choice for name, choice in told.packages.items() if name in names})
    problem = Problem("[replace]", request, platform, held, preferred, choices=choices)
    solution = solve(context, registry, problem)
    if has_own_paths:
        importer = Importer(project.path, [recipe for recipe, _ in stack if recipe.backend])
        solver = partial(solve, context, registry)
        solution = without_foreign_wheels(context, importer, problem, solution, (), solver)
    for warning in solution.warnings:
        context.reporter.warn(warning)
    new = {pin.name: pin for pin in solution.pins if (registry.name, pin.name) not in held}
    lines = [f"{n} {new[n].version} would be needed too" for n in sorted(new.keys() - names)]
    lines += filter(None, (_misfit(one, new.get(one.old.name)) for one in wanted))
    if not lines:
        imports = _imports_of(registry.name, stack, project_pins)
        lines = registry.unmet_needs(context, replace(problem, choices=told), imports, new)
    if lines:
        raise UnsolvableError("\n".join(lines))
    return new


def _imports_of(registry: Registry, stack: Stack, project_pins: Imported) -> Imported:
    """Return the imports from `registry`. The project's pins count as one, with their own table."""
    found = [(table, pins) for table, pins in project_pins if table.registry == registry]
    listed = {pin.name for _, pins in found for pin in pins}
    for recipe, pins in stack:
        own = [pin for pin in pins if pin.name not in listed]
        if own and recipe.imports and recipe.imports.registry == registry:
            found.append((recipe.imports, own))
    return found


def _misfit(wanted: _Wanted, new: Pin | None) -> str:
    """Say why `new` cannot stand for the `wanted` pin, or return "" if it can."""
    table, old, version = wanted
    if not new or (new.version, new.index) != (version, old.index):
        found = f"; it has {new.version}" if new else ""
        return f"the index that {old.name} came from has no version spelt {version}{found}"
    rules, lock = rules_of(table.registry), Lock(FORMAT, table, ())
    for pin in (old, new):
        if rules.recipe_for_pin(pin, lock, Recipe(pin.name, "0")):
            return f"{pin.name} {pin.version} is built from source"
    return ""
